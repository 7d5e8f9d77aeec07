//! Selects the partitions on which an open transaction may block a group, and applies the results.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::state::Engine;
use crate::model::{Partition, Reason, Time, Transaction, TransactionQuery};

impl Engine {
    /// Returns a query for each partition on which a group has lag and its commit did not change,
    /// sorted by topic and partition.
    pub(super) fn plan_transaction_queries(&self, now: Time) -> Vec<TransactionQuery> {
        let mut queries = BTreeMap::new();
        let subscriptions = self.iter_subscriptions();
        for subscription in subscriptions.filter(|subscription| subscription.has_unchanged_commit) {
            let name = subscription.topic.as_deref();
            let Some(topic_index) = name.and_then(|name| self.topics.find_index(name)) else {
                continue;
            };
            let topic = &self.topics.all[topic_index];
            for state in &subscription.partitions {
                if let Some(commit) = state.get_unchanged_commit()
                    && let Some(log) = topic.logs.get(state.partition.as_index())
                    && let (Some(leader), Ok(high_watermark)) =
                        (log.leader, log.get_current_high_watermark())
                {
                    let query = queries
                        .entry((topic_index, state.partition))
                        .or_insert_with(|| TransactionQuery {
                            topic: topic.name.clone(),
                            partition: state.partition,
                            leader,
                            high_watermark,
                            describe_at: None,
                        });
                    // Only a transaction that was already open at the previous poll is described.
                    let next_offset = log
                        .probe_cache
                        .find_next_record(log.clamp_to_log_start(commit))
                        .offset;
                    if log.transaction.needs_description(
                        next_offset,
                        now,
                        self.options.timing.window,
                    ) {
                        query.describe_at = Some(next_offset);
                    }
                }
            }
        }
        queries.into_values().collect()
    }

    /// After an error, a partition keeps its previous transaction.
    pub(super) fn apply_transactions(
        &mut self,
        queries: &[TransactionQuery],
        results: Vec<Result<Option<Transaction>, Reason>>,
        now: Time,
    ) {
        let mut results =
            HashMap::from_iter(queries.iter().zip(results).filter_map(|(query, result)| {
                let key = (self.topics.find_index(&query.topic)?, query.partition);
                Some((key, (result, query.describe_at)))
            }));
        for (topic_index, topic) in self.topics.all.iter_mut().enumerate() {
            for (partition, log) in (0..).map(Partition).zip(&mut topic.logs) {
                match results.remove(&(topic_index, partition)) {
                    Some((Ok(transaction), describe_at)) => {
                        log.set_transaction(transaction, describe_at, now)
                    }
                    None if log.failure.is_none() => log.set_transaction(None, None, now),
                    _ => {}
                }
            }
        }
    }
}
