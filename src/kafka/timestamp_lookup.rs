//! Looks up offsets by timestamp, for any number of timestamps on each partition.

use foldhash::HashMap;

use super::admin::Admin;
use super::admin::offsets::{Lookup, list_each_offset};
use super::admin::topics::refresh_brokers;
use crate::model::{LogPosition, Offset, Reason, Timestamp};

/// Returns the first offset with a timestamp at or after that of each of `queries`. A request
/// can name a partition only once, so the queries of one partition take a round trip each.
pub fn find_offsets_by_timestamp(
    admin: &Admin,
    queries: &[(&LogPosition, Timestamp)],
) -> Vec<Result<Option<Offset>, Reason>> {
    let mut results = vec![Err(Reason::Pending); queries.len()];
    let mut rounds = Vec::<Vec<usize>>::new();
    let mut query_counts = HashMap::<_, usize>::default();
    for (index, (position, _)) in queries.iter().enumerate() {
        let count = query_counts
            .entry((&position.topic, position.partition))
            .or_default();
        rounds.resize_with(rounds.len().max(*count + 1), Vec::new);
        rounds[*count].push(index);
        *count += 1;
    }
    admin.run(async |client| {
        if !queries.is_empty() && client.get_brokers().is_empty() {
            // If this fails, each lookup fails with `Unreachable`.
            _ = refresh_brokers(client).await;
        }
        for indices in &mut rounds {
            indices.sort_by_key(|&index| &queries[index].0.topic);
            let partitions = Vec::from_iter(indices.iter().map(|&index| {
                let (position, _) = queries[index];
                (&*position.topic, position.partition, position.leader)
            }));
            let get_lookup =
                |round_index: usize| Lookup::Timestamp(queries[indices[round_index]].1);
            let samples = list_each_offset(client, &partitions, &get_lookup).await;
            for (&index, sample) in indices.iter().zip(samples) {
                results[index] = sample.map(|sample| Some(sample?.offset));
            }
        }
    });
    results
}
