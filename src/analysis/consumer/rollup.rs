//! Aggregates a subscription by its worst partition, never by an average.

use std::sync::Arc;

use super::assessment::{Assessor, GroupContext};
use super::partition::GroupPartitionState;
use super::progress::GroupProgress;
use super::slo::classify_freshness;
use super::status::{self, StatusThresholds};
use super::subscription::Subscription;
use crate::analysis::PollTiming;
use crate::analysis::log::TopicState;
use crate::model::diagnosis::{Assessment, LagTrend, Symptom, Throughput};
use crate::model::history::Sample;
use crate::model::{
    AgeMethod, BacklogSnapshot, GroupPartitionSnapshot, Partition, Reason, Status,
    SubscriptionSnapshot, Time, Unavailability,
};

/// The age above which an undeclared group without members or new commits is abandoned.
const ABANDONED_AFTER_SECONDS: f64 = 86_400.0;

/// The state of the group that a subscription's evaluation depends on.
pub struct GroupInputs<'a> {
    pub context: GroupContext<'a>,
    pub progress: &'a GroupProgress,
    pub offsets_outage: Option<(Partition, Unavailability)>,
    pub consumers_needed: Option<u32>,
    /// The time of the latest poll.
    pub polled_at: Time,
}

pub fn evaluate_subscription(
    subscription: &mut Subscription,
    topic: Option<&TopicState>,
    group: &GroupInputs,
    timing: PollTiming,
) -> SubscriptionSnapshot {
    // The previous snapshot is dropped first, so that the new one reuses its memory.
    let (previous_assessment, had_external_cause) = (subscription.snapshot.take())
        .map_or((None, false), |previous| {
            (previous.assessment, previous.has_external_cause)
        });
    let policy = subscription.policy.clone();
    let commit_interval = policy.commit_interval.unwrap_or_default().as_secs_f64();
    let find_max_rate = || {
        topic
            .into_iter()
            .flat_map(|topic| &topic.logs)
            .filter_map(|log| log.rate)
            .fold(0.0, f64::max)
    };
    let max_lag_objective = policy.max_lag.saturating_add(if commit_interval > 0.0 {
        (find_max_rate() * commit_interval) as i64
    } else {
        0
    });
    let is_inactive = subscription.is_inactive();
    let thresholds = StatusThresholds {
        topic,
        progress: group.progress,
        offsets_outage: group.offsets_outage,
        timing,
        commit_interval: subscription.estimate_commit_interval(),
        freshness: policy.freshness.as_secs_f64() + commit_interval,
        pipeline_age_limit: subscription.pipeline_age_limit,
        max_lag: policy.max_lag_declared.then_some(max_lag_objective),
        unassigned_since: subscription.unassigned_since,
        assignments_known: subscription.member_count.is_some(),
        expects_commits: policy.routing.declared || subscription.has_commits(),
        keeps_trend: !is_inactive,
    };
    let partitions: Arc<[_]> = subscription
        .partitions
        .iter_mut()
        .map(|state| status::evaluate_partition(state, &thresholds, group.polled_at))
        .collect();

    let seconds = |partition: &GroupPartitionSnapshot| partition.age.map(|age| age.seconds);
    let worst = partitions.iter().rev().max_by(|a, b| {
        (a.status
            .get_severity_rank()
            .cmp(&b.status.get_severity_rank()))
        .then(
            seconds(a)
                .unwrap_or(0.0)
                .total_cmp(&seconds(b).unwrap_or(0.0)),
        )
        .then(a.lag.cmp(&b.lag))
    });
    let status = if subscription.missing {
        Status::Missing
    } else {
        worst.map_or(Status::Unknown, |partition| partition.status)
    };
    let count_partitions = |predicate: fn(&GroupPartitionSnapshot) -> bool| {
        partitions
            .iter()
            .filter(|partition| predicate(partition))
            .count() as u32
    };
    let unmeasured = count_partitions(|partition| {
        partition.status == Status::Unknown
            || (partition.status == Status::Unavailable && partition.age.is_none())
            || partition
                .age
                .is_some_and(|age| age.method == AgeMethod::LowerBound)
    })
    .max((status == Status::Unknown).into());
    // A lag of 0 is reported only if every partition has a high watermark.
    let lag_complete = count_partitions(|partition| partition.high_watermark.is_none()) == 0;
    let lags = || partitions.iter().filter_map(|partition| partition.lag);
    let max_lag = lags().max().filter(|&lag| lag > 0 || lag_complete);
    let total_lag = max_lag.map(|_| lags().fold(0, i64::saturating_add));
    let max_lag_seconds = partitions
        .iter()
        .filter_map(seconds)
        .reduce(f64::max)
        .filter(|&max| max > 0.0 || unmeasured == 0);
    let ahead = partitions
        .iter()
        .filter_map(|partition| Some((partition.commit? - partition.high_watermark?).max(0)));

    let get_backlog_field =
        |partition: &GroupPartitionSnapshot, field: fn(&BacklogSnapshot) -> Option<f64>| {
            field(partition.backlog.as_ref()?)
        };
    let lagging = partitions
        .iter()
        .filter(|partition| partition.status != Status::Ok);
    let catch_up = lagging
        .map(|partition| get_backlog_field(partition, |backlog| backlog.catch_up_seconds))
        .reduce(|a, b| Some(a?.max(b?)));
    let headroom = partitions.iter().filter_map(|partition| {
        get_backlog_field(partition, |backlog| backlog.retention_headroom_seconds)
    });

    // An undeclared subscription keeps its `abandoned` value while its age is unknown.
    if max_lag_seconds.is_some() || policy.routing.declared {
        subscription.abandoned = is_inactive && max_lag_seconds > Some(ABANDONED_AFTER_SECONDS);
    }
    let sampled_at = subscription
        .partitions
        .iter()
        .filter_map(|partition| partition.get_sample())
        .map(|sample| sample.at)
        .max();
    if let Some(at) = sampled_at.filter(|_| total_lag.is_some() && !subscription.abandoned) {
        (subscription.trend).add_point(at, Sample::new(max_lag_seconds, total_lag));
    }
    let late = subscription.missing
        || partitions
            .iter()
            .any(|partition| thresholds.is_late(partition));
    let assessor = Assessor {
        group: &group.context,
        subscription,
        thresholds: &thresholds,
        partitions: &partitions,
        previous: previous_assessment,
        now: group.polled_at,
    };
    let assessment = assessor.assess_subscription();
    subscription.is_up_to_date = status == Status::Ok
        && assessment.is_none()
        && (subscription.partitions.iter()).all(GroupPartitionState::is_up_to_date);
    let symptom = assessment.map(|assessment| assessment.symptom);
    let is_external = symptom.is_some_and(Symptom::is_external);
    if is_external {
        subscription.record_external_cause(group.polled_at, timing);
    }
    let is_recovering = symptom.is_some_and(Symptom::is_recovering);
    let has_external_cause = if late {
        is_external || (is_recovering && subscription.drain_deadline >= Some(group.polled_at))
    } else {
        // The backlog is still passing through the later stages of its pipeline.
        subscription.pipeline_age_limit.is_some() && had_external_cause
    };
    let seconds_until_late =
        (assessment.zip(max_lag_seconds).filter(|_| !late)).and_then(|(assessment, age)| {
            estimate_seconds_until_late(assessment, thresholds.freshness - age)
        });
    let mut snapshot = SubscriptionSnapshot {
        assessment,
        has_external_cause,
        seconds_until_late,
        throughput: assessment.and_then(|_| sum_throughput(subscription, group.progress)),
        consumers_needed: group
            .consumers_needed
            .filter(|_| symptom == Some(Symptom::Overloaded)),
        topic: subscription.topic.clone(),
        routing: policy.routing.clone(),
        abandoned: subscription.abandoned,
        status,
        late,
        diagnosis: None,
        worst_partition: worst.map(|partition| partition.partition),
        max_lag,
        max_lag_partition: partitions
            .iter()
            .find(|partition| partition.lag > Some(0) && partition.lag == max_lag)
            .map(|partition| partition.partition),
        total_lag,
        max_lag_seconds,
        unmeasured,
        uncommitted: count_partitions(|partition| partition.reason == Some(Reason::Uncommitted)),
        ahead_of_log: ahead.reduce(i64::saturating_add),
        catch_up_seconds: catch_up.flatten(),
        retention_headroom_seconds: headroom.reduce(f64::min),
        members: subscription.member_count,
        totals: subscription.totals,
        recent_rebalances: subscription.rebalances.len() as u32,
        freshness_objective_seconds: thresholds.freshness,
        slo: None,
        max_lag_objective,
        max_lag_declared: policy.max_lag_declared,
        per_partition: topic.is_none_or(|topic| !topic.policy.rollups_only),
        trend: subscription.trend.clone(),
        partitions,
    };
    // `polled_at` is 0 until the first poll.
    let target = (policy.freshness_target).filter(|_| group.polled_at != Time::default());
    subscription.slo = target.map(|target| {
        let mut tracker = subscription.slo.take().unwrap_or_default();
        let is_current = (subscription.partitions.iter()).all(|state| state.failure.is_none());
        tracker.record_state(
            classify_freshness(&snapshot, is_current),
            group.polled_at,
            timing,
        );
        snapshot.slo = Some(Box::new(tracker.build_snapshot(target)));
        tracker
    });
    snapshot
}

