//! One poll of the cluster: topics, groups, commits, and finally high watermarks.

use std::sync::Arc;

use super::admin::epochs::fetch_epoch_end_offsets;
use super::admin::offsets::{Lookup, fetch_high_watermarks, list_offsets};
use super::admin::topics::{describe_topics, fetch_retention, list_topics};
use super::admin::transactions::fetch_transactions;
use super::admin::{Admin, Client};
use super::availability::{MinIsrCache, find_offsets_partition_outage};
use super::consumed_topics::ConsumedTopics;
use super::group_tracker::GroupTracker;
use crate::kafka::ClientOptions;
use crate::model::{
    EpochQuery, GroupOffsets, MonitorScope, Name, OFFSETS_TOPIC, Offset, Operation, Partition,
    Poll, Reason, Retention, TopicMetadata, Transaction, TransactionQuery,
};
use crate::policy::Policy;
use crate::support::clock;

pub struct Poller {
    admin: Admin,
    topics: TopicTracker,
    groups: GroupTracker,
    min_isr_cache: MinIsrCache,
    consumed_topics: Option<ConsumedTopics>,
}

struct TopicTracker {
    scope: MonitorScope,
    /// The topics of other shards to monitor, sorted.
    foreign_topics: Vec<Name>,
    /// The monitored topics of the last poll, sorted.
    names: Vec<Name>,
}

struct FetchedTopics {
    /// The monitored topics, sorted by name.
    topics: Vec<TopicMetadata>,
    /// The declared topics on which Describe is denied.
    denied: Vec<Name>,
    offsets_topic: Option<TopicMetadata>,
}

impl Poller {
    pub fn connect(options: &ClientOptions, scope: MonitorScope) -> anyhow::Result<Self> {
        Ok(Self {
            admin: Admin::connect(options)?,
            groups: GroupTracker::new(scope.groups.clone()),
            min_isr_cache: MinIsrCache::default(),
            consumed_topics: None,
            topics: TopicTracker {
                scope,
                foreign_topics: Vec::new(),
                names: Vec::new(),
            },
        })
    }

    /// Adds `topics`, which are sorted and belong to other shards, to the next polls.
    pub fn set_foreign_topics(&mut self, topics: Vec<Name>) {
        self.topics.foreign_topics = topics;
    }

    /// Limits the next polls to the topics that a monitored group consumes, or is declared to.
    pub fn skip_unconsumed_topics(&mut self) {
        self.consumed_topics = Some(ConsumedTopics::default());
    }

    /// Fails, with a message for the log, only if no broker replies.
    pub fn poll_cluster(&mut self, policy: &Arc<Policy>) -> Result<Poll, String> {
        let started = clock::now();
        self.admin.run(async |client| {
            let FetchedTopics {
                mut topics,
                denied,
                mut offsets_topic,
            } = self
                .topics
                .fetch_topics(client, policy)
                .await
                .map_err(|reason| {
                    count_errors(client, Operation::Metadata, [reason]);
                    client.describe_failure(reason)
                })?;
            let mut brokers = client.get_brokers();
            let listing = self.groups.list_groups(client, &mut brokers).await;
            listing.map_err(|reason| client.describe_failure(reason))?;
            self.min_isr_cache
                .update_topics(client, topics.iter_mut().chain(&mut offsets_topic))
                .await;
            let mut groups = self.groups.fetch_groups(client, &topics, policy).await;
            set_offsets_partition_outages(&mut groups, offsets_topic.as_ref());
            if let Some(consumed_topics) = &mut self.consumed_topics {
                consumed_topics.retain_topics(&mut topics, &groups, policy);
            }
            fetch_high_watermarks(client, &mut topics).await;
            let partitions = topics.iter().flat_map(|topic| &topic.partitions);
            count_errors(
                client,
                Operation::Offsets,
                partitions.filter_map(|partition| partition.high_watermark.err()),
            );
            Ok(Poll {
                started,
                ended: clock::now(),
                brokers,
                topics,
                denied,
                groups,
                offsets_topic,
            })
        })
    }

    /// Returns one result for each of `queries`.
    pub fn fetch_epoch_end_offsets(
        &self,
        queries: &[EpochQuery],
    ) -> Vec<Result<Option<Offset>, Reason>> {
        self.admin.resume(async |client| {
            let results = fetch_epoch_end_offsets(client, queries).await;
            count_errors(
                client,
                Operation::Offsets,
                results.iter().filter_map(|result| result.err()),
            );
            results
        })
    }

