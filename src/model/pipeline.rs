//! Pipelines: groups that are connected by the topics that they write and read. Durations are in
//! seconds.

use std::sync::Arc;

use foldhash::HashMap;

use super::{AlertRouting, Name, Severity, Status, Time};

/// One group on one input topic.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StageId {
    pub group: Name,
    /// `None` for a declared group that consumes no topic.
    pub topic: Option<Name>,
}

/// The age of the oldest source record that has not passed `stage` at time `at`.
#[derive(Debug, Clone, PartialEq)]
pub struct DataAge {
    pub at: Time,
    pub seconds: f64,
    /// False if `seconds` is only a lower bound.
    pub is_measured: bool,
    pub stage: Arc<StageId>,
    /// The part of `seconds` that is the freshness of `stage` itself.
    pub stage_seconds: f64,
    /// The stage on the worst path that is responsible for the age, and its part of `seconds`.
    pub bottleneck: Arc<StageId>,
    pub bottleneck_seconds: f64,
}

impl DataAge {
    pub fn get_measured_seconds(&self) -> Option<f64> {
        self.is_measured.then_some(self.seconds)
    }

    /// Returns `None` if the age is measured, or if nothing is known about it.
    pub fn get_lower_bound(&self) -> Option<f64> {
        (!self.is_measured && self.seconds > 0.0).then_some(self.seconds)
    }
}

/// The age of the data that was written to one topic, at each poll.
#[derive(Debug, Clone, Default)]
pub struct AgeHistory {
    /// A hash of the stages and edges upstream of the topic. `points` is valid only for those.
    pub upstream_hash: u64,
    /// Sorted by time. Each point is the age of the topic's worst writer.
    pub points: Vec<DataAge>,
}

#[derive(Debug, Clone, Default)]
pub struct PipelineSet {
    /// The stages of all pipelines, sorted by id.
    pub stages: Vec<StageSnapshot>,
    /// For each pipeline, indexes into `stages`, with each stage after its upstream stages.
    pub pipelines: Vec<Vec<usize>>,
    /// The history of each topic that one stage writes and another reads.
    pub histories: HashMap<Name, AgeHistory>,
}

impl PipelineSet {
    pub fn find_stage_index(&self, group: &str, topic: Option<&str>) -> Option<usize> {
        let compare = |stage: &StageSnapshot| {
            (&*stage.id.group, stage.id.topic.as_deref()).cmp(&(group, topic))
        };
        self.stages.binary_search_by(compare).ok()
    }

    pub fn find_stage(&self, group: &str, topic: Option<&str>) -> Option<&StageSnapshot> {
        Some(&self.stages[self.find_stage_index(group, topic)?])
    }

    pub fn get_stage(&self, id: &StageId) -> Option<&StageSnapshot> {
        self.find_stage(&id.group, id.topic.as_deref())
    }

    /// Returns the stage that is responsible for the lateness of `stage`, which may be `stage`.
    pub fn find_late_stage(&self, stage: &StageSnapshot) -> Option<&StageSnapshot> {
        let bottleneck = self.get_stage(&stage.age.bottleneck)?;
        (bottleneck.blame.is_some() && stage.is_late()).then_some(bottleneck)
    }
}

#[derive(Debug, Clone)]
pub struct StageSnapshot {
    pub id: Arc<StageId>,
    pub output_topics: Vec<Name>,
    pub routing: Arc<AlertRouting>,
    /// False if another shard reports the stage.
    pub is_local: bool,
    /// `status`, `is_subscription_late` and `lag_seconds` disregard the upstream stages.
    pub status: Status,
    pub is_subscription_late: bool,
    pub lag_seconds: Option<f64>,
    pub has_upstream: bool,
    pub age: DataAge,
    /// This stage or an upstream stage, if its freshness is unknown.
    pub unknown_stage: Option<Arc<StageId>>,
    /// The policy's `endToEndFreshness`.
    pub objective_seconds: Option<f64>,
    /// `Some` if this stage is the bottleneck of a stage that exceeds its objective.
    pub blame: Option<Blame>,
}

impl StageSnapshot {
    pub fn exceeds_objective(&self) -> bool {
        (self.objective_seconds).is_some_and(|objective| self.age.seconds > objective)
    }

    pub fn is_late(&self) -> bool {
        self.is_subscription_late || self.exceeds_objective()
    }
}

#[derive(Debug, Clone)]
pub struct Blame {
    /// The highest severity among the blamed stage and the stages that it makes late.
    pub severity: Severity,
    /// The index of the stage with the oldest data, among those that exceed their objective.
    pub delayed_stage: usize,
}
