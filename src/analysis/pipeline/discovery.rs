//! Lists the stages of all pipelines, from the policy and from Kafka Streams applications.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::graph::{Graph, Stage};
use super::streams::{index_topology, is_repartition_topic};
use crate::analysis::consumer::GroupState;
use crate::model::pipeline::StageId;
use crate::model::{MonitorScope, Name};
use crate::policy::Policy;

pub struct Discovery<'a> {
    pub groups: &'a BTreeMap<Name, Box<GroupState>>,
    pub policy: &'a Policy,
    pub scope: &'a MonitorScope,
}

/// Returns each topic that `group` consumes, including those that this instance does not monitor.
fn iter_inputs(group: &GroupState) -> impl Iterator<Item = &Name> {
    let subscriptions = group.subscriptions.iter();
    (subscriptions.filter_map(|subscription| subscription.topic.as_ref()))
        .chain(&group.other_topics)
}

impl<'a> Discovery<'a> {
    /// Returns the topics of other shards that the pipelines of this shard read. Each shard measures
    /// its pipelines in full, so that shards need not communicate or agree on a topology.
    pub fn list_foreign_topics(&self) -> Vec<Name> {
        if self.scope.shard.count == 1 {
            return Vec::new();
        }
        // An abandoned stage must stay monitored, because an unmonitored stage is not abandoned.
        let graph = Graph::new(self.list_stages(true));
        let stages = (graph.pipelines.iter().flatten()).map(|&index| &graph.stages[index]);
        let mut topics = Vec::from_iter(
            (stages.filter(|stage| !stage.is_local))
                .filter_map(|stage| stage.id.topic.clone())
                .filter(|topic| self.scope.topics.allows(topic)),
        );
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    pub(super) fn build_graph(&self) -> Graph<'a> {
        Graph::new(self.list_stages(false))
    }

    /// Returns the stages, sorted by id.
    fn list_stages(&self, include_abandoned: bool) -> Vec<Stage<'a>> {
        let mut stages = BTreeMap::new();
        for (id, group) in self.groups {
            self.add_writers(id, group, &mut stages);
        }
        // A declared stage that is absent or filtered out makes its downstream stages unknown.
        for id in self.policy.get_declared_stages() {
            let has_inputs = (self.groups.get(&id.group))
                .is_some_and(|group| iter_inputs(group).next().is_some());
            if id.topic.is_some() || !has_inputs {
                self.add_stage(&mut stages, id.clone());
            }
        }
        let outputs = stages.values().flat_map(|stage| &stage.output_topics);
        let written_topics = HashSet::from_iter(outputs.cloned());
        if !written_topics.is_empty() {
            for (id, group) in self.groups {
                for topic in iter_inputs(group).filter(|&topic| {
                    written_topics.contains(topic) && self.scope.topics.allows(topic)
                }) {
                    self.add_stage(&mut stages, build_stage_id(id, topic));
                }
            }
        }
        let is_abandoned = |stage: &Stage| stage.snapshot.is_some_and(|state| state.abandoned);
        let stages = stages.into_values();
        (stages.filter(|stage| include_abandoned || !is_abandoned(stage))).collect()
    }

    /// Adds the stages of `group` that have an output topic or an end-to-end objective.
    fn add_writers(&self, id: &Name, group: &GroupState, stages: &mut Stages<'a>) {
        let is_internal = |topic: &Name| is_repartition_topic(id, topic);
        let mut declared_outputs = HashSet::default();
        if self.policy.has_pipelines() {
            let monitored = group.subscriptions.iter().filter_map(|subscription| {
                Some((subscription.topic.as_ref()?, subscription.policy.clone()))
            });
            let others = (group.other_topics.iter())
                .map(|topic| (topic, self.policy.resolve_consumer_policy(id, topic)));
            for (topic, policy) in monitored.chain(others) {
                if policy.is_pipeline_stage() {
                    declared_outputs.extend(policy.output_topics.iter().cloned());
                    self.add_stage(stages, build_stage_id(id, topic));
                }
            }
        }
        // Without a topology, any external input may feed each repartition topic whose writer the
        // policy does not declare.
        let topology = group.topology.as_deref().map(index_topology);
        let repartition_topics = Vec::from_iter(
            iter_inputs(group)
                .filter(|topic| is_internal(topic) && !declared_outputs.contains(*topic))
                .cloned(),
        );
        for topic in iter_inputs(group) {
            let outputs = match &topology {
                Some(topology) => topology.get(topic).copied().unwrap_or_default(),
                None if repartition_topics.is_empty() || is_internal(topic) => &[],
                None => &repartition_topics[..],
            };
            if !outputs.is_empty() {
                let stage = self.add_stage(stages, build_stage_id(id, topic));
                stage.output_topics.extend_from_slice(outputs);
                stage.output_topics.sort_unstable();
                stage.output_topics.dedup();
            }
        }
    }

    fn add_stage<'b>(&self, stages: &'b mut Stages<'a>, id: StageId) -> &'b mut Stage<'a> {
        stages.entry(id).or_insert_with_key(|id| {
            let subscription = (self.groups.get(&id.group))
                .and_then(|group| group.find_subscription(id.topic.as_ref()));
            let policy = match (subscription, &id.topic) {
                (Some(subscription), _) => subscription.policy.clone(),
                (None, Some(topic)) => self.policy.resolve_consumer_policy(&id.group, topic),
                (None, None) => self.policy.resolve_group(&id.group),
            };
            let shard_key = match &id.topic {
                Some(topic) => self.policy.get_shard_key(topic),
                None => &id.group,
            };
            Stage {
                id: Arc::new(id.clone()),
                output_topics: policy.output_topics.clone(),
                policy,
                snapshot: subscription.and_then(|subscription| subscription.snapshot.as_ref()),
                is_local: self.scope.shard.is_owner_of(shard_key),
            }
        })
    }
}

type Stages<'a> = BTreeMap<StageId, Stage<'a>>;

fn build_stage_id(group: &Name, topic: &Name) -> StageId {
    StageId {
        group: group.clone(),
        topic: Some(topic.clone()),
    }
}
