//! Holds the latest snapshot. Readers wait for an evaluation, and never for Kafka.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::model::Snapshot;

#[derive(Default)]
pub struct SnapshotStore {
    snapshot: Mutex<Arc<Snapshot>>,
    changed: Condvar,
    has_polled: AtomicBool,
}

impl SnapshotStore {
    fn lock(&self) -> MutexGuard<'_, Arc<Snapshot>> {
        self.snapshot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self) -> Arc<Snapshot> {
        self.lock().clone()
    }

    /// True once a poll has ended. It never blocks.
    pub fn has_polled(&self) -> bool {
        self.has_polled.load(Ordering::Acquire)
    }

    /// Stores and returns the result of `build`. The previous snapshot is released first, so that
    /// the new one reuses its memory.
    pub fn rebuild_snapshot<T>(&self, build: impl FnOnce() -> (Snapshot, T)) -> (Arc<Snapshot>, T) {
        let mut stored = self.lock();
        *stored = Arc::default();
        let (snapshot, output) = build();
        (self.has_polled).store(snapshot.poll_count > 0, Ordering::Release);
        *stored = Arc::new(snapshot);
        self.changed.notify_all();
        (stored.clone(), output)
    }

    /// Returns the first snapshot that satisfies `is_ready`, or the latest one after `timeout`.
    pub fn wait_until(
        &self,
        timeout: Duration,
        mut is_ready: impl FnMut(&Snapshot) -> bool,
    ) -> Arc<Snapshot> {
        let result = self
            .changed
            .wait_timeout_while(self.lock(), timeout, |snapshot| !is_ready(snapshot));
        let (snapshot, _) = result.unwrap_or_else(PoisonError::into_inner);
        snapshot.clone()
    }
}
