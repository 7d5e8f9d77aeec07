//! Detects a thread that has stopped making progress.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use crate::support::clock;

/// The hang timeout. It far exceeds the timeout of a Kafka request, whose expiry counts as
/// progress.
pub const HANG_TIMEOUT: Duration = Duration::from_secs(60);

thread_local! {
    static CURRENT: OnceCell<Heartbeat> = const { OnceCell::new() };
}

/// The deadline for one thread's next progress, as a `Time`. 0 while the thread is idle.
#[derive(Clone, Default)]
pub struct Heartbeat(Arc<AtomicI64>);

impl Heartbeat {
    /// Makes the calling thread report to this heartbeat.
    pub fn attach_thread(self) {
        CURRENT.with(|current| _ = current.set(self));
    }

    pub fn is_hung(&self) -> bool {
        let deadline = self.0.load(Relaxed);
        deadline != 0 && clock::now().0 > deadline
    }
}

/// Restarts the calling thread's timeout, if it has a heartbeat.
pub fn report_progress() {
    set_deadline((clock::now() + HANG_TIMEOUT).0);
}

/// Runs `wait`, which may block for any duration without counting as a hang.
pub fn run_without_deadline<T>(wait: impl FnOnce() -> T) -> T {
    set_deadline(0);
    let result = wait();
    report_progress();
    result
}

fn set_deadline(deadline: i64) {
    CURRENT.with(|current| {
        if let Some(heartbeat) = current.get() {
            heartbeat.0.store(deadline, Relaxed);
        }
    });
}
