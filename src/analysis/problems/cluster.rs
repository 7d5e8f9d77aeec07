//! The problems of a whole cluster.

use super::problem::{Condition, Problem};
use crate::model::{Severity, Snapshot, UnavailablePartition};

pub(super) fn get_unavailable_partitions(snapshot: &Snapshot) -> &[UnavailablePartition] {
    (snapshot.unavailable_partitions.as_deref()).unwrap_or_default()
}

pub(super) fn list_cluster_problems(snapshot: &Snapshot) -> Vec<Problem<'_>> {
    let mut problems = Vec::new();
    let mut add_problem =
        |condition, severity| problems.push(Problem::for_cluster(condition, severity));
    if !snapshot.up {
        add_problem(Condition::ClusterUnreachable, Severity::Critical);
    } else if snapshot.brokers.iter().any(|broker| !broker.reachable) {
        add_problem(Condition::BrokersUnreachable, Severity::Critical);
    }
    if let partitions @ [_, ..] = get_unavailable_partitions(snapshot) {
        add_problem(
            Condition::PartitionsUnavailable(partitions),
            Severity::Critical,
        );
    }
    if let Some(error) = &snapshot.policy_error {
        add_problem(Condition::PolicyInvalid(error), Severity::Warning);
    }
    problems
}
