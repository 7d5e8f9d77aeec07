//! Child processes that are killed when the parent exits, and their resource usage.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use tempfile::{NamedTempFile, TempDir};

use super::time::wait_for;

/// Returns an unused port below the ephemeral range, so that no outgoing connection can bind it
/// while a server starts or restarts.
pub fn find_free_port() -> u16 {
    static USED_PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut used_ports = USED_PORTS.lock().unwrap();
    loop {
        let port = fastrand::u16(20_000..32_000);
        if used_ports.insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

pub fn find_free_address() -> String {
    format!("127.0.0.1:{}", find_free_port())
}

/// A shell that runs a script when its stdin pipe closes. The kernel closes the pipe on any exit of
/// this process, which covers SIGKILL and statics, where `Drop` never runs.
struct Watchdog(Child);

impl Watchdog {
    fn new(script: &str, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "watchdog"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A separate process group does not receive the terminal's SIGINT.
            .process_group(0)
            .spawn();
        Self(shell.expect("start sh"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary directory that is removed on any exit of this process.
pub struct TempDirectory {
    dir: TempDir,
    _watchdog: Watchdog,
}

impl TempDirectory {
    pub fn new() -> Self {
        let dir = TempDir::with_prefix("kfresh-test-").expect("create a temporary directory");
        // The sleep lets other watchdogs kill processes that still write to the directory.
        let _watchdog = Watchdog::new(r#"sleep 1; rm -rf "$1""#, dir.path());
        Self { dir, _watchdog }
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Atomically writes the file `name` and returns its path.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path: PathBuf = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut temp_file = NamedTempFile::new_in(self.path()).unwrap();
        temp_file.write_all(content.as_ref()).unwrap();
        temp_file.persist(&path).unwrap();
        path.display().to_string()
    }
}

/// A child process, killed on drop or when this process exits.
pub struct Process {
    child: Child,
    /// `None` once the child is reaped, since its PID may then be reused.
    watchdog: Option<Watchdog>,
    log: NamedTempFile,
}

impl Process {
    /// Spawns `command` with stdout and stderr redirected to one log file.
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::with_prefix("kfresh-test-log-").unwrap();
        let output = || File::options().append(true).open(log.path()).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output());
        let child = spawn_child(command);
        let script = format!(r#"kill -KILL {}; rm -f "$1""#, child.id());
        let watchdog = Some(Watchdog::new(&script, log.path()));
        Self {
            child,
            watchdog,
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal by name, such as `TERM`, `HUP`, `STOP` or `CONT`.
    pub fn send_signal(&self, name: &str) {
        assert!(
            self.watchdog.is_some(),
            "cannot signal a process that has exited:\n{}",
            self.read_log_tail()
        );
        let script = format!("kill -{name} {}", self.id());
        run_command(Command::new("sh").args(["-c", &script]), b"").assert_success();
    }

    /// Returns `None` while the process is running.
    pub fn get_exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap();
        if status.is_some() {
            self.watchdog = None;
        }
        status
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.get_exit_status() {
            panic!("the process ended with {status}:\n{}", self.read_log_tail());
        }
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.get_exit_status())
    }

    pub fn read_logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn read_log_tail(&self) -> String {
        let logs = self.read_logs();
        let lines: Vec<_> = logs.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    /// Returns user plus system CPU time, including exited threads.
    #[allow(unsafe_code, reason = "/proc counts only in steps of 10 ms")]
    pub fn read_cpu_seconds(&self) -> f64 {
        // SAFETY: each call writes only through its pointer to a zero-initialized local.
        let time = unsafe {
            let (mut clock, mut time) = std::mem::zeroed::<(_, libc::timespec)>();
            assert_eq!(libc::clock_getcpuclockid(self.id() as i32, &mut clock), 0);
            assert_eq!(libc::clock_gettime(clock, &mut time), 0);
            time
        };
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    }

    pub fn read_resident_mib(&self) -> f64 {
        self.read_status_mib("VmRSS:")
    }

    pub fn read_peak_resident_mib(&self) -> f64 {
        self.read_status_mib("VmHWM:")
    }

    pub fn count_open_sockets(&self) -> usize {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap();
        descriptors
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count()
    }

    fn read_status_mib(&self, field: &str) -> f64 {
        let status = self.read_proc_file("status");
        let Some(line) = status.lines().find_map(|line| line.strip_prefix(field)) else {
            panic!("the process has ended:\n{}", self.read_log_tail());
        };
        line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
    }

    fn read_proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.id())).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.watchdog = None;
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn spawn_child(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| {
        let program = command.get_program();
        panic!("can't start {program:?}: {error}. scripts/setup installs what the tests need")
    })
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal terminated the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit_code(0)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// Runs `command` to completion with `input` on stdin.
pub fn run_command(command: &mut Command, input: &[u8]) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).unwrap();
    stdin.rewind().unwrap();
    let child = spawn_child(
        command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    );
    let _watchdog = Watchdog::new(r#"kill -KILL "$1""#, child.id().to_string());
    let output = child.wait_with_output().unwrap();
    Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
