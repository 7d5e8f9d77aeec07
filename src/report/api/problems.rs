//! The API representation of everything that is wrong now.

use serde::Serialize;
use utoipa::ToSchema;

use super::problem_text::describe_condition;
use super::query::{Page, Query, matches_filter};
use crate::analysis::problems::{self, ProblemKind};
use crate::model::{Name, Partition, Severity, Snapshot, Status};

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// The same across polls, restarts and replicas. A violation has the same id in `violations`.
    id: String,
    kind: ProblemKind,
    /// `info` for a condition whose alert the policy does not enable.
    severity: Severity,
    /// `None` for a problem of the whole cluster.
    #[schema(value_type = Option<String>)]
    owner: Option<Name>,
    #[schema(value_type = Option<String>)]
    group: Option<Name>,
    #[schema(value_type = Option<String>)]
    topic: Option<Name>,
    partition: Option<Partition>,
    /// The status of a late or unknown group.
    status: Option<Status>,
    /// By kind: the cause of lateness, skew or split keys, the reason for a missing measurement or
    /// a degraded audit, or the violated rule.
    cause: Option<String>,
    summary: String,
    remedy: String,
    /// The id of the earlier problem in the list that explains this one.
    explained_by: Option<String>,
}

fn get_status(problem: &problems::Problem) -> Option<Status> {
    match problem.condition.get_kind() {
        ProblemKind::UnknownGroup => Some(Status::Unknown),
        _ => Some(problem.subscription?.status),
    }
}

pub(super) fn build_problem(problem: &problems::Problem, snapshot: &Snapshot) -> Problem {
    let (summary, remedy) = describe_condition(problem.condition, snapshot);
    Problem {
        id: problem.id.to_string(),
        kind: problem.condition.get_kind(),
        severity: problem.severity,
        owner: problem.owner.cloned(),
        group: problem.group.cloned(),
        topic: problem.topic.cloned(),
        partition: problem.get_partition(),
        status: get_status(problem),
        cause: problem.condition.get_cause().map(String::from),
        summary,
        remedy: remedy.into(),
        explained_by: problem.explained_by.map(|id| id.to_string()),
    }
}

/// Returns the problems that match `query`, and the problems that explain them.
pub fn list_problems(snapshot: &Snapshot, query: &Query) -> Page<Problem> {
    let matches_search = query.build_matcher();
    let mut matching = problems::list_problems(snapshot);
    problems::retain_with_explanations(&mut matching, |problem| {
        let [owner, group, topic] =
            [problem.owner, problem.group, problem.topic].map(|name| name.map(|name| &**name));
        let status = get_status(problem);
        let texts = [
            Some(problem.condition.get_kind().as_str()),
            owner,
            group,
            topic,
            status.map(Status::as_str),
            problem.condition.get_cause(),
        ];
        matches_filter(query.owner.as_deref().map(Some), owner)
            && matches_filter(query.group.as_deref().map(Some), group)
            && matches_filter(query.topic.as_deref().map(Some), topic)
            && matches_filter(query.status.map(Some), status)
            && matches_filter(
                query.late,
                problem.condition.get_kind() == ProblemKind::LateGroup,
            )
            && matches_search(&texts.map(Option::unwrap_or_default))
    });
    query.build_page(matching, |problem| build_problem(&problem, snapshot))
}
