//! The JVM that runs the Java consumers, share consumers and Streams instances.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;

use super::settings::{MemberCommand, Settings, format_arguments};
use crate::harness::java::Distribution;
use crate::harness::process::{Process, TempDirectory};
use crate::harness::time::wait_for;

pub struct JavaHost {
    process: Process,
    commands: Mutex<TcpStream>,
}

impl JavaHost {
    pub fn start(distribution: &Distribution, output_directory: &TempDirectory) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        // Streams' default `state.dir` is in `java.io.tmpdir`.
        let temp_option = format!("-Djava.io.tmpdir={}", output_directory.path().display());
        let mut command = distribution.build_jvm_command(&["-Xmx1g", &temp_option], "MemberHost");
        let port = listener.local_addr().unwrap().port();
        let mut process = Process::spawn(command.arg(port.to_string()));
        let (stream, _) = wait_for("MemberHost to connect", || {
            process.assert_running();
            listener.accept().ok()
        });
        Self {
            process,
            commands: Mutex::new(stream),
        }
    }

    pub fn start_member(&self, settings: &Settings) {
        self.send_line(&format!("start {}", format_arguments(settings).join(" ")));
    }

    pub fn send_command(&self, id: &str, command: MemberCommand) {
        let name = match command {
            MemberCommand::Stop => "stop",
            MemberCommand::Kill => "kill",
            MemberCommand::Pause => "pause",
            MemberCommand::Unsubscribe => "unsubscribe",
        };
        self.send_line(&format!("{name} id={id}"));
    }

    /// Makes the JVM log the next offset that each group's handlers have yet to finish.
    #[allow(dead_code, reason = "only the scaling benchmark calls it")]
    pub fn log_handled_offsets(&self) {
        self.send_line("log_offsets");
    }

    pub fn read_logs(&self) -> String {
        self.process.read_logs()
    }

    fn send_line(&self, line: &str) {
        writeln!(self.commands.lock().unwrap(), "{line}").expect("send a command to MemberHost");
    }
}
