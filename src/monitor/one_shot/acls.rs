//! Detects missing ACLs. Listings omit denied resources, so each is requested by name.

use std::collections::BTreeSet;

use crate::analysis::drift::{DescribedTopics, list_output_topics, list_retry_topics};
use crate::kafka::Admin;
use crate::model::check::{CheckFindingKind, ClusterReport};
use crate::model::{Name, Reason, Snapshot};
use crate::monitor::options::MonitorOptions;

/// A name that only a wildcard ACL is likely to cover.
const WILDCARD_TEST_NAME: &str = "0-kfresh-acl-check";

/// Adds missing ACLs to `report`. Returns the metadata of the monitored topics and retry topics.
pub fn check_acls(
    admin: &Admin,
    options: &MonitorOptions,
    snapshot: &Snapshot,
    report: &mut ClusterReport,
) -> anyhow::Result<DescribedTopics> {
    let mut names: BTreeSet<Name> = snapshot
        .topics
        .iter()
        .map(|topic| topic.name.clone())
        .collect();
    let retry_topics = list_retry_topics(&options.policy, snapshot);
    names.extend(retry_topics.iter().cloned());
    names.extend(list_output_topics(snapshot).cloned());
    names.retain(|name| {
        !name.starts_with("__") || options.policy.resolve_topic_policy(name).routing.declared
    });
    names.insert(WILDCARD_TEST_NAME.into());
    let names = Vec::from_iter(names);
    let mut topics: DescribedTopics = names
        .iter()
        .cloned()
        .zip(admin.describe_topics(&names)?)
        .collect();
    let is_wildcard_denied = matches!(topics.remove(WILDCARD_TEST_NAME), Some(Err(Reason::Denied)));

    let mut report_missing_acl = |operation, topic: &Name, effect| {
        report.add_finding(
            CheckFindingKind::MissingAcl,
            operation,
            [Some(topic), None],
            effect,
        );
    };
    for (name, topic) in &topics {
        let declared = options.policy.resolve_topic_policy(name).routing.declared
            || retry_topics.contains(name);
        match topic {
            Err(Reason::Denied) => {
                report_missing_acl("Describe", name, "nothing about it can be measured")
            }
            Ok(topic)
                if options
                    .engine
                    .read_records
                    .find_restriction(declared, topic)
                    == Some(Reason::Denied) =>
            {
                report_missing_acl(
                    "Read",
                    name,
                    "no key samples, ordering checks, or ages from before start-up",
                );
            }
            _ => {}
        }
    }
    let existing_topics: Vec<_> = topics
        .values()
        .flatten()
        .map(|topic| topic.name.clone())
        .collect();
    if let Some(broker) = snapshot.brokers.iter().find(|broker| broker.reachable) {
        let mut configs = admin.fetch_retention(broker.id, &existing_topics);
        configs.sort_by(|(a, _), (b, _)| a.cmp(b));
        for (name, _) in configs
            .iter()
            .filter(|(_, result)| *result == Err(Reason::Denied))
        {
            report_missing_acl(
                "DescribeConfigs",
                name,
                "its retention and compaction are unknown",
            );
        }
    }
    if is_wildcard_denied {
        report_hidden_resources("topic", existing_topics.is_empty(), report);
    }
    check_group_acls(admin, snapshot, report)?;
    if admin.is_transactional_id_denied(WILDCARD_TEST_NAME)? {
        report.notes.push(
            "Describe does not cover every transactional id. It is optional: it adds the \
             transactional id and start time to a transaction that blocks a group."
                .into(),
        );
    }
    Ok(topics)
}

fn check_group_acls(
    admin: &Admin,
    snapshot: &Snapshot,
    report: &mut ClusterReport,
) -> anyhow::Result<()> {
    let candidates = snapshot.groups.iter().filter(|group| {
        let mut subscriptions = group.subscriptions.iter();
        group.error.is_some()
            || subscriptions.all(|subscription| subscription.partitions.is_empty())
    });
    let candidates = candidates
        .map(|group| &*group.id)
        .chain([WILDCARD_TEST_NAME]);
    let denied = admin.find_denied_groups(&candidates.collect::<Vec<_>>())?;
    let mut any_visible = false;
    for group in &snapshot.groups {
        if denied.contains(&*group.id) {
            let effect = "its lag cannot be measured";
            report.add_finding(
                CheckFindingKind::MissingAcl,
                "Describe",
                [None, Some(&group.id)],
                effect,
            );
        } else {
            any_visible = true;
        }
    }
    if denied.contains(WILDCARD_TEST_NAME) {
        report_hidden_resources("group", !any_visible, report);
    }
    Ok(())
}

/// Adds a finding if `are_all_hidden`. Otherwise adds a note, since partial ACLs may be
/// intentional.
fn report_hidden_resources(resource_type: &str, are_all_hidden: bool, report: &mut ClusterReport) {
    let wildcard = Name::from("*");
    let resources = ["topic", "group"].map(|kind| (kind == resource_type).then_some(&wildcard));
    match are_all_hidden {
        true => report.add_finding(
            CheckFindingKind::MissingAcl,
            "Describe",
            resources,
            &format!("no {resource_type} is visible"),
        ),
        false => report.notes.push(format!(
            "Describe does not cover every {resource_type}, and Kafka hides those that it leaves out."
        )),
    }
}
