//! Finds conflicts within the policy, and between the policy and the options or the cluster.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::declared_consumers::DeclaredConsumers;
use super::policy_checks::{find_consumer_violations, find_violations};
use crate::model::check::{CheckFinding, CheckFindingKind, ClusterReport};
use crate::model::{
    Name, ReadRecords, Reason, Snapshot, Status, TopicMetadata, TopicSnapshot, Violation,
};
use crate::policy::Policy;
use crate::policy::syntax::is_glob;
use crate::support::format::escape_controls;

/// The broker's response for each topic that was requested by name.
pub type DescribedTopics = BTreeMap<Name, Result<TopicMetadata, Reason>>;

fn add_violation(report: &mut ClusterReport, topic: Option<&Name>, violation: &Violation) {
    report.findings.push(CheckFinding {
        kind: CheckFindingKind::Violation,
        name: violation.rule.clone(),
        topic: topic.cloned(),
        group: violation.group.clone(),
        detail: violation.detail.clone(),
        remedy: Some(violation.remedy),
    });
}

/// Checks `policy` without a cluster. A glob entry is evaluated as a topic that matches only that
/// glob and the globs that cover it.
pub fn check_policy_offline(policy: &Policy, report: &mut ClusterReport) {
    let (empty_topic, empty_snapshot) = (TopicSnapshot::default(), Snapshot::default());
    for topic in policy.iter_topic_entries() {
        let topic_policy = policy.resolve_topic_policy(topic);
        for violation in find_violations(
            &empty_topic,
            &topic_policy,
            &topic_policy.consumers,
            &empty_snapshot,
        ) {
            add_violation(report, Some(topic), &violation);
        }
    }
    for group in policy.iter_group_entries() {
        for violation in
            find_consumer_violations(group, &policy.resolve_group(group), None, &empty_snapshot)
        {
            add_violation(report, None, &violation);
        }
    }
}

/// Returns the retry and dead-letter topics of the groups in `snapshot`.
pub fn list_retry_topics(policy: &Policy, snapshot: &Snapshot) -> BTreeSet<Name> {
    let consumers = DeclaredConsumers::from_snapshot(snapshot, policy);
    let retry_topics = consumers.list_retry_topics().into_iter();
    retry_topics
        .filter(|(_, producers)| {
            producers
                .iter()
                .any(|(_, (group, _))| snapshot.find_group(group).is_some())
        })
        .map(|(topic, _)| topic.clone())
        .collect()
}

pub fn find_cluster_drift(
    policy: &Policy,
    read_records: ReadRecords,
    snapshot: &Snapshot,
    topics: &DescribedTopics,
    report: &mut ClusterReport,
) {
    // A denied topic appears absent, but is already reported as a missing ACL.
    let has_error = |topic: &str, expected| matches!(topics.get(topic), Some(Err(reason)) if *reason == expected);
    for topic in snapshot
        .topics
        .iter()
        .filter(|topic| !has_error(&topic.name, Reason::Denied))
    {
        topic
            .violations
            .iter()
            .for_each(|violation| add_violation(report, Some(&topic.name), violation));
    }
    for group in snapshot.groups.iter().filter(|group| group.error.is_none()) {
        for missing in group
            .subscriptions
            .iter()
            .filter(|subscription| subscription.status == Status::Missing)
        {
            let topic = missing.topic.as_ref();
            if !topic.is_some_and(|topic| has_error(topic, Reason::Denied)) {
                let detail = "the group is declared and has no commits or members here";
                report.add_finding(
                    CheckFindingKind::Drift,
                    "group_missing",
                    [topic, Some(&group.id)],
                    detail,
                );
            }
        }
    }
    for topic in list_retry_topics(policy, snapshot)
        .iter()
        .filter(|topic| has_error(topic, Reason::NotFound))
    {
        let detail = "a consumer's retry or dead-letter topic does not exist";
        report.add_finding(
            CheckFindingKind::Drift,
            "retry_topic_missing",
            [Some(topic), None],
            detail,
        );
    }
    find_pipeline_drift(snapshot, topics, report);
    find_unmonitored_entries(policy, read_records, snapshot, report);
}

/// Returns the topics that the stages in `snapshot` write.
pub fn list_output_topics(snapshot: &Snapshot) -> impl Iterator<Item = &Name> {
    (snapshot.pipelines.stages.iter()).flat_map(|stage| &stage.output_topics)
}

fn find_pipeline_drift(snapshot: &Snapshot, topics: &DescribedTopics, report: &mut ClusterReport) {
    let stages = &snapshot.pipelines.stages;
    for stage in stages {
        for topic in &stage.output_topics {
            if matches!(topics.get(topic), Some(Err(Reason::NotFound))) {
                report.add_finding(
                    CheckFindingKind::Drift,
                    "output_topic_missing",
                    [Some(topic), Some(&stage.id.group)],
                    "the group's outputTopics names a topic that does not exist",
                );
            }
        }
    }
    for stages in stages.chunk_by(|a, b| a.id.group == b.id.group) {
        let mut with_objective = stages
            .iter()
            .filter(|stage| stage.objective_seconds.is_some());
        if let Some(stage) = with_objective.clone().next()
            && !with_objective.any(|stage| stage.has_upstream)
        {
            report.add_finding(
                CheckFindingKind::Drift,
                "no_upstream_stage",
                [stage.id.topic.as_ref(), Some(&stage.id.group)],
                "endToEndFreshness is set, and no group has this topic in its outputTopics",
            );
        }
    }
}

/// Reports the policy entries that this instance does not monitor.
fn find_unmonitored_entries(
    policy: &Policy,
    read_records: ReadRecords,
    snapshot: &Snapshot,
    report: &mut ClusterReport,
) {
    for entry in policy.iter_topic_entries() {
        let glob = WildMatch::new(entry);
        if !is_glob(entry) && snapshot.find_topic(entry).is_none() {
            let detail = "the topic is declared and the filters leave it out";
            report.add_finding(
                CheckFindingKind::Drift,
                "filtered_out",
                [Some(entry), None],
                detail,
            );
        } else if is_glob(entry)
            && !snapshot
                .topics
                .iter()
                .any(|topic| glob.matches(&topic.name))
        {
            report
                .notes
                .push(format!("No watched topic matches {entry}."));
        } else if !read_records.allows(true) && policy.resolve_topic_policy(entry).is_audited() {
            let detail = "its keys and order cannot be checked with --read-records none";
            report.add_finding(
                CheckFindingKind::Drift,
                "reads_off",
                [Some(entry), None],
                detail,
            );
        }
    }
    for entry in policy.iter_group_entries().filter(|entry| is_glob(entry)) {
        let glob = WildMatch::new(entry);
        if !snapshot.groups.iter().any(|group| glob.matches(&group.id)) {
            report.notes.push(format!(
                "No watched group matches {}.",
                escape_controls(entry)
            ));
        }
    }
}
