//! Detects hot partitions and their causes.

mod cause;
mod collector;
mod faults;
mod hot_partitions;
mod key_analysis;
mod key_ratios;
mod key_statistics;
mod partitioner;
mod ranges;
mod rates;
mod record_sizes;
mod resize;
mod sampling;
mod schedule;
mod sketch;
mod topic;
mod windowed_keys;

use std::collections::BTreeMap;
use std::time::Duration;

pub use collector::KeyCollector;
pub(super) use hot_partitions::exceeds_hot_ratio;
pub use key_analysis::KeyAnalysis;
pub use ranges::MAX_RECORDS_PER_RANGE;
pub use sampling::SampleBuilder;
use schedule::{SamplePriority, compute_fetch_cost};
pub use topic::KeyAccess;
use topic::TopicSkew;

use super::PollTiming;
use crate::model::ClockOffset;
use crate::model::keys::{KeySample, SampleRequest, TrafficSnapshot};
use crate::model::{Finding, Name, Poll, Snapshot, TopicMetadata};

/// The range limit per poll, for skewed and declared topics together.
const MAX_URGENT_RANGES: usize = 200;
/// The fetch limit per poll for all other topics. A range may need several fetches, and the fetch of
/// a large batch counts as several.
const MAX_ROTATION_FETCHES: usize = 200;

/// The number of individually tracked keys, divided among all topics.
const TOTAL_SKETCH_SIZE: usize = 32_768;

pub struct SkewAnalyzer {
    pub clock_offset: ClockOffset,
    timing: PollTiming,
    topics: BTreeMap<Name, TopicSkew>,
    findings: Vec<Finding>,
    /// The ranges in recent samples, and the fetches that they required.
    range_count: f64,
    fetch_count: f64,
}

impl SkewAnalyzer {
    pub fn new(interval: Duration, window: Duration) -> Self {
        // The persistence thresholds need at least four polls per window.
        let window = window.max(interval * 4);
        Self {
            clock_offset: ClockOffset::default(),
            timing: PollTiming { interval, window },
            topics: BTreeMap::new(),
            findings: Vec::new(),
            range_count: 1.0,
            fetch_count: 1.0,
        }
    }

    /// Applies a successful `poll`, and returns the sample requests in priority order.
    pub fn apply_poll(
        &mut self,
        poll: &Poll,
        get_access: impl Fn(&TopicMetadata) -> KeyAccess,
    ) -> Vec<SampleRequest> {
        let (timing, now) = (self.timing, poll.ended);
        self.topics.retain(|name, topic| {
            poll.find_topic(name)
                .is_some_and(|live| topic.is_same_topic(live))
        });
        let sketch_size = (TOTAL_SKETCH_SIZE / poll.topics.len().max(1)).clamp(64, 1024);

        let mut due_topics = Vec::new();
        for metadata in &poll.topics {
            let topic = self.topics.entry(metadata.name.clone());
            let topic = topic.or_insert_with(|| TopicSkew::new(metadata, timing, now));
            self.findings.extend(topic.apply_metadata(
                metadata,
                get_access(metadata),
                sketch_size,
                now,
            ));
            due_topics.extend(
                topic
                    .get_sample_priority()
                    .map(|(priority, since)| (priority, since, metadata)),
            );
        }
        due_topics.sort_by_key(|&(priority, since, _)| (priority, since));

        // Carry over the fetches-per-range ratio with the weight of one range.
        (self.range_count, self.fetch_count) = (1.0, self.fetch_count / self.range_count);
        let mut urgent_budget = MAX_URGENT_RANGES;
        let mut rotation_budget =
            ((MAX_ROTATION_FETCHES as f64 / self.fetch_count) as usize).max(1);
        let mut requests = Vec::new();
        for (priority, _, metadata) in due_topics {
            let remaining = match priority {
                SamplePriority::Urgent => &mut urgent_budget,
                SamplePriority::Rotation => &mut rotation_budget,
            };
            if *remaining > 0
                && let Some(topic) = self.topics.get_mut(&metadata.name)
                && let Some(request) = topic.plan_sample(metadata)
            {
                *remaining = remaining.saturating_sub(request.ranges.len());
                requests.push(request);
            }
        }
        requests
    }

    pub fn apply_sample(&mut self, sample: KeySample) {
        self.range_count += sample.range_count as f64;
        self.fetch_count += (sample.fetch_count * compute_fetch_cost(&sample)) as f64;
        if let Some(topic) = self.topics.get_mut(&sample.topic) {
            self.findings
                .extend(topic.apply_sample(sample, self.clock_offset));
        }
    }

    /// Returns the findings since the last call.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    /// `snapshot.groups` must be populated; `snapshot.topics` is not yet.
    pub fn build_snapshot(&self, topic: &str, snapshot: &Snapshot) -> TrafficSnapshot {
        let traffic = self
            .topics
            .get(topic)
            .map(|topic| topic.build_snapshot(snapshot));
        traffic.unwrap_or_default()
    }
}
