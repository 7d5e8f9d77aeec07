//! Fetches a sample of the latest records of many topics.

use super::fetcher::COMMAND_TIME_LIMIT;
use super::records::RecordDetail;
use super::{Admin, FetchOutcome, Fetcher, Lookup, PartitionLeader};
use crate::model::{FetchPurpose, LogPosition, Partition, Reason, RecordSummary, TopicMetadata};

const MAX_PARTITIONS_PER_TOPIC: usize = 6;
const MAX_RECORDS_PER_PARTITION: usize = 200;

/// Calls `on_record` with an index in `topics`, which must come from `admin`, a record of that topic,
/// and its payload unless that is very large.
/// Returns one reason for each topic whose fetches all failed.
pub fn fetch_recent_records(
    admin: &Admin,
    fetcher: &mut Fetcher,
    topics: &[&TopicMetadata],
    mut on_record: impl FnMut(usize, RecordSummary, Option<&[u8]>),
) -> Vec<Reason> {
    let mut leaders: Vec<PartitionLeader> = Vec::new();
    let mut high_watermarks = Vec::new();
    for (index, topic) in topics.iter().enumerate() {
        if topic.is_read_denied() {
            continue;
        }
        let partitions = (0..).map(Partition).zip(&topic.partitions);
        let non_empty = partitions.filter_map(|(partition, metadata)| {
            let high_watermark = metadata
                .high_watermark
                .ok()
                .filter(|high_watermark| high_watermark.offset.0 > 0)?;
            Some((partition, metadata.leader?, high_watermark.offset))
        });
        for (partition, leader, high_watermark) in non_empty.take(MAX_PARTITIONS_PER_TOPIC) {
            leaders.push((&topic.name, partition, leader));
            high_watermarks.push((index, high_watermark));
        }
    }
    let log_starts = admin.list_offsets(&leaders, Lookup::Start);
    let (mut positions, mut topic_indices) = (Vec::new(), Vec::new());
    for (((_, partition, leader), (index, high_watermark)), log_start) in
        leaders.into_iter().zip(high_watermarks).zip(log_starts)
    {
        if let Some(log_start) = log_start
            .ok()
            .flatten()
            .filter(|&log_start| log_start < high_watermark)
        {
            topic_indices.push(index);
            positions.push(LogPosition {
                topic: topics[index].name.clone(),
                topic_id: topics[index].id,
                partition,
                leader,
                offset: log_start.max(high_watermark + -(MAX_RECORDS_PER_PARTITION as i64)),
            });
        }
    }
    fetcher.start_phase(COMMAND_TIME_LIMIT);
    // Only `Probe` fetches may use the start-up budget.
    let outcomes = fetcher.fetch_committed_records(
        (FetchPurpose::Probe, RecordDetail::Payloads),
        &positions,
        MAX_RECORDS_PER_PARTITION,
        |index, record, payload| on_record(topic_indices[index], record, payload),
    );
    let results: Vec<_> = topic_indices.into_iter().zip(outcomes).collect();
    let get_failure = |(_, outcome): &(usize, FetchOutcome)| match *outcome {
        FetchOutcome::Failed(reason) => Some(reason),
        _ => None,
    };
    let by_topic = results.chunk_by(|(a, _), (b, _)| a == b);
    by_topic
        .filter_map(|results| results.iter().map(get_failure).min()?)
        .collect()
}
