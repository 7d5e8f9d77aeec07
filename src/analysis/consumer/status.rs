//! Evaluates the status of one partition of a subscription.

use super::backlog;
use super::partition::{GroupPartitionState, LagSample};
use super::progress::GroupProgress;
use crate::analysis::PollTiming;
use crate::analysis::log::{PartitionLog, PendingRecord, TopicState};
use crate::model::diagnosis::{LagTrend, Symptom};
use crate::model::history::Sample;
use crate::model::{
    Age, AgeMethod, BacklogSnapshot, GroupPartitionSnapshot, Offset, Partition, Reason, Status,
    Time, Unavailability,
};

/// The context and thresholds for a subscription's partitions. Durations are in seconds.
pub struct StatusThresholds<'a> {
    pub topic: Option<&'a TopicState>,
    pub progress: &'a GroupProgress,
    /// The group's partition of `__consumer_offsets`, if it is unavailable.
    pub offsets_outage: Option<(Partition, Unavailability)>,
    pub timing: PollTiming,
    /// The time between commits: the declared value, or the longest recently observed.
    pub commit_interval: f64,
    pub freshness: f64,
    /// A second limit on the age, while the subscription is blamed for a pipeline.
    pub pipeline_age_limit: Option<f64>,
    /// The lag limit. `Some` only if declared, because a high-throughput topic can exceed the
    /// default without being late.
    pub max_lag: Option<i64>,
    /// The time since which no member has been assigned a partition of the topic.
    pub unassigned_since: Option<Time>,
    pub assignments_known: bool,
    /// False for a group that may store its offsets outside Kafka.
    pub expects_commits: bool,
    /// False for an inactive group, to save memory.
    pub keeps_trend: bool,
}

impl StatusThresholds<'_> {
    /// Returns the broker outage that affects the group on `partition`.
    pub fn find_outage(&self, partition: Partition) -> Option<Symptom> {
        let own_outage = self
            .topic
            .and_then(|topic| topic.find_unavailability(partition));
        let offsets_outage = (self.offsets_outage)
            .map(|(partition, outage)| Symptom::OffsetsUnavailable(partition, outage));
        own_outage
            .map(Symptom::PartitionUnavailable)
            .or(offsets_outage)
    }

    pub fn get_stall_timeout(&self) -> f64 {
        self.timing
            .window
            .as_secs_f64()
            .max(2.0 * self.commit_interval)
    }

    fn get_stuck_status(&self) -> Status {
        if self.unassigned_since.is_some() {
            Status::Stopped
        } else {
            Status::Stalled
        }
    }

    pub fn is_late(&self, snapshot: &GroupPartitionSnapshot) -> bool {
        snapshot.status.is_stuck()
            || snapshot.age.is_some_and(|age| {
                age.seconds
                    > self
                        .freshness
                        .min(self.pipeline_age_limit.unwrap_or(f64::MAX))
            })
            || snapshot
                .lag
                .zip(self.max_lag)
                .is_some_and(|(lag, limit)| lag > limit)
    }
}

pub fn evaluate_partition(
    state: &mut GroupPartitionState,
    thresholds: &StatusThresholds,
    now: Time,
) -> GroupPartitionSnapshot {
    (state.probe_offset, state.uses_old_timestamp) = (None, false);
    state.is_blocked = false;
    let mut snapshot = measure_partition(state, thresholds);
    // The high watermark does not advance during an outage, so a lag of 0 is inconclusive.
    if thresholds.find_outage(state.partition).is_some() {
        (snapshot.status, state.is_blocked) = (Status::Unavailable, true);
    }
    // A broker that kfresh cannot reach probably accepts no commit either.
    let is_unreachable = matches!(
        state.failure,
        Some(Reason::Unreachable | Reason::Timeout | Reason::NoCoordinator)
    );
    if state.commit.is_none() {
        // The wait for a first commit is timed in `uncommitted`.
        state.backlog = None;
        if state.is_blocked || is_unreachable {
            state.restart_first_commit_timer(now);
        }
    } else if state.is_blocked || is_unreachable {
        let wait_seconds = state.get_last_wait_seconds();
        let backlog = state.backlog.get_or_insert_default();
        backlog.pause_stall_timer(wait_seconds, now);
        if state.is_blocked {
            (backlog.resumed_at, backlog.skipped_fetches) = (backlog.deferred_at, 0);
        }
    } else if let Some(backlog) = &mut state.backlog {
        backlog.paused_wait_seconds = None;
    }
    snapshot
}

