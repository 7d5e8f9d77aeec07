//! Monitors a cluster briefly, for the commands that need one snapshot.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;

use crate::model::{Shard, Snapshot};
use crate::monitor::handle::Monitor;
use crate::monitor::options::MonitorOptions;

/// The maximum poll interval, so that a one-shot command completes within seconds.
pub(super) const MAX_INTERVAL: Duration = Duration::from_secs(1);
pub(super) const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// A monitor of a one-shot command. It polls in the background, so that the command's other
/// requests add no round trips to its duration.
pub struct CommandMonitor(pub(super) Monitor);

impl CommandMonitor {
    pub(super) fn start(mut options: MonitorOptions) -> anyhow::Result<Self> {
        options.audit.lookback = Some(Duration::ZERO);
        options.command.is_one_shot = true;
        Monitor::start(options).map(Self)
    }

    pub(super) fn start_for_all_shards(mut options: MonitorOptions) -> anyhow::Result<Self> {
        options.engine.scope.shard = Shard::default();
        Self::start(options)
    }

    /// Returns the first snapshot that satisfies `is_ready` or is of a failed poll, or else the
    /// latest one after `WAIT_TIMEOUT`.
    pub(super) fn wait_until(&self, is_ready: impl Fn(&Snapshot) -> bool) -> Arc<Snapshot> {
        (self.0.snapshots).wait_until(WAIT_TIMEOUT, |snapshot| match snapshot.up {
            true => is_ready(snapshot),
            false => snapshot.poll_count > 0,
        })
    }

    /// Waits for `poll_count` polls, and for the fetches of the first `fetched_poll_count`.
    pub(super) fn wait_for_polls(&self, poll_count: u64, fetched_poll_count: u64) -> Arc<Snapshot> {
        self.wait_until(|snapshot| {
            snapshot.poll_count >= poll_count && snapshot.last_fetched_poll >= fetched_poll_count
        })
    }

    /// Like `wait_for_polls`, but fails if the cluster is unreachable.
    pub(super) fn collect_snapshot(
        &self,
        poll_count: u64,
        fetched_poll_count: u64,
    ) -> anyhow::Result<Arc<Snapshot>> {
        let snapshot = self.wait_for_polls(poll_count, fetched_poll_count);
        let error = snapshot.error.as_deref().unwrap_or("no poll ended in time");
        ensure!(snapshot.up, "{error}");
        Ok(snapshot)
    }
}
