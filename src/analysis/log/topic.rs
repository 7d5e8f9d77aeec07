//! The partition logs and topic-level state of one topic.

use std::sync::Arc;

use super::delay::ProducerDelay;
use super::history::Arrival;
use super::partition::PartitionLog;
use super::silence::SilenceTracker;
use crate::analysis::{MAX_FAILED_POLLS, PollTiming};
use crate::model::keys::KeySample;
use crate::model::{
    ClockOffset, LogPosition, Name, Offset, Partition, Probe, ProbeOutcome, Reason, Retention,
    Time, TopicId, TopicMetadata, TopicSnapshot, Unavailability,
};
use crate::policy::TopicPolicy;

pub struct TopicState {
    pub name: Name,
    pub id: TopicId,
    pub policy: Arc<TopicPolicy>,
    /// The partition logs, indexed by partition.
    pub logs: Vec<PartitionLog>,
    /// The reason why the topic's records cannot be fetched.
    pub read_restriction: Option<Reason>,
    /// `None` until fetched, or if DescribeConfigs is denied or unsupported.
    pub retention: Option<Retention>,
    pub retention_fetched_at: Option<Time>,
    /// The start time of the latest poll that returned the topic.
    last_polled_at: Time,
    failed_polls: u8,
    appended_count: u64,
    /// The latest producer delay, and the time when its measurement started.
    delay: Option<(Time, ProducerDelay)>,
    silence: SilenceTracker,
    min_in_sync: Option<u16>,
    clock_offset: ClockOffset,
}

impl TopicState {
    pub fn new(metadata: &TopicMetadata, policy: Arc<TopicPolicy>, now: Time) -> Self {
        Self {
            name: metadata.name.clone(),
            id: metadata.id,
            policy,
            logs: metadata
                .partitions
                .iter()
                .map(|_| PartitionLog::default())
                .collect(),
            read_restriction: None,
            retention: None,
            retention_fetched_at: None,
            last_polled_at: now,
            failed_polls: 0,
            appended_count: 0,
            delay: None,
            silence: SilenceTracker::new(now),
            min_in_sync: None,
            clock_offset: ClockOffset::default(),
        }
    }

    /// Creates the state of a re-created topic. Every arrival is after `last_polled_at`.
    pub fn create_successor(&self, metadata: &TopicMetadata) -> Self {
        Self {
            logs: Vec::new(),
            ..Self::new(metadata, self.policy.clone(), self.last_polled_at)
        }
    }

    pub fn apply_metadata(&mut self, metadata: &TopicMetadata, started: Time, timing: PollTiming) {
        // Partitions are never removed, so a lower partition count means stale metadata.
        let previous_count = self.appended_count;
        let count = metadata.partitions.len().max(self.logs.len());
        self.logs.resize_with(count, || {
            PartitionLog::new_created_after(self.last_polled_at)
        });
        for (index, log) in self.logs.iter_mut().enumerate() {
            match metadata.partitions.get(index) {
                Some(partition) => {
                    self.appended_count += log.apply_metadata(partition, timing) as u64
                }
                None => log.record_poll_failure(Reason::NotFound),
            }
        }
        if self.appended_count > previous_count {
            self.silence.record_append(started);
        }
        (self.last_polled_at, self.failed_polls) = (started, 0);
        self.min_in_sync = metadata.min_in_sync;
    }

    /// Returns `None` if `partition` is available, or its availability is unknown.
    pub fn find_unavailability(&self, partition: Partition) -> Option<Unavailability> {
        let log = self.logs.get(partition.as_index())?;
        Unavailability::detect_unavailability(log.leader, log.replicas, self.min_in_sync)
            .filter(|_| self.failed_polls < MAX_FAILED_POLLS)
    }

    pub fn set_clock_offset(&mut self, offset: ClockOffset) {
        if let Some((_, delay)) = &mut self.delay {
            delay.apply_clock_step(self.clock_offset, offset);
        }
        self.clock_offset = offset;
        for log in &mut self.logs {
            log.set_clock_offset(offset);
        }
    }

