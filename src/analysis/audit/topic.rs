//! The audit state of one topic: partition cursors and record dispatch.

use std::ffi::CStr;
use std::time::Duration;

use super::cursor::{FetchPosition, LastRecord, OffsetQuery, PartitionCursor};
use super::held_records::HeldRecords;
use super::lookback::LookbackState;
use super::pipeline::AuditPipeline;
use super::retry_topic::RetryTopicState;
use crate::analysis::ordering::{ArrivalTracker, RecordPosition, StartBoundary};
use crate::model::{
    BrokerId, ClockOffset, Name, Offset, Partition, Reason, Record, Retention, Time, TopicId,
    TopicMetadata,
};
use crate::support::key_hasher::KeyHasher;

/// Records that arrived earlier than this before start-up count neither in the key statistics nor
/// as diversions, unless `--audit-lookback` is set.
pub const CURRENT_TRAFFIC_PERIOD: Duration = Duration::from_secs(600);

pub struct TopicAuditState {
    pub name: Name,
    pub id: TopicId,
    pub readable: bool,
    /// The distinct leaders that responded to the latest poll.
    pub leaders: Vec<BrokerId>,
    pub cursors: Vec<PartitionCursor>,
    pub pipeline: Option<Box<AuditPipeline>>,
    pub retry_state: RetryTopicState,
    /// True if a partition must be started or stopped.
    pub needs_assignment: bool,
    /// True if a partition is about to start in a backlog whose compression ratio is unknown.
    pub needs_sampling: bool,
    /// Whether a newly discovered partition was created after `lookback_start`.
    pub(super) dates_new_partitions: bool,
    /// The arrival time from which records are current traffic.
    pub(super) current_since: Time,
    pub(super) lookback: LookbackState,
    held_records: HeldRecords,
    hasher: KeyHasher,
    /// The query for the start offsets of the partitions in the first metadata.
    initial_query: OffsetQuery,
    lookback_start: Time,
}

impl TopicAuditState {
    pub fn new(
        metadata: &TopicMetadata,
        pipeline: Option<AuditPipeline>,
        hasher: &KeyHasher,
        initial_query: OffsetQuery,
        lookback_start: Time,
    ) -> Self {
        Self {
            name: metadata.name.clone(),
            id: metadata.id,
            readable: true,
            leaders: Vec::new(),
            cursors: Vec::new(),
            pipeline: pipeline.map(Box::new),
            retry_state: RetryTopicState::default(),
            needs_assignment: true,
            needs_sampling: false,
            dates_new_partitions: false,
            current_since: Time::default(),
            lookback: LookbackState::default(),
            held_records: HeldRecords::default(),
            hasher: hasher.clone(),
            initial_query,
            lookback_start,
        }
    }

    pub fn apply_metadata(&mut self, metadata: &TopicMetadata) {
        self.readable = !metadata.is_read_denied();
        let count = metadata.partitions.len().max(self.cursors.len());
        let initial_query = std::mem::replace(&mut self.initial_query, OffsetQuery::LogStart);
        let arrivals = match std::mem::replace(&mut self.dates_new_partitions, true) {
            true => ArrivalTracker::new_created_after,
            false => ArrivalTracker::new,
        };
        self.cursors.resize_with(count, || {
            PartitionCursor::new(initial_query, arrivals(self.lookback_start))
        });
        self.leaders.clear();
        for (cursor, partition) in self.cursors.iter_mut().zip(&metadata.partitions) {
            cursor.apply_high_watermark(partition.high_watermark);
            self.leaders.extend(
                partition
                    .leader
                    .filter(|_| partition.high_watermark.is_ok()),
            );
        }
        self.leaders.sort_unstable();
        self.leaders.dedup();
        // A partition that is added later has no record older than this poll.
        let first_watermark = metadata
            .partitions
            .iter()
            .find_map(|partition| partition.high_watermark.ok());
        self.lookback_start = first_watermark.map_or(self.lookback_start, |end| end.requested_at);
    }

    pub fn set_retention(&mut self, retention: Retention) {
        if let Some(pipeline) = &mut self.pipeline {
            pipeline
                .flush_records_to_auditor()
                .set_compacted(retention.compacts);
        }
    }

    /// Calls `start_fetching` for every paused partition, with its next offset.
    pub fn resume_partitions(&mut self, mut start_fetching: impl FnMut(Partition, Offset)) {
        for (partition, cursor) in (0..).map(Partition).zip(&mut self.cursors) {
            if let FetchPosition::Paused(offset) = cursor.position {
                start_fetching(partition, offset);
                (cursor.position, cursor.is_restarted) = (FetchPosition::Fetching(offset), true);
            }
        }
    }

