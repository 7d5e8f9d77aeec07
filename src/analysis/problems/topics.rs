//! The problems of one topic.

use super::cluster::get_unavailable_partitions;
use super::problem::{Condition, Problem, compute_problem_id};
use crate::model::{Check, Severity, Snapshot, TopicSnapshot, Violation};

/// The thresholds of the KfreshDegraded alert.
const MAX_AUDIT_LAG_SECONDS: f64 = 300.0;
const MIN_AUDIT_COVERAGE: f64 = 0.9;

/// Returns each violation with its problem, which is routed like its alert.
pub fn iter_violations<'a>(
    snapshot: &'a Snapshot,
    topic: &'a TopicSnapshot,
) -> impl Iterator<Item = (&'a Violation, Problem<'a>)> {
    topic.violations.iter().map(move |violation| {
        let routing = snapshot.find_routing(&topic.name, violation.group.as_deref());
        let problem = Problem::new(
            Condition::Violation(violation),
            routing.unwrap_or(&topic.routing),
            Some(&topic.name),
            violation.group.as_ref(),
        );
        (violation, problem)
    })
}

pub(super) fn list_topic_problems<'a>(
    snapshot: &'a Snapshot,
    topic: &'a TopicSnapshot,
) -> Vec<Problem<'a>> {
    let create_problem = |condition, severity| Problem {
        severity,
        ..Problem::new(condition, &topic.routing, Some(&topic.name), None)
    };
    // A condition whose check is disabled does not alert.
    let mut problems = Vec::from_iter(list_conditions(topic).into_iter().map(|(check, item)| {
        create_problem(item, topic.find_check(check).unwrap_or(Severity::Info))
    }));

    // `all_unavailable` is sorted by topic.
    let all_unavailable = get_unavailable_partitions(snapshot);
    let start = all_unavailable.partition_point(|other| other.topic < topic.name);
    let count = all_unavailable[start..].partition_point(|other| other.topic == topic.name);
    if count > 0 {
        let condition = Condition::TopicUnavailable(&all_unavailable[start..start + count]);
        let explanation = Condition::PartitionsUnavailable(all_unavailable);
        problems.push(Problem {
            explained_by: Some(compute_problem_id(explanation, None, None)),
            ..create_problem(condition, topic.routing.severity)
        });
    }
    problems.extend(iter_violations(snapshot, topic).map(|(_, problem)| problem));
    problems
}

/// Returns each condition with the check that alerts on it.
fn list_conditions(topic: &TopicSnapshot) -> Vec<(Check, Condition<'_>)> {
    let (traffic, audit) = (&topic.traffic, topic.audit.as_deref());
    let is_enabled = |check| topic.find_check(check).is_some();
    let mut conditions = Vec::from_iter(traffic.hot.iter().map(|&(partition, cause)| {
        let condition = Condition::HotPartition(topic, partition, cause);
        (Check::HotPartition, condition)
    }));
    if let Some(split) = traffic.split {
        conditions.push((Check::KeySplit, Condition::SplitKeys(split)));
    }
    if let Some(ratio) = traffic.null_key_ratio.filter(|ratio| *ratio > 0.0)
        && is_enabled(Check::NullKey)
    {
        conditions.push((Check::NullKey, Condition::NullKeys { ratio }));
    }
    if let Some(resize) = traffic.resize.as_ref().filter(|it| !it.unread.is_empty()) {
        conditions.push((Check::PartitionCount, Condition::Resize(resize)));
    }
    if let (Some(seconds), Some(max_seconds), true) = (
        topic.silence_seconds,
        topic.silence_objective_seconds,
        topic.is_silent(),
    ) {
        let condition = Condition::Silence {
            seconds,
            max_seconds,
        };
        conditions.push((Check::Silence, condition));
    }
    if let Some(count @ 1..) = audit.and_then(|audit| audit.get_open_gaps()) {
        conditions.push((Check::SequenceGap, Condition::OpenGaps { count }));
    }
    if is_enabled(Check::Audit) && !topic.partitions.is_empty() {
        let lag_seconds = audit.and_then(|audit| audit.lag_seconds);
        if lag_seconds.is_none_or(|seconds| seconds > MAX_AUDIT_LAG_SECONDS) {
            conditions.push((Check::Audit, Condition::AuditBehind(audit)));
        }
        let coverage = audit.and_then(|audit| audit.coverage);
        // As in KfreshDegraded, a shortened lookback alone is not a problem.
        let min_coverage =
            MIN_AUDIT_COVERAGE * audit.and_then(|audit| audit.history_ratio).unwrap_or(1.0);
        if let Some(coverage) = coverage.filter(|coverage| *coverage < min_coverage) {
            conditions.push((Check::Audit, Condition::AuditPartial { coverage }));
        }
    }
    conditions
}