    /// Adds log start offsets to `poll`, for partitions given by the index of their topic.
    pub fn fetch_log_starts(&self, poll: &mut Poll, requested: &[(usize, Partition)]) {
        let (positions, partitions): (Vec<_>, Vec<_>) = (requested.iter())
            .filter_map(|&(topic_index, partition)| {
                let topic = &poll.topics[topic_index];
                let metadata = topic.partitions[partition.as_index()];
                let leader = metadata
                    .leader
                    .filter(|_| metadata.high_watermark.is_ok())?;
                Some(((topic_index, partition), (&*topic.name, partition, leader)))
            })
            .unzip();
        let results = self.admin.resume(async |client| {
            let results = list_offsets(client, &partitions, Lookup::Start).await;
            count_errors(
                client,
                Operation::Offsets,
                results.iter().filter_map(|result| result.err()),
            );
            results
        });
        for ((topic_index, partition), result) in positions.into_iter().zip(results) {
            poll.topics[topic_index].partitions[partition.as_index()].log_start =
                result.ok().flatten().map(|sample| sample.offset);
        }
    }

    /// Fetches the commits of `groups` again, after the poll's offsets.
    pub fn refetch_commits(&mut self, poll: &Poll, groups: &[Name]) -> Vec<GroupOffsets> {
        let mut results = (self.admin).resume(async |client| {
            self.groups
                .fetch_commits(client, &poll.topics, groups)
                .await
        });
        set_offsets_partition_outages(&mut results, poll.offsets_topic.as_ref());
        results
    }

    /// Returns one result for each of `queries`.
    pub fn fetch_transactions(
        &self,
        queries: &[TransactionQuery],
    ) -> Vec<Result<Option<Transaction>, Reason>> {
        self.admin.resume(async |client| {
            let results = fetch_transactions(client, queries).await;
            let errors = results.iter().filter_map(|result| result.as_ref().err());
            count_errors(client, Operation::Offsets, errors.copied());
            results
        })
    }

    pub fn fetch_retention(&self, topics: &[Name]) -> Vec<(Name, Result<Retention, Reason>)> {
        self.admin.resume(async |client| {
            let Ok(broker) = client.select_broker() else {
                return Vec::new();
            };
            let results = fetch_retention(client, broker, topics).await;
            count_errors(
                client,
                Operation::Configs,
                results.iter().filter_map(|(_, result)| result.err()),
            );
            results
        })
    }
}

impl TopicTracker {
    async fn fetch_topics(
        &mut self,
        client: &Client,
        policy: &Policy,
    ) -> Result<FetchedTopics, Reason> {
        let is_monitored = |name: &str| {
            policy.is_topic_in_scope(name, &self.scope)
                || self
                    .foreign_topics
                    .binary_search_by(|topic| (**topic).cmp(name))
                    .is_ok()
        };
        let mut topics =
            list_topics(client, |name| name == OFFSETS_TOPIC || is_monitored(name)).await?;
        let offsets_topic = topics
            .iter()
            .find(|topic| &*topic.name == OFFSETS_TOPIC)
            .cloned();
        if !is_monitored(OFFSETS_TOPIC) {
            topics.retain(|topic| &*topic.name != OFFSETS_TOPIC);
        }
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        topics.dedup_by(|a, b| a.name == b.name);

        // A listing omits denied topics, so a topic counts as deleted only when requested by name.
        let declared_names = policy.list_named_topics();
        let mut unlisted_names: Vec<Name> = (self.names.iter().chain(declared_names.iter()))
            .filter(|&name| {
                topics
                    .binary_search_by(|topic| topic.name.cmp(name))
                    .is_err()
                    && is_monitored(name)
            })
            .cloned()
            .collect();
        unlisted_names.sort_unstable();
        unlisted_names.dedup();
        let mut denied_names = Vec::new();
        if !unlisted_names.is_empty() {
            let results = describe_topics(client, &unlisted_names).await?;
            for (name, result) in unlisted_names.into_iter().zip(results) {
                match result {
                    Ok(topic) => topics.push(topic),
                    Err(Reason::Denied) if declared_names.contains(&name) => {
                        denied_names.push(name)
                    }
                    Err(Reason::NotFound | Reason::Denied) => {}
                    // Omitting a known topic from the poll would report it as deleted.
                    Err(reason) if self.names.binary_search(&name).is_ok() => return Err(reason),
                    Err(_) => {}
                }
            }
            topics.sort_by(|a, b| a.name.cmp(&b.name));
        }
        self.names = topics.iter().map(|topic| topic.name.clone()).collect();
        Ok(FetchedTopics {
            topics,
            denied: denied_names,
            offsets_topic,
        })
    }
}

fn set_offsets_partition_outages(
    groups: &mut [GroupOffsets],
    offsets_topic: Option<&TopicMetadata>,
) {
    for group in groups {
        group.offsets_partition_outage =
            offsets_topic.and_then(|topic| find_offsets_partition_outage(topic, &group.id));
    }
}

fn count_errors(client: &Client, operation: Operation, reasons: impl IntoIterator<Item = Reason>) {
    for reason in reasons {
        client.get_metrics().count_error(operation, reason);
    }
}
