//! Clocks, retry loops and periodic background tasks.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// The timeout of every wait. Only failing tests reach it, so it is sized for an overloaded host.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Returns Unix time in seconds, independently of kfresh's clock.
pub fn now() -> f64 {
    #[allow(
        clippy::disallowed_methods,
        reason = "an oracle does not share kfresh's clock"
    )]
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    since_epoch.expect("a clock after 1970").as_secs_f64()
}

/// Converts Unix seconds to a record timestamp in milliseconds.
pub fn to_timestamp(unix_seconds: f64) -> i64 {
    (unix_seconds * 1000.0) as i64
}

/// Sleeps until `unix_seconds`. Returns immediately if that is in the past.
pub fn sleep_until(unix_seconds: f64) {
    thread::sleep(Duration::from_secs_f64((unix_seconds - now()).max(0.0)));
}

/// Runs `action` and returns its start and end times.
pub fn measure_interval(action: impl FnOnce()) -> Range<f64> {
    let started_at = now();
    action();
    started_at..now()
}

/// Retries `attempt` until it succeeds or `timeout` expires, and returns the last result.
pub fn retry_until_ok<T, E>(
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let deadline = Instant::now() + timeout;
    let mut backoff = millis(20);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => thread::sleep(backoff),
            result => return result,
        }
        backoff = (backoff * 2).min(millis(250));
    }
}

/// Waits until `attempt` returns `Some`.
#[track_caller]
pub fn wait_for<T>(description: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    match retry_until_ok(WAIT_TIMEOUT, || attempt().ok_or(())) {
        Ok(value) => value,
        Err(()) => panic!("timed out waiting for {description}"),
    }
}

/// Waits until `condition` returns true.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for(description, || condition().then_some(()));
}

/// A thread that runs periodically until dropped. `drop` panics if the thread panicked.
#[must_use = "the work stops when this is dropped"]
pub struct BackgroundTask {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl BackgroundTask {
    /// Runs `step` immediately and then every `period`. Missed ticks are skipped.
    pub fn spawn_periodic(period: Duration, mut step: impl FnMut() + Send + 'static) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            loop {
                let started_at = Instant::now();
                step();
                let remaining = period.saturating_sub(started_at.elapsed());
                if stopped.recv_timeout(remaining) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        Self {
            stop,
            thread: Some(thread),
        }
    }
}

impl Drop for BackgroundTask {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let panicked = self
            .thread
            .take()
            .is_some_and(|thread| thread.join().is_err());
        assert!(!panicked || thread::panicking(), "background task panicked");
    }
}
