//! Schedules the scans of the whole registry, which all subjects share.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use super::client::Failure;
use super::listing::Registry;
use super::task::{SpawnThread, TaskSpawner};
use crate::model::Time;
use crate::support::clock;

const SCAN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct FinishedScan {
    pub result: Result<(), Failure>,
    pub duration: Duration,
    finished_at: Time,
}

pub struct Scanner {
    spawner: TaskSpawner,
    running: Option<Receiver<FinishedScan>>,
    finished_count: u64,
    latest: Option<FinishedScan>,
}

impl Scanner {
    pub fn new(spawn_thread: SpawnThread) -> Self {
        Self {
            spawner: TaskSpawner::new(spawn_thread),
            running: None,
            finished_count: 0,
            latest: None,
        }
    }

    /// Returns the number of the next scan to start. A running scan may have missed a new schema.
    pub fn get_next_number(&self) -> u64 {
        self.finished_count + 1 + u64::from(self.running.is_some())
    }

    /// Returns the latest scan once scan `number` has finished. Starts a scan if one is due.
    pub fn poll_scan(&mut self, number: u64, registry: &Arc<Registry>) -> Option<FinishedScan> {
        if let Some(scan) = self.running.as_ref().and_then(|task| task.try_recv().ok()) {
            (self.running, self.latest) = (None, Some(scan));
            self.finished_count += 1;
        }
        if self.finished_count >= number {
            return self.latest.clone();
        }
        let start = clock::now();
        // Scans occupy at most half of the time.
        let is_due = |scan: &FinishedScan| start >= scan.finished_at + scan.duration;
        if self.running.is_none() && self.latest.as_ref().is_none_or(is_due) {
            let registry = registry.clone();
            self.running = self.spawner.try_spawn(1, move || {
                let result = registry.scan_schemas(start + SCAN_TIMEOUT);
                let finished_at = clock::now();
                FinishedScan {
                    result,
                    duration: finished_at - start,
                    finished_at,
                }
            });
        }
        None
    }
}
