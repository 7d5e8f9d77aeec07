//! Builds a `KeySample` from the offset ranges of a `SampleRequest`.
//!
//! A fetch ends at a batch boundary, so ranges with a random start oversample the ends of batches.
//! That biases the sample if a producer sorts or groups its records. If the first fetches differ in
//! length, every range is therefore extended to the same length.

use std::collections::BTreeMap;

use super::collector::KeyCollector;
use super::ranges::MAX_RECORDS_PER_RANGE;
use super::windowed_keys::BaseKeyCollector;
use crate::model::keys::{KeySample, SampleRange, SampleRequest};
use crate::model::{LogPosition, Name, Offset, Partition, Reason, RecordSummary, TopicId};
use crate::support::key_hasher::KeyHasher;

/// The fetch limit per range. Two fetches suffice unless batch sizes vary greatly.
const MAX_FETCHES_PER_RANGE: usize = 4;

/// The offsets of a partition that a one-off analysis needs to show that its records are large.
const MIN_ANALYZED_OFFSETS: i64 = 32;

/// Ranges within 1/8 of the longest count as equal, which biases a ratio by under two percentage
/// points.
const SHORTFALL_DIVISOR: i64 = 8;

struct RangeState {
    start: Offset,
    /// The offsets not yet fetched.
    remaining: SampleRange,
    /// Whether the latest fetch returned a record.
    made_progress: bool,
    keys: Option<KeyCollector>,
}

impl RangeState {
    fn get_length(&self) -> i64 {
        self.remaining.from.offset - self.start
    }

    fn is_unfinished(&self) -> bool {
        self.made_progress && self.remaining.from.offset < self.remaining.until
    }
}

pub struct SampleBuilder {
    topic: Name,
    topic_id: TopicId,
    partition_count: u32,
    ranges: Vec<RangeState>,
    /// The index in `ranges` of each position from the latest `plan_next_fetches`.
    requested: Vec<usize>,
    round_count: usize,
    fetch_count: usize,
    keys: KeyCollector,
    base_keys: BaseKeyCollector,
    error: Option<Reason>,
}

impl SampleBuilder {
    pub fn new(request: SampleRequest, hasher: &KeyHasher) -> Self {
        let ranges = request.ranges.into_iter().map(|range| RangeState {
            start: range.from.offset,
            remaining: range,
            made_progress: true,
            keys: None,
        });
        Self {
            topic: request.topic,
            topic_id: request.topic_id,
            partition_count: request.partition_count,
            ranges: ranges.collect(),
            requested: Vec::new(),
            round_count: 0,
            fetch_count: 0,
            keys: KeyCollector::with_sketch_size(hasher, request.sketch_size),
            base_keys: BaseKeyCollector::new(hasher, request.sketch_size),
            error: None,
        }
    }

    /// Also counts the keys of each range separately, for `take_range_samples`.
    pub(super) fn with_per_range_counts(mut self, hasher: &KeyHasher) -> Self {
        for range in &mut self.ranges {
            range.keys = Some(KeyCollector::with_sketch_size(hasher, 1));
        }
        self
    }

    /// Returns the positions to fetch, once each. Empty when all ranges are complete.
    pub fn plan_next_fetches(&mut self) -> Vec<LogPosition> {
        if self.round_count == 1 {
            self.equalize_lengths();
        }
        self.round_count += 1;
        self.requested.clear();
        // A fetch returns few large records, and a one-off analysis has no later sample.
        let mut analyzed_lengths = BTreeMap::<Partition, i64>::new();
        for range in self.ranges.iter().filter(|range| range.keys.is_some()) {
            *analyzed_lengths
                .entry(range.remaining.from.partition)
                .or_default() += range.get_length();
        }
        for (index, range) in self.ranges.iter_mut().enumerate() {
            let is_undersampled = (analyzed_lengths.get(&range.remaining.from.partition))
                .is_some_and(|&length| length < MIN_ANALYZED_OFFSETS);
            if range.is_unfinished()
                && (self.round_count <= MAX_FETCHES_PER_RANGE || is_undersampled)
            {
                self.requested.push(index);
            }
            range.made_progress = false;
        }
        self.fetch_count += self.requested.len();
        let position = |&index: &usize| self.ranges[index].remaining.from.clone();
        self.requested.iter().map(position).collect()
    }

    fn equalize_lengths(&mut self) {
        let longest = self
            .ranges
            .iter()
            .map(RangeState::get_length)
            .max()
            .unwrap_or(0);
        let max_length = MAX_RECORDS_PER_RANGE as i64;
        let min_length = longest.min(max_length) - longest.min(max_length) / SHORTFALL_DIVISOR;
        let is_uneven = self
            .ranges
            .iter()
            .any(|range| range.is_unfinished() && range.get_length() < min_length);
        // The longest of n ranges with random starts averages n / (n + 1) of a full fetch.
        let target_length = max_length.min(longest + longest / self.ranges.len().max(1) as i64);
        for range in &mut self.ranges {
            range.made_progress &= is_uneven;
            range.remaining.until = range.remaining.until.min(range.start + target_length);
        }
    }

    /// `position` is an index into the latest result of `plan_next_fetches`.
    pub fn add_record<'a>(&mut self, position: usize, record: impl Into<RecordSummary<'a>>) {
        let record = record.into();
        let range = &mut self.ranges[self.requested[position]];
        if record.offset >= range.remaining.until {
            return self.skip_to_offset(position, record.offset);
        }
        self.keys.add_record(record);
        self.base_keys.add_record(record);
        range
            .keys
            .iter_mut()
            .for_each(|keys| keys.add_record(record));
        (range.remaining.from.offset, range.made_progress) = (record.offset + 1, true);
    }

    /// Advances the range to `next`, below which no deliverable record remains.
    pub fn skip_to_offset(&mut self, position: usize, next: Offset) {
        let SampleRange { from, until } = &mut self.ranges[self.requested[position]].remaining;
        let next = next.min(*until);
        if next > from.offset {
            self.keys.extend_range(from.partition, from.offset, next);
            from.offset = next;
        }
    }

    pub fn record_failure(&mut self, position: usize, reason: Reason) {
        if reason == Reason::OutOfRange {
            // Retention deleted the offset, so a retry would fail too.
            self.skip_to_offset(position, Offset(i64::MAX));
        } else {
            self.error.get_or_insert(reason);
        }
    }

    pub(super) fn take_range_samples(&mut self) -> Vec<KeySample> {
        let take =
            |range: &mut RangeState| range.keys.as_mut()?.take_sample(&self.topic, self.topic_id);
        self.ranges.iter_mut().filter_map(take).collect()
    }

    pub fn into_sample(mut self) -> KeySample {
        let mut sample = (self.keys.take_sample(&self.topic, self.topic_id)).unwrap_or_default();
        (self.base_keys).replace_windowed_keys(&mut sample, self.partition_count);
        KeySample {
            topic: self.topic,
            topic_id: self.topic_id,
            error: self.error,
            range_count: self.ranges.len(),
            fetch_count: self.fetch_count,
            ..sample
        }
    }
}
