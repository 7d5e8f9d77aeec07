//! Logging that never blocks or fails its caller, regardless of the state of standard error.
//!
//! tracing-appender is unsuitable: it bounds its queue in lines and not bytes, does not count
//! failed writes, and prints with macros that can block or panic at shutdown.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use prometheus::IntCounter;

use crate::metrics::self_metrics;
use crate::model::labelled;

const MAX_QUEUED_BYTES: usize = 1 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<LogQueue> = OnceLock::new();

labelled! {
    pub enum LogFormat {
        Text = "text",
        Json = "json",
    }
}

struct LogQueue {
    pending: Mutex<PendingLines>,
    changed: Condvar,
    dropped_lines: IntCounter,
}

#[derive(Default)]
struct PendingLines {
    lines: VecDeque<Vec<u8>>,
    /// The number of queued bytes, including the line that is being written.
    byte_count: usize,
}

impl LogQueue {
    fn lock_pending_lines(&self) -> MutexGuard<'_, PendingLines> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push_line(&self, line: &[u8]) {
        let mut pending = self.lock_pending_lines();
        if pending.byte_count + line.len() > MAX_QUEUED_BYTES {
            return self.dropped_lines.inc();
        }
        pending.byte_count += line.len();
        pending.lines.push_back(line.to_vec());
        self.changed.notify_all();
    }

    fn write_lines(&self) {
        let mut pending = self.lock_pending_lines();
        loop {
            let Some(line) = pending.lines.pop_front() else {
                pending = (self.changed.wait(pending)).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(pending);
            if io::stderr().write_all(&line).is_err() {
                self.dropped_lines.inc();
            }
            pending = self.lock_pending_lines();
            pending.byte_count -= line.len();
            self.changed.notify_all();
        }
    }
}

/// tracing-subscriber passes each event in one call.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push_line(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends structured logs to standard error, through a bounded queue and a writer thread.
pub fn start_logging(level: tracing::Level, format: LogFormat) -> io::Result<()> {
    let queue = QUEUE.get_or_init(|| LogQueue {
        pending: Mutex::default(),
        changed: Condvar::new(),
        dropped_lines: self_metrics::register_dropped_log_lines(),
    });
    let writer_thread = std::thread::Builder::new().name("logger".into());
    writer_thread.spawn(|| queue.write_lines())?;
    let logs = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(move || queue);
    match format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    Ok(())
}

/// Writes `message` and a newline to standard error, after any queued lines. Ignores write errors.
pub fn write_stderr(message: &str) {
    let line = format!("{message}\n");
    match QUEUE.get() {
        Some(queue) => queue.push_line(line.as_bytes()),
        None => _ = io::stderr().write_all(line.as_bytes()),
    }
}

/// Waits until the queued lines are written, for at most `FLUSH_TIMEOUT`.
pub fn flush_queue() {
    if let Some(queue) = QUEUE.get() {
        let has_lines = |pending: &mut PendingLines| pending.byte_count > 0;
        drop((queue.changed).wait_timeout_while(
            queue.lock_pending_lines(),
            FLUSH_TIMEOUT,
            has_lines,
        ));
    }
}
