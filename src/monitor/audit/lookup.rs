//! Looks up the offsets at which audited partitions start or resume.

use std::collections::BTreeMap;
use std::iter;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use crate::analysis::audit::{LogOffsets, OffsetQuery, TopicLookup};
use crate::kafka::{Admin, ClientOptions, Lookup, PartitionLeader};
use crate::model::{EpochQuery, Offset, Reason};
use crate::monitor::worker::spawn_worker;
use crate::support::clock;

/// The daemon closes the connections for lookups after this duration without one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// The outcome of `look_up_offsets`, with its argument.
type LookupResponse = (Vec<TopicLookup>, anyhow::Result<()>);

pub type LookupChannels = (Sender<Vec<TopicLookup>>, Receiver<LookupResponse>);

/// Starts the thread that runs the daemon's lookups, so that an unresponsive broker does not block
/// the audit of other partitions. The thread ends when the sender is dropped.
pub fn spawn_lookup_worker(options: &ClientOptions) -> std::io::Result<LookupChannels> {
    let (request_sender, requests) = mpsc::channel::<Vec<TopicLookup>>();
    let (response_sender, responses) = mpsc::channel();
    let options = options.clone();
    spawn_worker("audit-lookup", move || {
        while let Ok(first) = requests.recv() {
            let admin = match Admin::connect(&options) {
                Ok(admin) => admin,
                Err(error) => {
                    _ = response_sender.send((first, Err(error)));
                    continue;
                }
            };
            for mut lookups in
                iter::once(first).chain(iter::from_fn(|| requests.recv_timeout(IDLE_TIMEOUT).ok()))
            {
                let result = look_up_offsets(&admin, &mut lookups);
                _ = response_sender.send((lookups, result));
            }
        }
    })?;
    Ok((request_sender, responses))
}

/// Sets the results in `lookups`. Fails only if no broker responds.
pub fn look_up_offsets(admin: &Admin, lookups: &mut [TopicLookup]) -> anyhow::Result<()> {
    let names: Vec<_> = lookups.iter().map(|lookup| lookup.name.clone()).collect();
    let described = admin.describe_topics(&names)?;
    let (mut leaders, mut queries, mut destinations) = (Vec::new(), Vec::new(), Vec::new());
    for ((lookup, name), metadata) in lookups.iter_mut().zip(&names).zip(&described) {
        let metadata = metadata.as_ref().map_err(|&reason| reason);
        for entry in &mut lookup.partitions {
            let state = metadata.and_then(|metadata| {
                let state = metadata.partitions.get(entry.partition.as_index());
                let state = state
                    .filter(|_| metadata.id == lookup.id)
                    .ok_or(Reason::NotFound)?;
                Ok((state.leader.ok_or(Reason::NoLeader)?, state.high_watermark?))
            });
            match state {
                Ok((leader, high_watermark)) => {
                    leaders.push((&**name, entry.partition, leader));
                    queries.push(entry.query);
                    destinations.push((&mut entry.result, high_watermark));
                }
                Err(reason) => entry.result = Err(reason),
            }
        }
    }
    let log_starts = admin.list_offsets(&leaders, Lookup::Start);
    let local_starts = list_selected_offsets(admin, &leaders, |index| {
        matches!(queries[index], OffsetQuery::LocalStartOrTime(_)).then_some(Lookup::LocalStart)
    });
    let matches = match_queries(admin, &leaders, &queries);
    let stable_offsets = list_selected_offsets(admin, &leaders, |index| {
        let is_by_time = matches!(
            queries[index],
            OffsetQuery::AtTime(_) | OffsetQuery::LocalStartOrTime(_)
        );
        (is_by_time && matches!(matches[index], Ok(Some(_)))).then_some(Lookup::LastStable)
    });
    for (index, (destination, high_watermark)) in destinations.into_iter().enumerate() {
        *destination = log_starts[index].and_then(|log_start| {
            let log_start = log_start.ok_or(Reason::NoLeader)?;
            let matched = match (matches[index], queries[index]) {
                (
                    Err(Reason::Unsupported),
                    OffsetQuery::Resume(..) | OffsetQuery::AfterBatch(_),
                ) => None,
                // The message format has no timestamps.
                (Err(Reason::Unsupported), _) => Some(log_start),
                // The batch was deleted meanwhile.
                (Err(Reason::OutOfRange), OffsetQuery::AfterBatch(_)) => Some(log_start),
                (result, _) => result?,
            };
            let local_start = local_starts[index].ok().flatten().unwrap_or(log_start);
            Ok(LogOffsets {
                log_start,
                local_start,
                last_stable: stable_offsets[index].ok().flatten(),
                high_watermark,
                matched,
            })
        });
    }
    let is_starting = |lookup: &&mut TopicLookup| {
        let mut queries = lookup.partitions.iter().map(|entry| entry.query);
        queries.any(|query| !matches!(query, OffsetQuery::Resume(..) | OffsetQuery::AfterBatch(_)))
    };
    let starting: Vec<_> = lookups.iter_mut().filter(is_starting).collect();
    let starting_names: Vec<_> = starting.iter().map(|lookup| lookup.name.clone()).collect();
    if let Some(&(_, _, broker)) = leaders.first().filter(|_| !starting.is_empty()) {
        let retentions = BTreeMap::from_iter(admin.fetch_retention(broker, &starting_names));
        for lookup in starting {
            lookup.retention = retentions.get(&lookup.name).and_then(|result| result.ok());
        }
    }
    Ok(())
}

