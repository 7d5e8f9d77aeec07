//! Propagates ages from sources to sinks, and finds the stage to blame.
//!
//! A stage with freshness `f` at time `t` is waiting on a record that was written at `t - f`. Its
//! age is `f` plus the age of its writers at `t - f`. A sum of the current values would count a
//! shared stall once for each stage.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::discovery::Discovery;
use super::graph::Stage;
use super::history::compute_arrival;
use crate::analysis::{MAX_FAILED_POLLS, PollTiming};
use crate::model::diagnosis::Symptom;
use crate::model::pipeline::{AgeHistory, Blame, DataAge, PipelineSet, StageId, StageSnapshot};
use crate::model::{Name, Status, SubscriptionSnapshot, Time};

/// A stage becomes the bottleneck when its part of the age exceeds the upstream bottleneck's by this
/// factor, and remains it while its part is larger. Alternating blame would never notify anyone.
const STAGE_HYSTERESIS: f64 = 1.5;
/// The same factor between the writers of one topic.
const WRITER_HYSTERESIS: f64 = 1.1;

/// The state of a topic that one stage writes and another reads.
struct Input {
    history: AgeHistory,
    unknown_stage: Option<Arc<StageId>>,
}

struct Propagation<'a> {
    previous: &'a PipelineSet,
    now: Time,
    max_gap: Duration,
    inputs: HashMap<Name, Input>,
}

/// Returns the successor of `previous`. `now` and `poll_duration` are those of the latest poll.
pub fn evaluate_pipelines(
    discovery: &Discovery,
    previous: &PipelineSet,
    now: Time,
    poll_duration: Duration,
    timing: PollTiming,
) -> PipelineSet {
    let graph = discovery.build_graph();
    let mut propagation = Propagation {
        previous,
        now,
        max_gap: (timing.interval + poll_duration) * MAX_FAILED_POLLS.into(),
        inputs: HashMap::default(),
    };
    let mut snapshots: Vec<Option<StageSnapshot>> = vec![None; graph.stages.len()];
    for pipeline in &graph.pipelines {
        let (mut topics, mut max_age) = (Vec::new(), 0.0_f64);
        for &index in pipeline {
            let stage = &graph.stages[index];
            if let Some(topic) = &stage.id.topic
                && let Some(writers) = graph.writers.get(topic)
                && !propagation.inputs.contains_key(topic)
            {
                let writers = writers
                    .iter()
                    .filter_map(|&writer| snapshots[writer].as_ref());
                propagation.add_input(topic, &Vec::from_iter(writers));
                topics.push(topic);
            }
            let snapshot = propagation.evaluate_stage(stage);
            max_age = max_age.max(snapshot.age.seconds);
            snapshots[index] = Some(snapshot);
        }
        // The extra window covers a short rewind. An unknown stage may need any point.
        let retain_from = compute_arrival(now, max_age) - timing.window;
        let has_unknown_stage = (pipeline
            .iter()
            .filter_map(|&index| snapshots[index].as_ref()))
        .any(|stage| stage.unknown_stage.is_some());
        for topic in topics {
            if let Some(input) = propagation.inputs.get_mut(topic) {
                let retain_from = if has_unknown_stage {
                    Time(0)
                } else {
                    retain_from
                };
                input.history.compact_points(retain_from, now);
            }
        }
    }

    let mut set = PipelineSet {
        stages: snapshots.into_iter().flatten().collect(),
        pipelines: Vec::new(),
        histories: (propagation.inputs.into_iter())
            .map(|(topic, input)| (topic, input.history))
            .collect(),
    };
    let find_index = |id: &StageId| set.find_stage_index(&id.group, id.topic.as_deref());
    let pipelines = graph.pipelines.iter().map(|pipeline| {
        Vec::from_iter((pipeline.iter()).filter_map(|&index| find_index(&graph.stages[index].id)))
    });
    set.pipelines = pipelines.collect();
    assign_blame(&mut set);
    set
}