    pub fn record_poll_failure(&mut self, reason: Reason) {
        self.failed_polls = self.failed_polls.saturating_add(1);
        self.logs
            .iter_mut()
            .for_each(|log| log.record_poll_failure(reason));
    }

    pub fn plan_probe(
        &self,
        partition: Partition,
        offset: Offset,
        now: Time,
        timing: PollTiming,
    ) -> Option<Probe> {
        let log = self
            .logs
            .get(partition.as_index())
            .filter(|log| self.read_restriction.is_none() && log.can_probe(now, timing))?;
        let from = LogPosition {
            topic: self.name.clone(),
            topic_id: self.id,
            partition,
            leader: log.leader?,
            offset,
        };
        Some(Probe {
            from,
            read_ahead: true,
            predates_history: matches!(log.history.find_arrival(offset), Arrival::Before(_)),
            checks_order: false,
            is_inactive: false,
            high_watermark: log
                .history
                .get_high_watermark()
                .filter(|&high_watermark| offset < high_watermark)?,
        })
    }

    /// With `producer.maxSilence`, returns the offset to probe for each partition's last record,
    /// until an append is observed.
    pub fn list_silence_offsets(&self) -> impl Iterator<Item = (Partition, Offset)> {
        let logs = if self.policy.max_silence.is_some() {
            &self.logs[..]
        } else {
            &[]
        };
        (0..)
            .map(Partition)
            .zip(logs)
            .filter_map(|(partition, log)| {
                Some((partition, self.silence.plan_probe(partition, log)?))
            })
    }

    /// Measures the producer delay from the records in `sample`, without another fetch.
    pub fn apply_sample(&mut self, sample: &KeySample, now: Time, timing: PollTiming) {
        let records = sample
            .sketch
            .iter()
            .map(|key| key.latest)
            .chain(sample.last_null)
            .chain(sample.last_blank);
        let delays = records.filter_map(|record| {
            self.logs
                .get_mut(record.partition.as_index())?
                .measure_delay([(record.offset, record.timestamp)])
        });
        let measured = delays.reduce(ProducerDelay::merge_with);
        self.update_delay(measured, now, timing);
    }

    fn update_delay(&mut self, measured: Option<ProducerDelay>, now: Time, timing: PollTiming) {
        if let Some(measured) = measured {
            let recent = self
                .delay
                .filter(|&(since, _)| now - since < timing.window / 2);
            self.delay = Some(recent.map_or((now, measured), |(since, previous)| {
                (since, previous.merge_with(measured))
            }));
        }
    }

    pub fn apply_probe(
        &mut self,
        from: &LogPosition,
        outcome: &ProbeOutcome,
        now: Time,
        timing: PollTiming,
    ) {
        let Some(log) = self
            .logs
            .get_mut(from.partition.as_index())
            .filter(|_| from.topic_id == self.id)
        else {
            return;
        };
        if self.policy.max_silence.is_some() {
            self.silence
                .apply_probe(from.partition, log, from.offset, outcome);
        }
        let measured = log.apply_probe(from.offset, outcome, now);
        self.update_delay(measured, now, timing);
    }

    /// Returns the snapshot without `traffic`, `audit` and `checks`.
    pub fn build_snapshot(&self, timing: PollTiming) -> TopicSnapshot {
        let is_fresh = self.failed_polls < MAX_FAILED_POLLS;
        let delay = self.delay.filter(|_| is_fresh);
        TopicSnapshot {
            name: self.name.clone(),
            routing: self.policy.routing.clone(),
            partitions: self
                .logs
                .iter()
                .filter(|_| is_fresh)
                .map(PartitionLog::build_snapshot)
                .collect(),
            compacted: self.retention.is_some_and(|retention| retention.compacts),
            records: self.appended_count,
            producer_delay_seconds: delay
                .map(|(_, delay)| delay.estimate_delay_ms() as f64 / 1000.0),
            silence_seconds: self.policy.max_silence.and_then(|limit| {
                self.silence.compute_silence_seconds(
                    &self.logs,
                    limit,
                    timing.window,
                    self.last_polled_at,
                    self.clock_offset,
                )
            }),
            ..TopicSnapshot::default()
        }
    }
}
