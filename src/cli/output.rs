//! Output and exit status helpers for all commands.

/// The result of a command that completed without an error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Clean,
    Findings,
}

impl Outcome {
    pub fn from_findings(has_findings: bool) -> Self {
        if has_findings {
            Self::Findings
        } else {
            Self::Clean
        }
    }
}

/// Writes `text` to stdout. Ignores `BrokenPipe`, as when piped to `head`.
pub fn print_text(text: &str) -> anyhow::Result<()> {
    use std::io::{ErrorKind, Write};
    match std::io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    print_text(&(serde_json::to_string_pretty(document)? + "\n"))
}

/// A spinner on standard error, shown only on a terminal and cleared when dropped.
pub fn start_spinner(message: &'static str) -> indicatif::ProgressBar {
    let spinner = indicatif::ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    spinner
}
