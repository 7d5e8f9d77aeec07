//! Selects the unsampled offset ranges of a topic to fetch.

use std::cmp::Reverse;

use crate::model::keys::SampleRange;
use crate::model::{LogPosition, Offset, Partition, TopicMetadata};

/// The maximum length of a range. A typical fetch returns fewer records.
pub const MAX_RECORDS_PER_RANGE: usize = 512;

/// The size limits of one sample.
#[derive(Clone, Copy)]
pub struct SampleLimits {
    /// The number of ranges, divided among partitions in proportion to their unsampled offsets, at
    /// least one each.
    pub total_ranges: usize,
    pub ranges_per_partition: usize,
    pub partitions: usize,
}

/// Plans ranges between `from` (indexed by partition) and the high watermarks, round-robin so that
/// an exhausted budget affects all partitions evenly. Each round has `prioritized` first, then the
/// partitions with the most offsets. The first round has the newest records.
pub fn plan_ranges(
    topic: &TopicMetadata,
    from: &[Option<Offset>],
    prioritized: &[Partition],
    limits: SampleLimits,
    random: &mut fastrand::Rng,
) -> Vec<SampleRange> {
    let partitions = (0..).map(Partition).zip(&topic.partitions).zip(from);
    let ranges = partitions.filter_map(|((partition, metadata), from)| {
        let (from, end) = (
            metadata.log_start.max(Some((*from)?))?,
            metadata.high_watermark.ok()?.offset,
        );
        (from < end).then_some((partition, metadata.leader?, from, end - from))
    });
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_by_key(|&(partition, .., length)| {
        (
            prioritized.binary_search(&partition).is_err(),
            Reverse(length),
        )
    });
    ranges.truncate(limits.partitions);
    let total: f64 = ranges.iter().map(|&(.., length)| length as f64).sum();

    let mut planned = Vec::new();
    let max_length = MAX_RECORDS_PER_RANGE as i64;
    for (partition, leader, from, length) in ranges {
        let quota = (limits.total_ranges as f64 * length as f64 / total) as i64;
        let slices = quota
            .min((length - 1) / (max_length / 8) + 1)
            .clamp(1, limits.ranges_per_partition as i64);
        let get_slice_start = |slice: i64| {
            from + (i128::from(length) * i128::from(slice) / i128::from(slices)) as i64
        };
        for slice in 0..slices {
            let (low, until) = (get_slice_start(slice), get_slice_start(slice + 1));
            // `offset` is randomized to avoid aliasing with a periodic producer.
            let offset = low + random.i64(0..=(until - low - max_length).max(0));
            let from = LogPosition {
                topic: topic.name.clone(),
                topic_id: topic.id,
                partition,
                leader,
                offset,
            };
            planned.push((slices - slice, SampleRange { from, until }));
        }
    }
    planned.sort_by_key(|(round, _)| *round);
    planned.into_iter().map(|(_, range)| range).collect()
}
