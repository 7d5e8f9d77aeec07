//! The skew state of one topic: combines its partition rates and key samples into a snapshot.

use super::faults::KeyFaultDetector;
use super::hot_partitions::HotPartitionDetector;
use super::key_statistics::KeyStatistics;
use super::rates::{PartitionRates, list_high_watermarks};
use super::record_sizes::RecordSizes;
use super::resize::Resize;
use super::schedule::{SamplePriority, SampleSchedule};
use crate::analysis::PollTiming;
use crate::model::keys::{
    KeySample, PartitionSample, SampleRequest, TrafficSnapshot, expects_keys,
};
use crate::model::{
    ClockOffset, Finding, FindingKind, Name, Offset, Reason, Snapshot, Time, TopicId, TopicMetadata,
};
use crate::support::format::format_percent;

/// How the keys of a topic can be sampled.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KeyAccess {
    /// The records cannot be fetched, for this reason.
    Restricted(Reason),
    /// The audit consumes every record and supplies the samples.
    Audited,
    /// The topic is declared in the policy, with its `key_required` value.
    Declared(Option<bool>),
    Undeclared,
}

pub struct TopicSkew {
    name: Name,
    id: TopicId,
    timing: PollTiming,
    access: KeyAccess,
    sketch_size: usize,
    now: Time,
    rates: PartitionRates,
    hot_detector: HotPartitionDetector,
    statistics: KeyStatistics,
    sizes: RecordSizes,
    /// The latest snapshot of `statistics`, which is read far more often than it changes.
    cached_snapshot: TrafficSnapshot,
    schedule: SampleSchedule,
    sample_error: Option<Reason>,
    faults: KeyFaultDetector,
}

impl TopicSkew {
    pub fn new(metadata: &TopicMetadata, timing: PollTiming, now: Time) -> Self {
        Self {
            name: metadata.name.clone(),
            id: metadata.id,
            timing,
            access: KeyAccess::Restricted(Reason::Pending),
            sketch_size: 0,
            now,
            rates: PartitionRates::new(timing.window),
            hot_detector: HotPartitionDetector::default(),
            statistics: KeyStatistics::default(),
            sizes: RecordSizes::default(),
            cached_snapshot: TrafficSnapshot::default(),
            schedule: SampleSchedule::new(metadata, now),
            sample_error: None,
            faults: KeyFaultDetector::new(metadata, timing.window, now),
        }
    }

    /// The partition count never decreases, so without topic ids a decrease implies re-creation.
    pub fn is_same_topic(&self, metadata: &TopicMetadata) -> bool {
        let shrunk = metadata.partitions.len() < self.schedule.get_cursors().len();
        self.id == metadata.id && !(shrunk && self.id == TopicId::default())
    }

    fn get_partition_count(&self) -> u32 {
        self.schedule.get_cursors().len() as u32
    }

    /// Kafka's internal topics are skewed by design, and their keys are not user data.
    fn is_ignored(&self) -> bool {
        self.name.starts_with("__")
            && matches!(
                self.access,
                KeyAccess::Restricted(_) | KeyAccess::Undeclared
            )
    }

    pub fn apply_metadata(
        &mut self,
        metadata: &TopicMetadata,
        access: KeyAccess,
        sketch_size: usize,
        now: Time,
    ) -> Option<Finding> {
        let partitions = metadata.partitions.len() as u32;
        if partitions < self.get_partition_count() {
            // The metadata is stale, from before a resize.
            return None;
        }
        if self.access != access {
            self.sample_error = None;
        }
        (self.access, self.sketch_size, self.now) = (access, sketch_size, now);
        let resized =
            (partitions > self.get_partition_count()).then(|| self.record_resize(metadata));
        self.schedule.apply_metadata(metadata);
        self.rates.apply_metadata(metadata, now);
        if !self.is_ignored() {
            let batch_size = self
                .statistics
                .estimate_batch_size(self.cached_snapshot.null_key_ratio);
            self.hot_detector.evaluate_rates(&self.rates, batch_size);
            for partition in self.sizes.evaluate_rates(&self.rates.per_second) {
                self.hot_detector.record_byte_episode(partition);
            }
        }
        if let KeyAccess::Restricted(reason) = access {
            self.sample_error = Some(reason);
            self.statistics.clear_keys();
            self.sizes = RecordSizes::default();
        }
        let is_hot_unchanged = self
            .cached_snapshot
            .hot
            .iter()
            .map(|(partition, _)| partition)
            .eq(&self.hot_detector.hot);
        if !is_hot_unchanged || matches!(access, KeyAccess::Restricted(_)) {
            self.refresh_cached_snapshot();
        }
        let last_sampled_at = self
            .statistics
            .ratios
            .get_time_range()
            .map(|(_, latest)| latest);
        if last_sampled_at < Some(now - self.timing.window)
            && self.rates.slots.iter().all(|slot| slot.is_idle())
        {
            self.cached_snapshot.hot_keys.clear();
        }
        resized
    }

