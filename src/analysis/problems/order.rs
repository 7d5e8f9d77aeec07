//! The order of problems.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::problem::{Problem, ProblemId, ProblemKind};
use super::{cluster, groups, topics};
use crate::analysis::group_rollup::build_subscription_severity_key;
use crate::model::Snapshot;

/// Returns the problems of the cluster, then those of groups, then those of topics, and then
/// violations. A problem directly follows the one that explains it.
pub fn list_problems(snapshot: &Snapshot) -> Vec<Problem<'_>> {
    let mut problems = cluster::list_cluster_problems(snapshot);
    problems.extend(groups::list_group_problems(snapshot, &problems));
    for topic in &snapshot.topics {
        problems.extend(topics::list_topic_problems(snapshot, topic));
    }
    let existing = HashSet::from_iter(problems.iter().map(|problem| problem.id));
    for problem in &mut problems {
        problem.explained_by = problem.explained_by.filter(|id| existing.contains(id));
    }
    let explanations = HashSet::from_iter(problems.iter().filter_map(|item| item.explained_by));
    problems.sort_by_cached_key(|problem| {
        let kind = problem.condition.get_kind();
        let section = match kind {
            ProblemKind::Violation => kind,
            _ => kind.min(ProblemKind::TopicUnavailable),
        };
        let importance = (
            explanations.contains(&problem.id),
            problem.severity,
            problem.subscription.map(build_subscription_severity_key),
        );
        (section, Reverse(importance), kind)
    });
    order_depth_first(problems)
}

/// Moves each problem after its explanation, and otherwise keeps the order. Explanations are
/// acyclic.
fn order_depth_first(problems: Vec<Problem>) -> Vec<Problem> {
    let mut ordered = Vec::with_capacity(problems.len());
    let mut children = HashMap::<Option<ProblemId>, Vec<Problem>>::default();
    for problem in problems.into_iter().rev() {
        (children.entry(problem.explained_by).or_default()).push(problem);
    }
    let mut stack = children.remove(&None).unwrap_or_default();
    while let Some(problem) = stack.pop() {
        stack.extend(children.remove(&Some(problem.id)).unwrap_or_default());
        ordered.push(problem);
    }
    ordered
}

/// Keeps the problems that satisfy `predicate`, and those that explain them. `problems` is from
/// `list_problems`.
pub fn retain_with_explanations(problems: &mut Vec<Problem>, predicate: impl Fn(&Problem) -> bool) {
    let mut retained = HashSet::default();
    for problem in problems.iter().rev() {
        if retained.contains(&problem.id) || predicate(problem) {
            retained.insert(problem.id);
            retained.extend(problem.explained_by);
        }
    }
    problems.retain(|problem| retained.contains(&problem.id));
}
