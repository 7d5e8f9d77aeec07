//! The handle to the threads that monitor one cluster.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use super::options::MonitorOptions;
use super::poll_worker::PollWorker;
use super::snapshot_store::SnapshotStore;
use super::worker::{WorkerMessage, spawn_worker};
use crate::model::Snapshot;
use crate::support::heartbeat::Heartbeat;

/// Monitors one cluster in the background until it is dropped.
pub struct Monitor {
    pub(super) snapshots: Arc<SnapshotStore>,
    sender: Sender<WorkerMessage>,
    heartbeat: Heartbeat,
}

impl Monitor {
    /// Fails on invalid options, but not if the cluster is unreachable.
    pub fn start(options: MonitorOptions) -> anyhow::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let snapshots = Arc::new(SnapshotStore::default());
        let worker = PollWorker::new(options, snapshots.clone(), sender.clone())?;
        let heartbeat = Heartbeat::default();
        let worker_heartbeat = heartbeat.clone();
        spawn_worker("poller", move || {
            worker_heartbeat.attach_thread();
            worker.run(&receiver);
        })?;
        Ok(Self {
            snapshots,
            sender,
            heartbeat,
        })
    }

    /// True if the poll loop has made no progress for `HANG_TIMEOUT`.
    pub fn is_hung(&self) -> bool {
        self.heartbeat.is_hung()
    }

    pub fn has_polled(&self) -> bool {
        self.snapshots.has_polled()
    }

    /// Blocks while the next snapshot is being built.
    pub fn get_snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.get()
    }

    /// Reloads the policy even if its files have not changed.
    pub fn reload_policy(&self) {
        _ = self.sender.send(WorkerMessage::ReloadPolicy);
    }
}

impl Drop for Monitor {
    /// Does not join the threads: a poll may be blocked on a broker, and there is no state to save.
    fn drop(&mut self) {
        _ = self.sender.send(WorkerMessage::Stop);
    }
}