    fn record_resize(&mut self, metadata: &TopicMetadata) -> Finding {
        let (from, to) = (self.get_partition_count(), metadata.partitions.len() as u32);
        let high_watermarks = list_high_watermarks(metadata)
            .into_iter()
            .zip(self.schedule.get_cursors());
        let high_watermarks =
            high_watermarks.map(|(end, cursor)| end.or(*cursor).unwrap_or(Offset(0)));
        self.statistics.resize = Some(Resize::from_observation(
            high_watermarks.collect(),
            to,
            self.now,
            self.statistics.resize.take(),
        ));
        let effect = match self.statistics.compute_moved_ratio(from, to) {
            Some(ratio) => format!("about {} of any keys", format_percent(ratio)),
            None => "no keys: the records have none".into(),
        };
        Finding {
            expected: Some(from.into()),
            seen: Some(to.into()),
            detail: Some(format!(
                "Grew from {from} to {to} partitions, which moves {effect}."
            )),
            ..Finding::new(FindingKind::Resize, self.now, self.name.clone())
        }
    }

    fn refresh_cached_snapshot(&mut self) {
        self.cached_snapshot = self.statistics.build_snapshot(
            &self.rates.per_second,
            &self.hot_detector.hot,
            self.get_partition_count(),
        );
    }

    /// Returns the sort key of the next sample request, or `None` if no sample is due.
    pub fn get_sample_priority(&self) -> Option<(SamplePriority, Time)> {
        if matches!(self.access, KeyAccess::Restricted(_) | KeyAccess::Audited) || self.is_ignored()
        {
            return None;
        }
        let (skewed, declared) = (
            !self.hot_detector.candidates.is_empty(),
            matches!(self.access, KeyAccess::Declared(_)),
        );
        self.schedule
            .get_priority(skewed, declared, self.timing, self.now)
    }

    pub fn plan_sample(&mut self, metadata: &TopicMetadata) -> Option<SampleRequest> {
        let ranges = self.schedule.plan_ranges(
            metadata,
            &self.hot_detector.candidates,
            |partition| self.rates.estimate_window_offsets(partition),
            // Records from before startup are sampled only once.
            |partition| {
                self.faults
                    .counts
                    .and(self.faults.get_initial_watermark(partition))
            },
            self.now,
        );
        (!ranges.is_empty()).then(|| SampleRequest {
            topic: self.name.clone(),
            topic_id: self.id,
            partition_count: metadata.partitions.len() as u32,
            sketch_size: self.sketch_size,
            ranges,
        })
    }

    pub fn apply_sample(&mut self, sample: KeySample, clock_offset: ClockOffset) -> Vec<Finding> {
        self.faults.clock_offset = clock_offset;
        let audited = self.access == KeyAccess::Audited;
        if sample.topic_id != self.id
            || (!audited && self.schedule.overlaps_sampled_offsets(&sample))
        {
            return Vec::new();
        }
        self.sample_error = sample.error;

        let offsets = |partition_sample: &PartitionSample| {
            let in_window = self
                .rates
                .estimate_window_offsets(partition_sample.partition);
            let since = self
                .schedule
                .get_cursor(partition_sample.partition)
                .filter(|_| !audited);
            since.map_or(0.0, |since| {
                in_window.min((partition_sample.end - since) as f64)
            })
        };
        let (partitions, time_range) = (
            self.get_partition_count(),
            (self.now - self.timing.window, self.now),
        );
        let split = if sample
            .partitions
            .iter()
            .any(|partition_sample| partition_sample.records > 0)
        {
            self.statistics
                .merge_sample(&sample, partitions, self.sketch_size, offsets, time_range)
        } else {
            Vec::new()
        };
        self.sizes.add_sample(
            &sample,
            &self.rates.per_second,
            self.timing.window,
            self.now,
        );
        (self.schedule).pace_rotation(&sample, self.sizes.has_suspected_outlier());
        self.schedule.advance_cursors(&sample, self.now);
        self.refresh_cached_snapshot();
        if audited || self.cached_snapshot.sampled_records == 0 {
            return Vec::new();
        }

        let key_required = match self.access {
            KeyAccess::Declared(required) => required,
            _ => None,
        };
        let expects_keys = expects_keys(key_required, self.cached_snapshot.is_mostly_keyed());
        let mut findings = self.faults.count_null_keys(&sample, expects_keys, self.now);
        findings.extend(
            self.faults
                .count_split_keys(&split, &self.statistics, self.now),
        );
        findings
    }

    pub fn build_snapshot(&self, snapshot: &Snapshot) -> TrafficSnapshot {
        let counts = self
            .faults
            .counts
            .filter(|_| self.access != KeyAccess::Audited);
        let mut traffic = TrafficSnapshot {
            rates: self.rates.per_second.clone(),
            rate_seconds: self.rates.get_total_seconds(),
            byte_shares: self.sizes.compute_byte_ratios(&self.rates.per_second),
            episodes: self
                .hot_detector
                .episodes
                .iter()
                .map(|(partition, count)| (*partition, *count))
                .collect(),
            sample_problem: self.sample_error,
            null_keys: counts.map(|counts| counts.nulls),
            blank_keys: counts.map(|counts| counts.blanks),
            split_keys: counts.map(|counts| counts.splits),
            resize: self
                .statistics
                .build_resize_snapshot(&self.name, snapshot, |at| {
                    at >= Some(self.now - self.timing.window)
                }),
            ..self.cached_snapshot.clone()
        };
        traffic.add_large_record_partitions(&self.sizes.hot);
        traffic
    }
}