impl Propagation<'_> {
    /// Records the age of the worst of `writers`, which must not be empty.
    fn add_input(&mut self, topic: &Name, writers: &[&StageSnapshot]) {
        let upstream = Vec::from_iter(writers.iter().map(|writer| {
            let input = (writer.id.topic.as_ref()).and_then(|topic| self.inputs.get(topic));
            (&writer.id, input.map(|input| input.history.upstream_hash))
        }));
        let upstream_hash = FixedState::default().hash_one(upstream);
        let mut history = match self.previous.histories.get(topic) {
            Some(history) if history.upstream_hash == upstream_hash => history.clone(),
            _ => AgeHistory {
                upstream_hash,
                points: Vec::new(),
            },
        };
        let previous_writer = history.points.last().map(|point| &point.stage);
        let compute_weight = |age: &DataAge| match previous_writer == Some(&age.stage) {
            true => age.seconds * WRITER_HYSTERESIS,
            false => age.seconds,
        };
        let ages = || writers.iter().map(|writer| &writer.age);
        let worst = ages().max_by(|a, b| compute_weight(a).total_cmp(&compute_weight(b)));
        let age = DataAge {
            seconds: ages().map(|age| age.seconds).fold(0.0, f64::max),
            is_measured: ages().all(|age| age.is_measured),
            ..worst.expect("a written topic has a writer").clone()
        };
        history.record_age(age, self.max_gap);
        let unknown_stage = writers
            .iter()
            .find_map(|writer| writer.unknown_stage.clone());
        let input = Input {
            history,
            unknown_stage,
        };
        self.inputs.insert(topic.clone(), input);
    }

    /// Returns the previous age of `stage` if an earlier stage was blamed for it, and `stage` is
    /// still draining. The records that queued behind that stage's backlog have no upstream age.
    fn find_drained_incident(&self, stage: &Stage) -> Option<&DataAge> {
        let state = stage.snapshot?;
        let previous = self.previous.get_stage(&stage.id)?;
        let is_draining = !is_failing(state) && state.assessment?.symptom.is_recovering();
        let bottleneck = self.previous.get_stage(&previous.age.bottleneck)?;
        (is_draining && bottleneck.id != stage.id && bottleneck.blame.is_some())
            .then_some(&previous.age)
    }

    fn evaluate_stage(&self, stage: &Stage) -> StageSnapshot {
        let (stage_seconds, is_known) = stage.snapshot.map_or((0.0, false), measure_freshness);
        let input = (stage.id.topic.as_ref()).and_then(|topic| self.inputs.get(topic));
        let unknown_stage = (input.and_then(|input| input.unknown_stage.clone()))
            .or((!is_known).then(|| stage.id.clone()));
        let mut age = DataAge {
            at: self.now,
            seconds: stage_seconds,
            is_measured: unknown_stage.is_none(),
            stage: stage.id.clone(),
            stage_seconds,
            bottleneck: stage.id.clone(),
            bottleneck_seconds: stage_seconds,
        };
        if let Some(input) = input {
            let upstream = (input.history).find_age(compute_arrival(self.now, stage_seconds));
            age.seconds += upstream.seconds;
            age.is_measured &= upstream.is_measured;
            let was_bottleneck = (self.previous.get_stage(&stage.id))
                .is_some_and(|previous| previous.age.bottleneck == stage.id);
            let factor = if was_bottleneck {
                1.0
            } else {
                STAGE_HYSTERESIS
            };
            let is_bottleneck = stage_seconds >= factor * upstream.bottleneck_seconds
                || (stage_seconds > 0.0 && stage.snapshot.is_some_and(is_failing));
            let source = self.find_drained_incident(stage);
            if let Some(source) = source.or((!is_bottleneck).then_some(&upstream)) {
                age.bottleneck = source.bottleneck.clone();
                age.bottleneck_seconds = source.bottleneck_seconds.min(age.seconds);
            }
        }
        StageSnapshot {
            id: stage.id.clone(),
            output_topics: stage.output_topics.clone(),
            routing: stage.policy.routing.clone(),
            is_local: stage.is_local,
            status: stage.snapshot.map_or(Status::Unknown, |state| state.status),
            is_subscription_late: stage.snapshot.is_some_and(|state| state.late),
            lag_seconds: stage.snapshot.and_then(|state| state.max_lag_seconds),
            has_upstream: input.is_some(),
            age,
            unknown_stage,
            objective_seconds: (stage.policy.end_to_end_freshness).map(|limit| limit.as_secs_f64()),
            blame: None,
        }
    }
}

/// Returns a lower bound of the freshness of `subscription`, and whether it is the actual value.
fn measure_freshness(subscription: &SubscriptionSnapshot) -> (f64, bool) {
    let partitions = || subscription.partitions.iter();
    // An unfetched offset of unknown status may be a control record, which no consumer commits.
    let ages = partitions().filter_map(|partition| {
        (partition.age).filter(|age| age.verified || partition.status != Status::Unknown)
    });
    let is_known = subscription.unmeasured == 0
        && subscription.status != Status::Missing
        && subscription.get_freshness_seconds().is_some()
        && partitions().all(|partition| partition.age.is_some() || !partition.status.is_stuck());
    (ages.map(|age| age.seconds).fold(0.0, f64::max), is_known)
}

/// True if `subscription` is late for a reason other than load, which an upstream backlog causes.
pub fn is_failing(subscription: &SubscriptionSnapshot) -> bool {
    let has_fault = subscription.assessment.is_some_and(|assessment| {
        let symptom = assessment.symptom;
        !(assessment.is_provisional || symptom.is_recovering() || symptom == Symptom::Overloaded)
    });
    subscription.status.is_stuck() || (subscription.late && has_fault)
}

/// Blames the bottleneck of each stage that exceeds its objective.
fn assign_blame(set: &mut PipelineSet) {
    let find_bottleneck = |set: &PipelineSet, index: usize| {
        let id = &set.stages[index].age.bottleneck;
        set.find_stage_index(&id.group, id.topic.as_deref())
    };
    for index in 0..set.stages.len() {
        if set.stages[index].exceeds_objective()
            && let Some(bottleneck) = find_bottleneck(set, index)
        {
            let get_age = |index: usize| set.stages[index].age.seconds;
            let previous = (set.stages[bottleneck].blame.as_ref()).map(|blame| blame.delayed_stage);
            let older = previous.filter(|&previous| get_age(previous) >= get_age(index));
            set.stages[bottleneck].blame = Some(Blame {
                severity: set.stages[bottleneck].routing.severity,
                delayed_stage: older.unwrap_or(index),
            });
        }
    }
    // The blamed stage's alert replaces those of the late stages, so it takes their severity.
    for index in 0..set.stages.len() {
        let severity = set.stages[index].routing.severity;
        if set.stages[index].is_late()
            && let Some(bottleneck) = find_bottleneck(set, index)
            && let Some(blame) = &mut set.stages[bottleneck].blame
        {
            blame.severity = blame.severity.max(severity);
        }
    }
}
