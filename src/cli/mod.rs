//! Command-line parsing and subcommand dispatch.

mod audit;
mod check;
mod demo;
mod explain;
mod hash_key;
mod init;
mod keys;
mod output;
mod redaction;
mod source;
mod status;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::config::Flags;
use crate::monitor::logging;
use output::{Outcome, print_text};

/// Kafka consumer freshness, partition skew and per-key order, for on-call engineers.
#[derive(Parser)]
#[command(
    version,
    after_help = "One-shot commands exit 0 when all is well, 1 on findings, and 2 when they could not do the job."
)]
enum Command {
    /// Monitor a cluster, and serve metrics, the API and the web page
    Run(Flags),
    /// Run the daemon on an embedded cluster with live incidents
    Demo(demo::Args),
    /// List groups, worst first, with status and cause
    Status(status::Args),
    /// Diagnose a late group: cause, evidence and remedy
    Explain(explain::Args),
    /// Show a topic's skew, top hashed keys and partitioner
    Keys(keys::Args),
    /// Check per-key order over a range of a topic's history
    Audit(audit::Args),
    /// Validate config and policy; with brokers, also ACLs, drift and cost
    Check(check::Args),
    /// Print an initial policy for a live cluster
    Init(init::Args),
    /// Hash the key on standard input under the configured secret
    HashKey(hash_key::Args),
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let exit_code = match run_command(redaction::parse_arguments()) {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => ExitCode::from(1),
        Err(error) => {
            logging::write_stderr(&redaction::redact_message(format!("error: {error:#}")));
            ExitCode::from(2)
        }
    };
    logging::flush_queue();
    exit_code
}

fn run_command(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Run(flags) => {
            let settings = flags.load_settings()?;
            logging::start_logging(settings.log_level, settings.log_format)?;
            crate::daemon::run_daemon(settings, |_| ()).map(|()| Outcome::Clean)
        }
        Command::Demo(args) => demo::run_demo(args),
        Command::Status(args) => status::run_status(args),
        Command::Explain(args) => explain::run_explain(args),
        Command::Keys(args) => keys::run_keys(args),
        Command::Audit(args) => audit::run_audit(args),
        Command::Check(args) => check::run_check(args),
        Command::Init(args) => init::run_init(args),
        Command::HashKey(args) => hash_key::run_hash_key(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "kfresh", &mut script);
            print_text(&String::from_utf8(script)?).map(|()| Outcome::Clean)
        }
    }
}