fn measure_partition(
    state: &mut GroupPartitionState,
    thresholds: &StatusThresholds,
) -> GroupPartitionSnapshot {
    let topic = thresholds.topic;
    let mut snapshot = GroupPartitionSnapshot {
        partition: state.partition,
        status: Status::Unknown,
        commit: None,
        share_start_offset: None,
        high_watermark: None,
        lag: None,
        age: None,
        reason: state.failure,
        assigned: thresholds
            .assignments_known
            .then_some(state.owner.is_some()),
        owner: state
            .owner
            .clone()
            .filter(|_| thresholds.assignments_known && !state.has_multiple_owners),
        backlog: None,
    };
    let log = topic.and_then(|topic| topic.logs.get(state.partition.as_index()));
    let (Some(topic), Some(log), Some(sample)) = (topic, log, state.get_sample()) else {
        return snapshot;
    };
    (snapshot.commit, snapshot.high_watermark) = (sample.commit, Some(sample.high_watermark));
    let Some(commit) = sample.commit else {
        snapshot.status = evaluate_uncommitted_partition(state, log, sample, thresholds);
        snapshot.reason = snapshot.reason.or(Some(Reason::Uncommitted));
        return snapshot;
    };

    snapshot.share_start_offset = state
        .share
        .as_ref()
        .map(|share| Box::new(share.start_offset));
    let lag = (sample.high_watermark - log.clamp_to_log_start(commit)).max(0);
    let lag = state.share.as_ref().map_or(lag, |share| share.lag.min(lag));
    snapshot.lag = Some(lag);
    let fetch_error = topic.read_restriction.or(log.get_probe_error());
    let can_fetch =
        fetch_error.is_none_or(|reason| matches!(reason, Reason::OverBudget | Reason::Pending));
    match state.estimate_age(
        log,
        commit,
        sample,
        thresholds.commit_interval,
        can_fetch,
        thresholds.timing,
    ) {
        Some(pending) => {
            evaluate_lagging_partition(state, &mut snapshot, topic, sample, &pending, thresholds)
        }
        None => {
            let method = if lag == 0 {
                AgeMethod::CaughtUp
            } else {
                AgeMethod::Drained
            };
            snapshot.age = Some(Age {
                seconds: 0.0,
                at_least: 0.0,
                at_most: Some(0.0),
                method,
                verified: true,
            });
            (snapshot.status, state.backlog) = (Status::Ok, None);
        }
    }
    snapshot
}

/// A consumer may have started at the high watermark, so earlier records count as pending only if
/// the topic is unassigned.
fn evaluate_uncommitted_partition(
    state: &GroupPartitionState,
    log: &PartitionLog,
    sample: LagSample,
    thresholds: &StatusThresholds,
) -> Status {
    let first_append_at = state
        .uncommitted
        .as_ref()
        .and_then(|uncommitted| uncommitted.first_append_at);
    let since = first_append_at
        .or(thresholds.unassigned_since)
        .filter(|_| log.clamp_to_log_start(Offset(0)) < sample.high_watermark);
    if since.is_none_or(|since| sample.at.seconds_since(since) < thresholds.get_stall_timeout()) {
        Status::Ok
    } else if thresholds.expects_commits || thresholds.unassigned_since.is_some() {
        thresholds.get_stuck_status()
    } else {
        Status::Unknown
    }
}

