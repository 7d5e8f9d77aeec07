//! The API representation of pipelines, and of a subscription's end-to-end freshness.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::query::{Page, Query, matches_filter};
use crate::analysis::group_rollup::GroupRollup;
use crate::analysis::pipeline::trace_path;
use crate::model::pipeline::{PipelineSet, StageSnapshot};
use crate::model::{Name, Snapshot, Status};

/// Stages that are connected by the topics that they write and read.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Pipeline {
    /// `topic/group` of the first stage, or of the first by name if there are several.
    pub id: String,
    /// True if a stage is late.
    pub late: bool,
    /// Each stage follows its upstream stages.
    pub stages: Vec<PipelineStage>,
}

/// One group on one input topic.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PipelineStage {
    #[schema(value_type = String)]
    pub group: Name,
    /// `None` for a declared group that consumes no topic.
    #[schema(value_type = Option<String>)]
    pub topic: Option<Name>,
    #[schema(value_type = Vec<String>)]
    pub output_topics: Vec<Name>,
    #[schema(value_type = String)]
    pub owner: Name,
    pub status: Status,
    pub late: bool,
    /// The freshness of this stage alone.
    pub lag_seconds: Option<f64>,
    /// The age counted from the first topic. `None` unless it is measured.
    pub end_to_end_seconds: Option<f64>,
    /// A lower bound, while `end_to_end_seconds` is `None`.
    pub end_to_end_at_least_seconds: Option<f64>,
    pub end_to_end_objective_seconds: Option<f64>,
    /// True if this stage is the reason why a stage exceeds its `endToEndFreshness`.
    pub blamed: bool,
}

/// The age of a subscription's data, counted from the first topic of its pipeline.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EndToEnd {
    /// `None` unless the age is measured.
    pub seconds: Option<f64>,
    /// A lower bound, while `seconds` is `None`.
    pub at_least_seconds: Option<f64>,
    pub objective_seconds: Option<f64>,
    /// The worst path, from the first stage to this one.
    pub path: Vec<PathStage>,
    /// The blamed stage, while this one is late. It may be this one.
    pub late_stage: Option<StageReference>,
    /// This stage or an upstream stage, while its freshness is unknown.
    pub unknown_stage: Option<StageReference>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PathStage {
    #[schema(value_type = String)]
    pub group: Name,
    #[schema(value_type = Option<String>)]
    pub topic: Option<Name>,
    /// The stage's part of the age. `None` if it is unknown.
    pub seconds: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StageReference {
    #[schema(value_type = String)]
    pub group: Name,
    #[schema(value_type = Option<String>)]
    pub topic: Option<Name>,
    #[schema(value_type = String)]
    pub owner: Name,
}

pub fn list_pipelines(snapshot: &Snapshot, query: &Query) -> Page<Pipeline> {
    let set = &*snapshot.pipelines;
    let matches_search = query.build_matcher();
    let matches_stage = |stage: &&StageSnapshot| {
        let (group, topic) = (
            &*stage.id.group,
            stage.id.topic.as_deref().unwrap_or_default(),
        );
        let (owner, status) = (&*stage.routing.owner, stage.status.as_str());
        let outputs = stage.output_topics.iter().map(|topic| &**topic);
        matches_filter(query.group.as_deref(), group)
            && matches_filter(query.topic.as_deref(), topic)
            && matches_filter(query.owner.as_deref(), owner)
            && matches_filter(query.status, stage.status)
            && matches_search(&Vec::from_iter(
                [group, topic, owner, status].into_iter().chain(outputs),
            ))
    };
    let is_late = |stages: &[&StageSnapshot]| stages.iter().any(|stage| stage.is_late());
    let mut matching: Vec<Vec<&StageSnapshot>> = (set.pipelines.iter())
        .map(|indexes| Vec::from_iter(indexes.iter().map(|&index| &set.stages[index])))
        .filter(|stages| {
            stages.iter().any(matches_stage) && matches_filter(query.late, is_late(stages))
        })
        .collect();
    // Ages are truncated to whole seconds, so that jitter does not reorder the list at each poll.
    matching.sort_by_cached_key(|stages| {
        Reverse((
            stages.iter().any(|stage| stage.exceeds_objective()),
            is_late(stages),
            stages.iter().any(|stage| stage.unknown_stage.is_some()),
            stages.iter().map(|stage| stage.age.seconds as u64).max(),
        ))
    });
    query.build_page(matching, |stages| {
        let first_stages = stages.iter().filter(|stage| !stage.has_upstream);
        let ids = first_stages.map(|stage| {
            let topic = stage.id.topic.as_deref().unwrap_or_default();
            format!("{topic}/{}", stage.id.group)
        });
        Pipeline {
            id: ids.min().unwrap_or_default(),
            late: is_late(&stages),
            stages: stages.iter().copied().map(build_stage).collect(),
        }
    })
}

fn build_stage(stage: &StageSnapshot) -> PipelineStage {
    PipelineStage {
        group: stage.id.group.clone(),
        topic: stage.id.topic.clone(),
        output_topics: stage.output_topics.clone(),
        owner: stage.routing.owner.clone(),
        status: stage.status,
        late: stage.is_late(),
        lag_seconds: stage.lag_seconds,
        end_to_end_seconds: stage.age.get_measured_seconds(),
        end_to_end_at_least_seconds: stage.age.get_lower_bound(),
        end_to_end_objective_seconds: stage.objective_seconds,
        blamed: stage.blame.is_some(),
    }
}

fn build_reference(stage: &StageSnapshot) -> StageReference {
    StageReference {
        group: stage.id.group.clone(),
        topic: stage.id.topic.clone(),
        owner: stage.routing.owner.clone(),
    }
}

/// Returns `None` if the subscription of `group` to `topic` is in no pipeline.
pub(super) fn build_end_to_end(
    set: &PipelineSet,
    group: &str,
    topic: Option<&str>,
) -> Option<EndToEnd> {
    let stage = set.find_stage(group, topic)?;
    let path = trace_path(set, stage).into_iter();
    let path = path.map(|(path_stage, seconds)| PathStage {
        group: path_stage.id.group.clone(),
        topic: path_stage.id.topic.clone(),
        seconds: (stage.age.is_measured || seconds > 0.0).then_some(seconds),
    });
    let unknown_stage = (stage.unknown_stage.as_ref()).and_then(|id| set.get_stage(id));
    Some(EndToEnd {
        seconds: stage.age.get_measured_seconds(),
        at_least_seconds: stage.age.get_lower_bound(),
        objective_seconds: stage.objective_seconds,
        path: path.collect(),
        late_stage: set.find_late_stage(stage).map(build_reference),
        unknown_stage: unknown_stage.map(build_reference),
    })
}

/// Returns the highest age among the subscriptions of `rollup` that have an upstream stage: as the
/// first value if all are measured, and otherwise as the second, a lower bound.
pub(super) fn summarize_end_to_end(
    set: &PipelineSet,
    rollup: &GroupRollup,
) -> (Option<f64>, Option<f64>) {
    let stages = (rollup.iter_subscriptions())
        .filter_map(|subscription| set.find_stage(&rollup.group.id, subscription.topic.as_deref()))
        .filter(|stage| stage.has_upstream);
    let seconds = stages
        .clone()
        .map(|stage| stage.age.seconds)
        .reduce(f64::max);
    match stages.clone().all(|stage| stage.age.is_measured) {
        true => (seconds, None),
        false => (None, seconds.filter(|&seconds| seconds > 0.0)),
    }
}
