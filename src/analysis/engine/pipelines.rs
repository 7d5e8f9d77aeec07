//! Evaluates the pipelines, and hides the topics that only another shard reports.

use std::sync::Arc;
use std::time::Duration;

use super::state::Engine;
use crate::analysis::diagnosis::diagnose_stage;
use crate::analysis::pipeline::{Discovery, evaluate_pipelines};
use crate::analysis::topics::ChangedTopics;
use crate::model::pipeline::PipelineSet;
use crate::model::{Name, Snapshot};

impl Engine {
    fn build_discovery(&self) -> Discovery<'_> {
        Discovery {
            groups: &self.groups,
            policy: &self.policy,
            scope: &self.options.scope,
        }
    }

    /// Returns the topics of other shards to include in the next poll, sorted.
    pub(super) fn plan_foreign_topics(&self) -> Vec<Name> {
        let mut topics = self.build_discovery().list_foreign_topics();
        let retry_topics = self.policy.iter_group_retry_topics();
        topics.extend(retry_topics.filter(|topic| {
            self.options.scope.topics.allows(topic) && self.is_foreign_topic(topic)
        }));
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    /// Updates `header.pipelines` after the subscriptions on `changed` topics were evaluated.
    pub(super) fn update_pipelines(&mut self, changed: &ChangedTopics) {
        let previous = self.header.pipelines.clone();
        let mut topics = (previous.stages.iter()).map(|stage| stage.id.topic.as_deref());
        if !(matches!(changed, ChangedTopics::All) || topics.any(|topic| changed.contains(topic))) {
            return;
        }
        let mut current = self.compute_pipelines(&previous);
        if self.apply_blame(&previous, &current) {
            current = self.compute_pipelines(&previous);
        }
        self.header.pipelines = Arc::new(current);
    }

    fn compute_pipelines(&self, previous: &PipelineSet) -> PipelineSet {
        self.header
            .last_poll
            .map_or_else(PipelineSet::default, |now| {
                let poll_duration = Duration::from_secs_f64(self.header.poll_seconds);
                let timing = self.options.timing;
                evaluate_pipelines(
                    &self.build_discovery(),
                    previous,
                    now,
                    poll_duration,
                    timing,
                )
            })
    }

    /// Makes each blamed stage late while it has at least half of the age that it is blamed for, so
    /// that it is diagnosed even within its own objective. Returns true if a stage was re-evaluated.
    fn apply_blame(&mut self, previous: &PipelineSet, current: &PipelineSet) -> bool {
        let mut has_changed = false;
        for stage in previous.stages.iter().chain(&current.stages) {
            let blame = (current.get_stage(&stage.id)).and_then(|stage| stage.blame.as_ref());
            let max_age =
                blame.map(|blame| current.stages[blame.delayed_stage].age.bottleneck_seconds / 2.0);
            if let (Some(group), Some(topic)) =
                (self.groups.get_mut(&stage.id.group), &stage.id.topic)
                && group.set_pipeline_age_limit(topic, max_age)
            {
                let changed = ChangedTopics::Only([topic.clone()].into_iter().collect());
                group.evaluate_subscriptions(&self.topics, &changed, self.options.timing);
                has_changed = true;
            }
        }
        has_changed
    }

    /// True if `topic` is monitored only as part of a pipeline or as a retry topic, and another shard reports it.
    pub(super) fn is_foreign_topic(&self, topic: &str) -> bool {
        self.policy
            .is_on_other_shard(topic, self.options.scope.shard)
    }

    pub(super) fn evict_foreign_findings(&mut self) {
        let shard = self.options.scope.shard;
        if shard.count > 1 {
            self.findings
                .retain(|topic, _| !self.policy.is_on_other_shard(topic, shard));
        }
    }

    pub(super) fn remove_foreign_subscriptions(&self, snapshot: &mut Snapshot) {
        if self.options.scope.shard.count == 1 {
            return;
        }
        snapshot.groups.retain_mut(|group| {
            group.subscriptions.retain(|subscription| {
                !(subscription.topic.as_ref()).is_some_and(|topic| self.is_foreign_topic(topic))
            });
            group.is_home_shard || !group.subscriptions.is_empty()
        });
    }
}

/// Adds the state of its pipeline to each diagnosed subscription that is a stage.
pub(super) fn diagnose_stages(snapshot: &mut Snapshot) {
    let Snapshot {
        groups, pipelines, ..
    } = snapshot;
    for stage in &pipelines.stages {
        if let Ok(index) = groups.binary_search_by(|group| group.id.cmp(&stage.id.group))
            && let subscriptions = &mut groups[index].subscriptions
            && let Ok(index) =
                subscriptions.binary_search_by(|other| other.topic.cmp(&stage.id.topic))
        {
            diagnose_stage(pipelines, stage, &mut subscriptions[index]);
        }
    }
}
