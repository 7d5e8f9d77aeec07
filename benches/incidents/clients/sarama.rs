//! Runs the Go program once for each sarama member, and restarts it after a crash.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use super::SOURCE_DIRECTORY;
use super::settings::{Settings, format_arguments};
use crate::harness::process::{Process, TempDirectory, run_command};
use crate::harness::time::{BackgroundTask, millis, now};

struct Member {
    settings: Settings,
    process: Option<Process>,
    /// The time at which to restart the member, as Unix time in seconds.
    restart_at: Option<f64>,
    is_stopped: bool,
    /// The output of the processes that have exited.
    logs: String,
}

impl Member {
    fn supervise_process(&mut self, program: &Path) {
        if let Some(process) = &mut self.process
            && process.get_exit_status().is_some()
        {
            self.logs += &process.read_logs();
            self.process = None;
            let delay_ms: f64 = self.settings["restart_delay_ms"].parse().unwrap();
            self.restart_at = Some(now() + delay_ms / 1000.0);
        }
        if !self.is_stopped && self.restart_at.take_if(|time| *time <= now()).is_some() {
            let mut command = Command::new(program);
            command.args(format_arguments(&self.settings));
            self.process = Some(Process::spawn(&mut command));
        }
    }
}

pub struct SaramaHost {
    members: Arc<Mutex<BTreeMap<String, Member>>>,
    _supervisor: BackgroundTask,
}

impl SaramaHost {
    pub fn build(output_directory: &TempDirectory) -> Self {
        let program: PathBuf = output_directory.path().join("sarama");
        let mut go = Command::new("go");
        go.current_dir(format!("{SOURCE_DIRECTORY}/sarama"))
            .args(["build", "-buildvcs=false", "-o"])
            .arg(&program);
        run_command(&mut go, b"").assert_success();

        let members = Arc::new(Mutex::new(BTreeMap::<String, Member>::new()));
        let supervised = members.clone();
        let _supervisor = BackgroundTask::spawn_periodic(millis(250), move || {
            for member in supervised.lock().unwrap().values_mut() {
                member.supervise_process(&program);
            }
        });
        Self {
            members,
            _supervisor,
        }
    }

    pub fn start_member(&self, settings: Settings) {
        let id = settings["id"].clone();
        let member = Member {
            settings,
            process: None,
            restart_at: Some(now()),
            is_stopped: false,
            logs: String::new(),
        };
        self.members.lock().unwrap().insert(id, member);
    }

    /// Sends `signal`, such as `TERM`. The member is not restarted.
    pub fn signal_member(&self, id: &str, signal: &str) {
        let mut members = self.members.lock().unwrap();
        let member = members.get_mut(id).expect("a started member");
        member.is_stopped = true;
        if let Some(process) = &member.process {
            process.send_signal(signal);
        }
    }

    pub fn read_logs(&self) -> String {
        let members = self.members.lock().unwrap();
        let logs = members.values().map(|member| {
            let current = member.process.as_ref().map(Process::read_logs);
            member.logs.clone() + &current.unwrap_or_default()
        });
        logs.collect()
    }
}
