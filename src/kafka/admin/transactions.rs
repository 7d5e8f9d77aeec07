//! Finds open transactions and their producers, without fetching records.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeTransactionsRequest, ListTransactionsRequest, ProducerId,
};

use super::by_partition::send_partition_requests;
use super::client::{Client, match_entries};
use super::error::check_error_code;
use super::offsets::{Lookup, list_offsets};
use super::request::to_protocol_string;
use crate::model::{BrokerId, Name, Operation, Reason, Time, Transaction, TransactionQuery};

/// Returns one result for each of `queries`, which are sorted by topic and distinct.
pub async fn fetch_transactions(
    client: &Client,
    queries: &[TransactionQuery],
) -> Vec<Result<Option<Transaction>, Reason>> {
    let partitions = queries
        .iter()
        .map(|query| (&*query.topic, query.partition, query.leader));
    let offsets = list_offsets(client, &Vec::from_iter(partitions), Lookup::LastStable).await;
    // The high watermark was read first, so new records cannot make it exceed the stable offset.
    let mut results = Vec::from_iter(queries.iter().zip(offsets).map(|(query, sample)| {
        let offset = sample?.ok_or(Reason::NoLeader)?.offset;
        Ok((offset < query.high_watermark).then(|| Transaction::new(offset)))
    }));
    let mut requested = Vec::from_iter(queries.iter().zip(&mut results).filter_map(
        |(query, result)| {
            let transaction = result.as_mut().ok()?.as_mut()?;
            (query.describe_at == Some(transaction.first_offset)).then_some((query, transaction))
        },
    ));
    set_producer_ids(client, &mut requested).await;
    let producer_ids = requested
        .iter()
        .filter_map(|(_, transaction)| transaction.producer_id);
    let transactional_ids = list_transactional_ids(client, &producer_ids.collect()).await;
    let states = describe_transactions(client, transactional_ids.values()).await;
    for (query, transaction) in requested {
        let Some((_, id)) = (transaction.producer_id).and_then(|id| transactional_ids.get(&id))
        else {
            continue;
        };
        transaction.transactional_id = Some(id.clone());
        transaction.started_at = (states.get(id))
            .and_then(|state| ignore_error(client, state.as_ref().map_err(|&reason| reason)))
            .and_then(|state| get_start_time(state, query));
    }
    results
}

/// Returns `None` for a hanging transaction, where `state` describes a later transaction.
fn get_start_time(state: &TransactionState, query: &TransactionQuery) -> Option<Time> {
    let includes_partition = state.topics.iter().any(|topic| {
        topic.topic.as_str() == &*query.topic
            && topic.partitions.contains(&(query.partition.0 as i32))
    });
    (includes_partition && state.transaction_start_time_ms >= 0)
        .then_some(Time(state.transaction_start_time_ms))
}

/// Counts the error, unless it is due to an optional ACL or API.
fn ignore_error<T>(client: &Client, result: Result<T, Reason>) -> Option<T> {
    if let Err(reason) = result
        && !matches!(reason, Reason::Denied | Reason::Unsupported)
    {
        client.get_metrics().count_error(Operation::Other, reason);
    }
    result.ok()
}

/// Sets the producer ids of open transactions. Requires the Read ACL on each topic.
async fn set_producer_ids(
    client: &Client,
    requested: &mut [(&TransactionQuery, &mut Transaction)],
) {
    let queries = Vec::from_iter(requested.iter().map(|(query, _)| *query));
    let get_partition_index = |&index: &usize| queries[index].partition.0 as i32;
    send_partition_requests(
        client,
        queries.iter().map(|query| query.leader).zip(0..),
        |index| (&*queries[index].topic, queries[index].partition),
        |topics, _| {
            let topics = topics.into_iter().map(|(name, indices)| {
                TopicRequest::default()
                    .with_name(name)
                    .with_partition_indexes(indices.iter().map(get_partition_index).collect())
            });
            DescribeProducersRequest::default().with_topics(topics.collect())
        },
        |index, entry| {
            let producers = entry.map(|(entry, _)| &entry.active_producers);
            let transaction = &mut *requested[index].1;
            transaction.producer_id = (ignore_error(client, producers).into_iter().flatten())
                .find(|producer| producer.current_txn_start_offset == transaction.first_offset.0)
                .map(|producer| producer.producer_id.0);
        },
    )
    .await;
}

/// Maps `producer_ids` to their coordinators and transactional ids. Brokers omit the transactional
/// ids on which Describe is denied.
async fn list_transactional_ids(
    client: &Client,
    producer_ids: &BTreeSet<i64>,
) -> BTreeMap<i64, (BrokerId, Name)> {
    let brokers = client.get_brokers();
    let routes = (brokers.iter())
        .flat_map(|broker| producer_ids.iter().map(|&id| (broker.id, (broker.id, id))));
    let mut transactional_ids = BTreeMap::new();
    client
        .send_to_brokers(
            routes,
            |batch: &[(BrokerId, i64)], _| {
                let filters = batch.iter().map(|&(_, id)| ProducerId(id));
                ListTransactionsRequest::default().with_producer_id_filters(filters.collect())
            },
            |batch, reply| {
                let states = reply.and_then(|reply| {
                    check_error_code(reply.body.error_code).map(|()| reply.body.transaction_states)
                });
                for state in ignore_error(client, states).into_iter().flatten() {
                    let id = state.transactional_id.as_str().into();
                    transactional_ids.insert(state.producer_id.0, (batch[0].0, id));
                }
            },
        )
        .await;
    transactional_ids
}

/// Returns the state of each transactional id, from the broker that it is paired with.
pub async fn describe_transactions(
    client: &Client,
    transactional_ids: impl IntoIterator<Item = &(BrokerId, Name)>,
) -> BTreeMap<Name, Result<TransactionState, Reason>> {
    let mut states = BTreeMap::new();
    client
        .send_to_brokers(
            transactional_ids.into_iter().cloned(),
            |batch: &[Name], _| {
                let ids = batch.iter().map(|id| to_protocol_string(id));
                DescribeTransactionsRequest::default().with_transactional_ids(ids.collect())
            },
            |batch, reply| {
                let entries = reply.as_ref().map_err(|&reason| reason).map(|reply| {
                    (reply.body.transaction_states.iter())
                        .map(|state| (state.transactional_id.as_str(), state))
                });
                for (id, state) in match_entries(batch, |id| &**id, entries) {
                    let state = state.and_then(|state| {
                        check_error_code(state.error_code).map(|()| state.clone())
                    });
                    states.insert(id.clone(), state);
                }
            },
        )
        .await;
    states
}