/// Returns the time until the age has grown by `margin_seconds`, or `None` if it is not growing.
fn estimate_seconds_until_late(assessment: Assessment, margin_seconds: f64) -> Option<f64> {
    let growth_rate = match (assessment.symptom, assessment.member_throughput) {
        (Symptom::Draining | Symptom::AwaitingCommit, _) => return None,
        (Symptom::Overloaded, Some(throughput)) if throughput.lag_trend == LagTrend::Growing => {
            throughput.compute_age_growth_rate()
        }
        (Symptom::Overloaded, _) => return None,
        _ => 1.0,
    };
    Some(margin_seconds / growth_rate)
}

/// Returns the total rates of the members that have a backlog on the topic, with the worst trend.
fn sum_throughput(subscription: &Subscription, progress: &GroupProgress) -> Option<Throughput> {
    let lagging = subscription
        .partitions
        .iter()
        .filter(|state| state.backlog.is_some());
    let mut members =
        Vec::from_iter(lagging.filter_map(|state| progress.find_member(state.owner.as_ref())));
    members.sort_unstable_by_key(|&member| std::ptr::from_ref(member));
    members.dedup_by_key(|&mut member| std::ptr::from_ref(member));
    let rates = members.iter().filter_map(|member| member.throughput);
    rates.reduce(|a, b| Throughput {
        consume_rate: a.consume_rate + b.consume_rate,
        produce_rate: a.produce_rate + b.produce_rate,
        lag_trend: a.lag_trend.max(b.lag_trend),
    })
}