fn evaluate_lagging_partition(
    state: &mut GroupPartitionState,
    snapshot: &mut GroupPartitionSnapshot,
    topic: &TopicState,
    sample: LagSample,
    pending: &PendingRecord,
    thresholds: &StatusThresholds,
) {
    let (log, age, now) = (
        &topic.logs[state.partition.as_index()],
        pending.age,
        sample.at,
    );
    let poll_interval = thresholds.timing.interval.as_secs_f64();
    let seconds_without_commit = state.compute_seconds_without_commit(age.seconds, now);
    let is_lower_bound = age.method == AgeMethod::LowerBound;
    snapshot.age = Some(age).filter(|age| !is_lower_bound || age.seconds > 0.0);

    // Unfetched lag on an idle partition may consist only of control records.
    let is_idle = pending
        .interval
        .is_some_and(|arrival| arrival.end == sample.high_watermark)
        || log.history.get_last_change_time().is_some_and(|since| {
            now.seconds_since(since) + poll_interval >= thresholds.get_stall_timeout()
        });
    let transaction = log
        .transaction
        .find_transaction_at_offset(pending.next.offset);
    let is_uncertain = !age.verified
        && is_idle
        && seconds_without_commit
            >= thresholds
                .get_stall_timeout()
                .min(2.0 * poll_interval.max(thresholds.commit_interval));
    if is_lower_bound || is_uncertain {
        let fetch_error = topic
            .read_restriction
            .or(log.get_probe_error())
            .unwrap_or(Reason::Pending);
        snapshot.reason = snapshot.reason.or(Some(if pending.next.is_fetched {
            Reason::BadTimestamp
        } else {
            fetch_error
        }));
    }

    if snapshot.age.is_none() || (age.seconds <= poll_interval && !is_lower_bound) {
        state.backlog = None;
    } else {
        state.backlog.get_or_insert_default();
    }
    state.is_blocked = transaction.is_some();
    let is_skipped = state
        .backlog
        .as_ref()
        .is_some_and(|backlog| backlog.is_skipped());
    let member = (thresholds.progress.find_member(state.owner.as_ref()))
        .filter(|_| state.backlog.is_some() && !state.is_blocked && !is_skipped);
    let throughput = member.and_then(|member| member.throughput);
    let is_late = thresholds.is_late(snapshot);
    let wait_seconds = state.compute_wait_seconds(age.seconds, now);
    // A group that commits rarely is behind only if it still lags right after a commit.
    let lag_trend = throughput
        .filter(|_| is_late || age.seconds - wait_seconds > 2.0 * poll_interval)
        .map(|throughput| throughput.lag_trend);
    let stall_timeout = thresholds.get_stall_timeout();
    snapshot.status = if state.is_blocked
        && !is_uncertain
        && (is_late || seconds_without_commit >= stall_timeout)
    {
        Status::Blocked
    } else if wait_seconds >= stall_timeout && !is_uncertain {
        thresholds.get_stuck_status()
    } else if is_lower_bound || is_uncertain {
        Status::Unknown
    } else if lag_trend == Some(LagTrend::Draining) {
        Status::CatchingUp
    } else if is_late || lag_trend == Some(LagTrend::Growing) {
        Status::FallingBehind
    } else {
        Status::Ok
    };

    let Some(backlog) = &mut state.backlog else {
        return;
    };
    if thresholds.keeps_trend {
        let sample = Sample::new(snapshot.age.map(|age| age.seconds), snapshot.lag);
        backlog.trend.add_point(now, sample);
    }
    let is_queued = backlog.is_queued;
    let catch_up_seconds = member.and_then(|member| member.catch_up_seconds);
    let is_at_risk = snapshot.status == Status::FallingBehind || snapshot.status.is_stuck();
    // Retention can delete the records of a queued partition before its member consumes them.
    let headroom = (topic.retention.filter(|_| is_at_risk || is_queued)).and_then(|retention| {
        let throughput = throughput.filter(|_| is_at_risk);
        backlog::estimate_retention_headroom(retention, log, pending, throughput, now)
    });
    snapshot.backlog = Some(Box::new(BacklogSnapshot {
        seconds_without_commit,
        is_queued,
        consume_rate: throughput.and(backlog.compute_consume_rate()),
        produce_rate: backlog.compute_produce_rate().or(log.rate),
        catch_up_seconds,
        retention_headroom_seconds: headroom
            .filter(|&seconds| is_at_risk || Some(seconds) < catch_up_seconds),
        transaction: transaction.cloned().map(Box::new),
        trend: backlog.trend.clone(),
    }));
}
