//! Plans follow-up requests to Kafka, limited to those that can change a result.

use foldhash::HashSet;

use super::state::Engine;
use crate::analysis::audit::AuditTarget;
use crate::analysis::declared_consumers::DeclaredConsumers;
use crate::analysis::log::{RetainedRanges, TopicState};
use crate::model::{Name, Partition, Poll, Time};

impl Engine {
    /// Returns the topic index and partition of each log start offset to fetch for `poll`.
    ///
    /// A committed offset at or above the previous high watermark is skipped: it is almost
    /// certainly above the log start offset, and otherwise the next poll detects it.
    pub fn plan_log_start_lookups(&self, poll: &Poll) -> Vec<(usize, Partition)> {
        let find_topic_state = |index: usize| {
            self.topics
                .get(&poll.topics[index].name)
                .filter(|topic| topic.id == poll.topics[index].id)
        };
        let is_new_and_declared = |index: usize| {
            let resolve_policy = || self.policy.resolve_topic_policy(&poll.topics[index].name);
            find_topic_state(index).is_none() && resolve_policy().routing.declared
        };
        // Indexed like `poll.topics`, and then by partition.
        let mut is_needed = Vec::from_iter(poll.topics.iter().enumerate().map(|(index, topic)| {
            let needs_all = self.options.fetch_all_log_starts || is_new_and_declared(index);
            vec![needs_all; topic.partitions.len()]
        }));
        for commits in poll
            .groups
            .iter()
            .flat_map(|group| group.commits.as_deref().unwrap_or_default())
        {
            let Some(index) = poll.find_topic_index(&commits.topic) else {
                continue;
            };
            let logs = find_topic_state(index).map_or(&[][..], |topic| &topic.logs);
            let get_high_watermark = |partition: Partition| {
                let metadata = poll.topics[index].partitions.get(partition.as_index())?;
                Some(metadata.high_watermark.ok()?.offset)
            };
            for (partition, commit) in commits.list_positions(get_high_watermark) {
                if get_high_watermark(partition).is_some_and(|end| commit < end) {
                    let log = logs.get(partition.as_index());
                    let previous = log.and_then(|log| log.history.get_high_watermark());
                    is_needed[index][partition.as_index()] |=
                        previous.is_none_or(|previous| commit < previous);
                }
            }
        }
        for subscription in self.iter_lagging_subscriptions() {
            let states = subscription.partitions.iter();
            for state in states.filter(|state| state.commit.is_none()) {
                if let Some(topic) = &subscription.topic
                    && let Some(index) = poll.find_topic_index(topic)
                    && let Some(is_needed) = is_needed[index].get_mut(state.partition.as_index())
                {
                    *is_needed = true;
                }
            }
        }
        let lookups = is_needed.iter().enumerate().flat_map(|(index, flags)| {
            let partitions = (0..).map(Partition).zip(flags);
            partitions
                .filter_map(move |(partition, is_needed)| is_needed.then_some((index, partition)))
        });
        lookups.collect()
    }

    /// Returns the declared or backlogged topics whose retention is unfetched or at least one
    /// window old.
    pub fn plan_retention_lookups(&self, now: Time) -> Vec<Name> {
        let subscriptions = self.iter_lagging_subscriptions();
        let backlogged = subscriptions.filter(|subscription| {
            subscription
                .partitions
                .iter()
                .any(|state| state.backlog.is_some())
        });
        let backlogged: HashSet<_> = backlogged
            .filter_map(|subscription| subscription.topic.as_ref())
            .collect();
        let is_due = |topic: &&TopicState| {
            topic
                .retention_fetched_at
                .is_none_or(|fetched_at| now - fetched_at >= self.options.timing.window)
        };
        let needs_retention =
            |topic: &&TopicState| topic.policy.routing.declared || backlogged.contains(&topic.name);
        self.topics
            .all
            .iter()
            .filter(is_due)
            .filter(needs_retention)
            .map(|topic| topic.name.clone())
            .collect()
    }

    /// Returns the topics of `poll` that the audit consumes: those with an ordering or key check, and
    /// the retry topics of consumers that require order.
    pub fn plan_audit(&self, poll: &Poll) -> Vec<AuditTarget> {
        if !self.options.read_records.allows(true) {
            return Vec::new();
        }
        let subscriptions = self.groups.iter().flat_map(|(id, group)| {
            let declared = group
                .subscriptions
                .iter()
                .filter(|subscription| subscription.policy.routing.declared);
            declared.filter_map(move |subscription| Some((id, subscription.topic.as_ref()?)))
        });
        let topic_names = self.topics.all.iter().map(|topic| &topic.name);
        let consumers = DeclaredConsumers::new(&self.policy, topic_names, subscriptions);
        let mut producers_by_topic = consumers.list_retry_producers();
        let targets = self
            .topics
            .all
            .iter()
            .zip(&poll.topics)
            .filter_map(|(topic, metadata)| {
                let mut retry_producers =
                    producers_by_topic.remove(&topic.name).unwrap_or_default();
                // The shard of the source topic reports a diversion, whichever shard has the retry topic.
                retry_producers.retain(|producer| !self.is_foreign_topic(&producer.source_topic));
                let is_audited = topic.policy.is_audited() && !self.is_foreign_topic(&topic.name);
                (is_audited || !retry_producers.is_empty()).then(|| AuditTarget {
                    metadata: metadata.clone(),
                    policy: if is_audited {
                        topic.policy.clone()
                    } else {
                        Default::default()
                    },
                    retention: topic.retention,
                    retry_producers,
                })
            });
        targets.collect()
    }

    /// Evicts the history points and probe results that no group needs.
    pub(super) fn evict_unused_history(&mut self, now: Time) {
        let mut subscriptions = vec![Vec::new(); self.topics.all.len()];
        for subscription in self.groups.values().flat_map(|group| &group.subscriptions) {
            if let Some(index) = subscription
                .topic
                .as_ref()
                .and_then(|topic| self.topics.find_index(topic))
            {
                subscriptions[index].push(subscription);
            }
        }
        let mut retained_ranges = Vec::new();
        for (topic, subscriptions) in self.topics.all.iter_mut().zip(subscriptions) {
            retained_ranges.resize_with(topic.logs.len(), RetainedRanges::default);
            for subscription in subscriptions {
                for state in subscription
                    .partitions
                    .iter()
                    .filter(|state| state.partition.as_index() < topic.logs.len())
                {
                    let index = state.partition.as_index();
                    state.add_retained_ranges(
                        &topic.logs[index],
                        subscription.member_count != Some(0),
                        &mut retained_ranges[index],
                    );
                }
            }
            topic
                .logs
                .iter_mut()
                .zip(retained_ranges.drain(..))
                .for_each(|(log, retained_ranges)| log.evict_unused_entries(retained_ranges, now));
        }
    }
}
