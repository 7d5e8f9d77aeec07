//! Late and unknown groups, and the conditions outside them that explain them.

use std::collections::BTreeMap;

use super::problem::{Condition, Problem, ProblemId, ProblemKind, compute_problem_id};
use crate::model::diagnosis::LateCause;
use crate::model::{GroupSnapshot, Name, Reason, Severity, Snapshot, Status, SubscriptionSnapshot};

/// Returns a problem for each late or unknown subscription, and the explanations that are not among
/// `cluster_problems`.
pub(super) fn list_group_problems<'a>(
    snapshot: &'a Snapshot,
    cluster_problems: &[Problem],
) -> Vec<Problem<'a>> {
    let mut explanations = Explanations {
        snapshot,
        cluster_problems: Vec::from_iter(
            (cluster_problems.iter()).map(|problem| (problem.condition.get_kind(), problem.id)),
        ),
        unmeasured: BTreeMap::new(),
        transactions: BTreeMap::new(),
    };
    let mut problems = Vec::new();
    for group in &snapshot.groups {
        if group.subscriptions.is_empty() && group.error.is_some() {
            let condition = Condition::UnknownGroup(group.error);
            let mut problem = Problem::new(condition, &group.routing, None, Some(&group.id));
            problem.explained_by = explanations.explain_unknown(group, group.error, &problem);
            problems.push(problem);
        }
        let subscriptions = group.subscriptions.iter();
        problems.extend(
            subscriptions
                .filter_map(|subscription| explanations.build_problem(group, subscription)),
        );
    }
    problems.extend(explanations.unmeasured.into_values().map(|(_, item)| item));
    problems.extend(explanations.transactions.into_values());
    problems
}

struct Explanations<'a> {
    snapshot: &'a Snapshot,
    cluster_problems: Vec<(ProblemKind, ProblemId)>,
    /// Each problem with the group that it last counted.
    unmeasured: BTreeMap<Reason, (Option<&'a Name>, Problem<'a>)>,
    /// By topic.
    transactions: BTreeMap<&'a Name, Problem<'a>>,
}

impl<'a> Explanations<'a> {
    fn build_problem(
        &mut self,
        group: &'a GroupSnapshot,
        subscription: &'a SubscriptionSnapshot,
    ) -> Option<Problem<'a>> {
        let is_unknown = subscription.status == Status::Unknown;
        if subscription.abandoned || !(subscription.late || is_unknown) {
            return None;
        }
        let reason = (group.error).or_else(|| {
            let partitions = subscription.partitions.iter();
            let mut unknown = partitions.filter(|state| state.status == Status::Unknown);
            unknown.find_map(|state| state.reason)
        });
        let condition = match subscription.late {
            true => Condition::LateGroup(subscription),
            false => Condition::UnknownGroup(reason),
        };
        let topic = subscription.topic.as_ref();
        let mut problem = Problem::new(condition, &subscription.routing, topic, Some(&group.id));
        problem.subscription = Some(subscription);
        let pipelines = &self.snapshot.pipelines;
        let stage = pipelines.find_stage(&group.id, subscription.topic.as_deref());
        if let Some(blame) = stage.and_then(|stage| stage.blame.as_ref()) {
            problem.severity = blame.severity;
        }
        problem.explained_by = match subscription.get_late_cause() {
            Some(LateCause::PartitionUnavailable) => {
                self.find_cluster_problem(ProblemKind::PartitionsUnavailable)
            }
            Some(LateCause::OpenTransaction) => {
                self.explain_transaction(subscription, problem.severity)
            }
            Some(LateCause::Upstream) => stage.map(|stage| {
                let id = &stage.age.bottleneck;
                compute_problem_id(condition, id.topic.as_ref(), Some(&id.group))
            }),
            None | Some(LateCause::Unknown) if is_unknown => {
                self.explain_unknown(group, reason, &problem)
            }
            _ => None,
        };
        Some(problem)
    }

    fn find_cluster_problem(&self, kind: ProblemKind) -> Option<ProblemId> {
        let mut problems = self.cluster_problems.iter();
        problems.find_map(|&(other, id)| (other == kind).then_some(id))
    }

    /// The problem belongs to the topic's owner, and is as severe as any group that it blocks.
    fn explain_transaction(
        &mut self,
        subscription: &'a SubscriptionSnapshot,
        severity: Severity,
    ) -> Option<ProblemId> {
        let topic = self.snapshot.find_topic(subscription.topic.as_ref()?)?;
        let condition = Condition::OpenTransaction(subscription.diagnosis.as_ref()?);
        let problem = (self.transactions.entry(&topic.name))
            .or_insert_with(|| Problem::new(condition, &topic.routing, Some(&topic.name), None));
        problem.severity = problem.severity.max(severity);
        Some(problem.id)
    }

    fn explain_unknown(
        &mut self,
        group: &'a GroupSnapshot,
        reason: Option<Reason>,
        explained: &Problem,
    ) -> Option<ProblemId> {
        if !self.snapshot.up {
            return self.find_cluster_problem(ProblemKind::ClusterUnreachable);
        }
        let reason = reason?;
        let outage = match reason {
            // These are states of the group, or end with the next fetch.
            Reason::Pending | Reason::Uncommitted | Reason::InvalidCommit => return None,
            Reason::NoLeader => self.find_cluster_problem(ProblemKind::PartitionsUnavailable),
            Reason::Timeout | Reason::Unreachable | Reason::NoCoordinator => self
                .find_cluster_problem(ProblemKind::BrokersUnreachable)
                .or_else(|| self.find_cluster_problem(ProblemKind::PartitionsUnavailable)),
            _ => None,
        };
        outage.or_else(|| Some(self.count_unmeasured_group(group, reason, explained.severity)))
    }

    fn count_unmeasured_group(
        &mut self,
        group: &'a GroupSnapshot,
        reason: Reason,
        severity: Severity,
    ) -> ProblemId {
        let (last_group, problem) = self.unmeasured.entry(reason).or_insert_with(|| {
            let condition = Condition::UnmeasuredGroups {
                reason,
                group_count: 0,
            };
            (None, Problem::for_cluster(condition, severity))
        });
        if let Condition::UnmeasuredGroups { group_count, .. } = &mut problem.condition {
            *group_count += usize::from(last_group.replace(&group.id) != Some(&group.id));
        }
        problem.severity = problem.severity.max(severity);
        problem.id
    }
}
