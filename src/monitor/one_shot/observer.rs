//! Observes groups for as long as their evidence needs, for `kfresh status` and `kfresh explain`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::snapshot::{CommandMonitor, MAX_INTERVAL, WAIT_TIMEOUT};
use crate::kafka::{Admin, Lookup, PartitionLeader};
use crate::model::diagnosis::{LateCause, Symptom};
use crate::model::{AgeMethod, Reason, Snapshot, Status, SubscriptionSnapshot, Time};
use crate::monitor::options::MonitorOptions;
use crate::support::clock;

/// The limit on the wait for ages and causes. It covers two commits at the default commit interval.
const MAX_OBSERVATION: Duration = Duration::from_secs(11);
/// The limit on the wait for one commit.
const COMMIT_TIMEOUT: Duration = Duration::from_millis(5500);
/// A topic with a timestamp of at most this age has no producer delay that matters.
const MAX_CURRENT_TIMESTAMP_AGE: Duration = Duration::from_secs(10);
/// A transaction is found in the second poll, and described in the third.
const TRANSACTION_POLL_COUNT: u64 = 3;

pub struct Observer {
    monitor: CommandMonitor,
    pub snapshot: Arc<Snapshot>,
    pub started_at: Time,
    /// The end of the first poll, from which the time limits count.
    first_poll_at: Time,
}

impl Observer {
    /// Returns after `duration`, or by default as soon as the lags and ages are known.
    pub fn start(mut options: MonitorOptions, duration: Option<Duration>) -> anyhow::Result<Self> {
        let started_at = clock::now();
        options.engine.timing.interval = options.engine.timing.interval.min(MAX_INTERVAL);
        let admin = Admin::connect(&options.client)?;
        let monitor = CommandMonitor::start(options)?;
        admin.open_connections();
        let first_poll_at = monitor.wait_for_polls(1, 0).at;
        // A second poll is required to measure the producer delay, and to distinguish lag from
        // control records.
        let snapshot = monitor.wait_for_polls(2, 2);
        let mut observer = Self {
            monitor,
            snapshot,
            started_at,
            first_poll_at,
        };
        match duration {
            _ if !observer.snapshot.up => {}
            Some(duration) => {
                std::thread::sleep((started_at + duration) - clock::now());
                observer.refresh_snapshot();
            }
            None => observer.wait_for_ages(&admin),
        }
        Ok(observer)
    }

    pub fn refresh_snapshot(&mut self) {
        self.snapshot = self.monitor.0.get_snapshot();
    }

    /// True if further polls are likely to add to the diagnosis of `group`.
    pub fn is_cause_pending(&self, group: &str) -> bool {
        is_cause_pending(&self.snapshot, group)
    }

    pub fn wait_for_cause(&mut self, group: &str) {
        self.wait_while(MAX_OBSERVATION, |snapshot| {
            is_cause_pending(snapshot, group)
        });
    }

    /// Updates `snapshot` until `is_pending` is false, or the polls span `limit`.
    fn wait_while(&mut self, limit: Duration, is_pending: impl Fn(&Snapshot) -> bool) {
        let deadline = self.first_poll_at + limit;
        let snapshots = &self.monitor.0.snapshots;
        self.snapshot = snapshots.wait_until(WAIT_TIMEOUT, |snapshot| match snapshot.up {
            true => snapshot.last_poll >= Some(deadline) || !is_pending(snapshot),
            false => snapshot.at >= deadline,
        });
    }

    /// Waits for the ages that are pending. Then waits while a group is late only by timestamps that may predate
    /// their records' arrival, as on a mirrored topic: a commit or two arrivals decide that.
    fn wait_for_ages(&mut self, admin: &Admin) {
        self.wait_while(MAX_OBSERVATION, has_pending_ages);
        let snapshot = self.snapshot.clone();
        let partitions = Vec::from_iter(list_provisionally_late_partitions(&snapshot));
        if partitions.is_empty() {
            return;
        }
        let lookup = Lookup::Timestamp(clock::read_wall_clock() - MAX_CURRENT_TIMESTAMP_AGE);
        let results = partitions
            .iter()
            .zip(admin.list_offsets(&partitions, lookup));
        let current_topics = BTreeSet::from_iter(
            results.filter_map(|(&(topic, ..), result)| result.ok().flatten().map(|_| topic)),
        );
        self.wait_while(COMMIT_TIMEOUT, |snapshot| {
            let mut partitions = list_provisionally_late_partitions(snapshot).into_iter();
            partitions.any(|(topic, ..)| !current_topics.contains(topic))
        });
    }
}

fn iter_subscriptions(snapshot: &Snapshot) -> impl Iterator<Item = &SubscriptionSnapshot> {
    let subscriptions = snapshot
        .groups
        .iter()
        .flat_map(|group| &group.subscriptions);
    subscriptions.filter(|subscription| !subscription.abandoned)
}

/// True if an age is unknown for a reason that usually ends within seconds.
fn has_pending_ages(snapshot: &Snapshot) -> bool {
    use Reason::{NoCoordinator, NoLeader, OverBudget, Pending};
    let partition_reasons = iter_subscriptions(snapshot)
        .filter(|subscription| subscription.status == Status::Unknown)
        .flat_map(|subscription| subscription.partitions.iter())
        .filter_map(|partition| partition.reason);
    (snapshot.groups.iter().filter_map(|group| group.error))
        .chain(partition_reasons)
        .any(|reason| matches!(reason, Pending | OverBudget | NoCoordinator | NoLeader))
}

/// Returns the partitions on which a group with members exceeds its objective, if the producer
/// delay is unknown.
fn list_provisionally_late_partitions(snapshot: &Snapshot) -> BTreeSet<PartitionLeader<'_>> {
    let subscriptions = iter_subscriptions(snapshot)
        .filter(|subscription| subscription.late && subscription.members != Some(0));
    let partitions = subscriptions.flat_map(|subscription| {
        let topic = snapshot.find_topic(subscription.get_topic_label());
        subscription.partitions.iter().filter_map(move |state| {
            state.age.filter(|age| {
                age.method == AgeMethod::Provisional
                    && age.seconds > subscription.freshness_objective_seconds
            })?;
            let leader = topic?.partitions.get(state.partition.as_index())?.leader?;
            Some((&*topic?.name, state.partition, leader))
        })
    });
    partitions.collect()
}

fn is_cause_pending(snapshot: &Snapshot, group: &str) -> bool {
    let group = snapshot.find_group(group);
    let mut subscriptions = group.into_iter().flat_map(|group| &group.subscriptions);
    subscriptions.any(
        |subscription| match (subscription.assessment, &subscription.diagnosis) {
            (Some(assessment), Some(diagnosis)) => match assessment.symptom {
                Symptom::OpenTransaction => snapshot.poll_count < TRANSACTION_POLL_COUNT,
                Symptom::Unmeasured => false,
                // A job with manual assignment has no members either, but commits.
                Symptom::NoMembers => assessment.is_provisional && !subscription.abandoned,
                _ => diagnosis.cause == LateCause::Unknown,
            },
            _ => false,
        },
    )
}