/// Returns `LogOffsets::matched` for each of `queries`, whose partitions are `leaders`.
fn match_queries(
    admin: &Admin,
    leaders: &[PartitionLeader],
    queries: &[OffsetQuery],
) -> Vec<Result<Option<Offset>, Reason>> {
    let clock_offset = clock::measure_offset();
    let mut results = list_selected_offsets(admin, leaders, |index| match queries[index] {
        OffsetQuery::AtTime(time) | OffsetQuery::LocalStartOrTime(time) => {
            Some(Lookup::Timestamp(clock_offset.to_timestamp(time)))
        }
        _ => None,
    });
    let (mut epoch_indices, mut epoch_queries) = (Vec::new(), Vec::new());
    for (index, (&(topic, partition, leader), &query)) in leaders.iter().zip(queries).enumerate() {
        match query {
            OffsetQuery::Resume(_, Some(last)) if last.leader_epoch >= 0 => {
                epoch_indices.push(index);
                epoch_queries.push(EpochQuery {
                    topic: topic.into(),
                    partition,
                    leader,
                    epoch: last.leader_epoch,
                });
            }
            OffsetQuery::AfterBatch(offset) => {
                results[index] = admin.fetch_batch_end_offset(leaders[index], offset);
            }
            _ => {}
        }
    }
    for (index, result) in iter::zip(epoch_indices, admin.fetch_epoch_end_offsets(&epoch_queries)) {
        results[index] = result;
    }
    results
}

/// Returns a result for each of `leaders`: `Ok(None)` if `get_lookup` returns `None` for its index.
fn list_selected_offsets(
    admin: &Admin,
    leaders: &[PartitionLeader],
    get_lookup: impl Fn(usize) -> Option<Lookup>,
) -> Vec<Result<Option<Offset>, Reason>> {
    let selected = (0..leaders.len()).filter_map(|index| Some((index, get_lookup(index)?)));
    let (indices, lookups): (Vec<_>, Vec<_>) = selected.unzip();
    let partitions: Vec<_> = indices.iter().map(|&index| leaders[index]).collect();
    let offsets = admin.list_each_offset(&partitions, |index| lookups[index]);
    let mut results = vec![Ok(None); leaders.len()];
    for (index, result) in iter::zip(indices, offsets) {
        results[index] = result;
    }
    results
}
