//! Assembles the snapshot.

use super::pipelines::diagnose_stages;
use super::state::Engine;
use crate::analysis::{diagnosis, policy_checks};
use crate::model::{Snapshot, Time, TopicSnapshot};

impl Engine {
    /// Returns the result of the latest evaluation, with policy violations and diagnoses.
    pub fn build_snapshot(&self, now: Time) -> Snapshot {
        let (timing, shard) = (self.options.timing, self.options.scope.shard);
        let groups = self
            .groups
            .iter()
            .filter_map(|(id, group)| group.build_snapshot(shard.is_owner_of(id)));
        let mut snapshot = Snapshot {
            at: now,
            groups: groups.collect(),
            findings: self.findings.list_recent_findings(),
            last_findings: self.findings.list_latest_findings(),
            ..self.header.clone()
        };

        self.remove_foreign_subscriptions(&mut snapshot);

        let existing = self
            .topics
            .all
            .iter()
            .filter(|topic| !self.is_foreign_topic(&topic.name))
            .map(|topic| {
                let mut topic_snapshot = topic.build_snapshot(timing);
                if !topic_snapshot.partitions.is_empty() {
                    topic_snapshot.traffic = self.skew.build_snapshot(&topic.name, &snapshot);
                }
                topic_snapshot.audit = self
                    .audits
                    .get(&topic.name)
                    .map(|report| report.build_snapshot(&snapshot));
                (topic_snapshot, topic.policy.clone())
            });
        let absent = self.list_absent_topics().map(|name| {
            let topic_policy = self.policy.resolve_topic_policy(&name);
            (
                TopicSnapshot {
                    name,
                    routing: topic_policy.routing.clone(),
                    ..TopicSnapshot::default()
                },
                topic_policy,
            )
        });
        let topics = existing
            .chain(absent)
            .map(|(mut topic_snapshot, topic_policy)| {
                topic_snapshot.silence_objective_seconds =
                    topic_policy.max_silence.map(|limit| limit.as_secs_f64());
                topic_snapshot
            });
        let mut topics: Vec<_> = topics.collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        snapshot.topics = topics;
        policy_checks::evaluate_policy(&mut snapshot, &self.policy);

        for group in 0..snapshot.groups.len() {
            for index in 0..snapshot.groups[group].subscriptions.len() {
                let subscription = &snapshot.groups[group].subscriptions[index];
                if subscription.late || subscription.assessment.is_some() {
                    let diagnosis = diagnosis::diagnose_subscription(
                        &snapshot.groups[group],
                        subscription,
                        subscription
                            .topic
                            .as_ref()
                            .and_then(|name| snapshot.find_topic(name)),
                        now,
                    );
                    snapshot.groups[group].subscriptions[index].diagnosis = diagnosis;
                }
            }
        }
        diagnose_stages(&mut snapshot);
        snapshot
    }
}
