//! The API representation of policy violations.

use serde::Serialize;
use utoipa::ToSchema;

use super::query::{Page, Query, matches_filter};
use crate::analysis::policy_checks::PolicyRule;
use crate::analysis::problems::{Problem, iter_violations};
use crate::model::{self, Name, Severity, Snapshot, TopicSnapshot};

#[derive(Debug, Serialize, ToSchema)]
pub struct Violation {
    /// The same across polls, restarts and replicas.
    id: String,
    #[schema(value_type = PolicyRule)]
    rule: Name,
    #[schema(value_type = String)]
    topic: Name,
    #[schema(value_type = Option<String>)]
    group: Option<Name>,
    /// The owner of the group, or without a group that of the topic.
    #[schema(value_type = String)]
    owner: Name,
    severity: Severity,
    detail: String,
    remedy: &'static str,
}

fn build_violation((violation, problem): (&model::Violation, Problem)) -> Violation {
    Violation {
        id: problem.id.to_string(),
        rule: violation.rule.clone(),
        topic: problem.topic.cloned().unwrap_or_default(),
        group: violation.group.clone(),
        owner: problem.owner.cloned().unwrap_or_default(),
        severity: problem.severity,
        detail: violation.detail.clone(),
        remedy: violation.remedy,
    }
}

fn iter_all_violations(
    snapshot: &Snapshot,
) -> impl Iterator<Item = (&model::Violation, Problem<'_>)> {
    (snapshot.topics.iter()).flat_map(move |topic| iter_violations(snapshot, topic))
}

pub(super) fn list_topic_violations(snapshot: &Snapshot, topic: &TopicSnapshot) -> Vec<Violation> {
    Vec::from_iter(iter_violations(snapshot, topic).map(build_violation))
}

/// The violations are sorted by topic.
pub fn list_violations(snapshot: &Snapshot, query: &Query) -> Page<Violation> {
    let matches_search = query.build_matcher();
    let matching = iter_all_violations(snapshot).filter(|(violation, problem)| {
        let [owner, topic] =
            [problem.owner, problem.topic].map(|name| name.map_or("", |name| &**name));
        let (group, rule) = (violation.group.as_deref(), &*violation.rule);
        matches_filter(query.owner.as_deref(), owner)
            && matches_filter(query.topic.as_deref(), topic)
            && matches_filter(query.group.as_deref().map(Some), group)
            && matches_filter(query.rule.map(PolicyRule::as_str), rule)
            && matches_search(&[
                rule,
                topic,
                group.unwrap_or_default(),
                owner,
                &violation.detail,
            ])
    });
    query.build_page(matching.collect(), build_violation)
}

pub fn get_violation(snapshot: &Snapshot, id: &str) -> Option<Violation> {
    iter_all_violations(snapshot)
        .find(|(_, problem)| problem.id.to_string() == id)
        .map(build_violation)
}
