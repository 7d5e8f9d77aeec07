//! The declared consumers of each topic, and the retry topics that they produce to.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Name, Snapshot};
use crate::policy::{ConsumerPolicy, Policy};

/// A group id and its policy on one topic.
pub type DeclaredConsumer = (Name, Arc<ConsumerPolicy>);

/// A group that requires the order of `source_topic` and sends failed records to a retry or
/// dead-letter topic.
#[derive(Clone)]
pub struct RetryProducer {
    pub source_topic: Name,
    pub group: Name,
    /// All retry and dead-letter topics of `group` on `source_topic`.
    pub retry_topics: Vec<Name>,
    /// True if other groups or source topics use the same retry topic.
    pub is_shared: bool,
    /// True if other groups of `source_topic` use the same retry topic.
    pub is_source_shared: bool,
}

/// For each topic, the consumers that its policy lists, followed by the groups of the top-level
/// `groups` section that consume it.
pub struct DeclaredConsumers(BTreeMap<Name, Vec<DeclaredConsumer>>);

impl DeclaredConsumers {
    /// `subscriptions` are `(group, topic)` pairs of declared groups. Pairs whose topic is not in
    /// `topics` are ignored.
    pub fn new<'a>(
        policy: &Policy,
        topics: impl Iterator<Item = &'a Name>,
        subscriptions: impl Iterator<Item = (&'a Name, &'a Name)>,
    ) -> Self {
        let listed_consumers = topics.map(|topic| {
            (
                topic.clone(),
                policy.resolve_topic_policy(topic).consumers.clone(),
            )
        });
        let mut by_topic: BTreeMap<_, _> = listed_consumers.collect();
        for (group, topic) in subscriptions {
            if let Some(consumers) = by_topic.get_mut(topic)
                && policy
                    .resolve_topic_policy(topic)
                    .find_consumer(group)
                    .is_none()
            {
                consumers.push((group.clone(), policy.resolve_consumer_policy(group, topic)));
            }
        }
        Self(by_topic)
    }

    pub fn from_snapshot(snapshot: &Snapshot, policy: &Policy) -> Self {
        let subscriptions = snapshot.groups.iter().flat_map(|group| {
            let declared = group
                .subscriptions
                .iter()
                .filter(|subscription| subscription.routing.declared);
            declared.filter_map(|subscription| Some((&group.id, subscription.topic.as_ref()?)))
        });
        Self::new(
            policy,
            snapshot.topics.iter().map(|topic| &topic.name),
            subscriptions,
        )
    }

    pub fn get_consumers(&self, topic: &str) -> &[DeclaredConsumer] {
        self.0.get(topic).map_or(&[], Vec::as_slice)
    }

    /// Returns every retry and dead-letter topic, with the consumers that produce to it and the
    /// source topic of each.
    pub fn list_retry_topics(&self) -> BTreeMap<&Name, Vec<(&Name, &DeclaredConsumer)>> {
        let mut retry_topics = BTreeMap::<_, Vec<_>>::new();
        for (source_topic, consumers) in &self.0 {
            for consumer @ (_, policy) in consumers {
                for retry_topic in &policy.retry_topics {
                    retry_topics
                        .entry(retry_topic)
                        .or_default()
                        .push((source_topic, consumer));
                }
            }
        }
        retry_topics
    }

    /// Returns, for each retry topic, the consumers that produce to it although they require order.
    pub fn list_retry_producers(&self) -> BTreeMap<&Name, Vec<RetryProducer>> {
        let retry_topics = self
            .list_retry_topics()
            .into_iter()
            .map(|(retry_topic, consumers)| {
                // A group that consumes its own retry topic has no further source of records.
                let origins = consumers
                    .iter()
                    .filter(|(source, (_, policy))| !policy.retry_topics.contains(source));
                let origin_count = origins.count();
                let mut group_counts = BTreeMap::<&Name, usize>::new();
                for (source_topic, _) in &consumers {
                    *group_counts.entry(source_topic).or_default() += 1;
                }
                let ordered = consumers
                    .iter()
                    .filter(|(_, (_, policy))| policy.ordering_required);
                let producers = ordered.map(|&(source_topic, (group, policy))| RetryProducer {
                    source_topic: source_topic.clone(),
                    group: group.clone(),
                    retry_topics: policy.retry_topics.clone(),
                    is_shared: origin_count > 1,
                    is_source_shared: group_counts[source_topic] > 1,
                });
                (retry_topic, producers.collect())
            });
        retry_topics.collect()
    }
}