    pub fn has_held_records(&self) -> bool {
        !self.held_records.is_empty()
    }

    pub fn retry_held_records(&mut self) {
        if let Some(pipeline) = &mut self.pipeline {
            self.needs_assignment |= self
                .held_records
                .release_partitions(pipeline, &mut self.cursors);
        }
    }

    /// Returns the cursor of `partition` and its next offset, if it is being fetched.
    #[inline]
    fn get_active_cursor(
        &mut self,
        partition: Partition,
    ) -> Option<(&mut PartitionCursor, Offset)> {
        let cursor = self.cursors.get_mut(partition.as_index())?;
        let FetchPosition::Fetching(next_offset) = cursor.position else {
            return None;
        };
        Some((cursor, next_offset))
    }

    fn stop_partition(&mut self, partition: Partition, position: FetchPosition) {
        let cursor = &mut self.cursors[partition.as_index()];
        (cursor.position, cursor.at_eof, self.needs_assignment) = (position, false, true);
    }

    #[inline]
    pub fn apply_record<'a>(
        &mut self,
        record: &Record,
        leader_epoch: i32,
        get_header: impl Fn(&CStr) -> Option<&'a [u8]>,
        now: Time,
        clock_offset: ClockOffset,
    ) {
        let Record {
            partition, offset, ..
        } = *record;
        // A record that is fetched twice must not be reported as a duplicate.
        let cursor = self.get_active_cursor(partition);
        let Some((cursor, next_offset)) = cursor.filter(|&(_, next_offset)| offset >= next_offset)
        else {
            return;
        };
        if std::mem::take(&mut cursor.is_restarted)
            && cursor
                .last_record
                .is_some_and(|last| last.leader_epoch != leader_epoch)
        {
            let query = OffsetQuery::Resume(next_offset, cursor.last_record);
            return self.stop_partition(partition, FetchPosition::Unresolved(query));
        }
        let timestamp = record
            .timestamp
            .map(|timestamp| clock_offset.to_monotonic_time(timestamp));
        let at = cursor.arrivals.estimate_arrival(offset, timestamp, now);
        let position = RecordPosition {
            partition,
            offset,
            at,
        };
        let lookup_time = cursor.lookup_time.take();
        let is_current = at >= self.current_since;
        if let Some(pipeline) = &mut self.pipeline {
            // If timestamps lag arrival, as on a mirror, the lookup skipped recently arrived records.
            if timestamp < lookup_time {
                let auditor = pipeline.flush_records_to_auditor();
                auditor.set_start_boundary(partition, StartBoundary::Unknown);
            }
            if pipeline
                .add_record(position, record, &get_header, is_current)
                .is_err()
            {
                self.held_records.add_record(pipeline, record, get_header);
                return self.stop_partition(partition, FetchPosition::Held(offset));
            }
        }
        if is_current && !self.retry_state.producers.is_empty() {
            let key_hash = record.key.map(|key| self.hasher.compute_hmac(key));
            self.retry_state.add_record(position, key_hash, get_header);
        }

        let cursor = &mut self.cursors[partition.as_index()];
        cursor.position = FetchPosition::Fetching(offset + 1);
        cursor.arrivals.advance_position(offset + 1);
        cursor.last_record = Some(LastRecord {
            offset,
            leader_epoch,
        });
        (cursor.at_eof, cursor.error) = (false, None);
        if Some(offset) < cursor.lookback_end {
            self.lookback.add_record(record);
        }
    }

    pub fn apply_end_of_partition(&mut self, partition: Partition, offset: Offset) {
        if let Some((cursor, next_offset)) = self.get_active_cursor(partition) {
            cursor.position = FetchPosition::Fetching(offset.max(next_offset));
            cursor.arrivals.advance_position(offset);
            (cursor.at_eof, cursor.error) = (true, None);
        }
    }

    pub fn apply_unreadable_batch(&mut self, partition: Partition, base_offset: Offset) {
        if let Some((_, next_offset)) = self.get_active_cursor(partition) {
            let query = OffsetQuery::AfterBatch(base_offset.max(next_offset));
            self.stop_partition(partition, FetchPosition::Unresolved(query));
        }
    }

    pub fn apply_fetch_error(&mut self, partition: Partition, reason: Reason) {
        let Some((cursor, next_offset)) = self.get_active_cursor(partition) else {
            return;
        };
        if reason == Reason::OutOfRange {
            let query = OffsetQuery::Resume(next_offset, cursor.last_record);
            self.stop_partition(partition, FetchPosition::Unresolved(query));
        } else {
            cursor.error = Some(reason);
        }
    }
}
