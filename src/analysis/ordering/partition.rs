//! What the ordering checks know about the consumed offsets of one partition.

use std::time::Duration;

use super::entity::Entity;
use super::record::RecordPosition;
use super::step_history::StepHistory;
use crate::model::{Offset, Time};

/// The maximum delay between a record and its retry.
const RETRY_WINDOW: Duration = Duration::from_secs(120);
/// The offsets that the in-flight batches of a producer are assumed to span.
const RETRY_OFFSETS: i64 = 1000;
/// The resolution of `PartitionState::consumption`, in records.
const CONSUMPTION_STEP: i64 = 8;

/// What precedes the start offset of a partition.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum StartBoundary {
    /// No records: consumption starts at the log start offset.
    #[default]
    None,
    /// Records that arrived before this time.
    At(Time),
    /// Records that may have arrived just before the first consumed record.
    Unknown,
}

#[derive(Default)]
pub struct PartitionState {
    pub next_offset: Option<Offset>,
    pub boundary: StartBoundary,
    /// The first consumed offset, if `boundary` was inferred from its record.
    pub inferred_at: Option<Offset>,
    /// By offset: the count of compacted offsets and of records with an unknown entity.
    pub unobserved: StepHistory,
    /// By arrival time: the count of records with an unknown entity.
    pub unattributed: StepHistory,
    /// By offset: the latest arrival time.
    pub arrivals: StepHistory,
    /// By offset: the number of records consumed from all of the topic's partitions.
    pub consumption: StepHistory,
}

impl PartitionState {
    /// Returns whether records directly before `position` may be unobserved. `record_count` is the
    /// number of records consumed from the topic.
    #[inline]
    pub fn advance_offset(
        &mut self,
        position: RecordPosition,
        record_count: i64,
        may_compact: bool,
    ) -> bool {
        let RecordPosition { offset, at, .. } = position;
        let has_skipped = self.boundary == StartBoundary::Unknown;
        if has_skipped {
            (self.boundary, self.inferred_at) = (StartBoundary::At(at), Some(offset));
            // The seek may have been backward.
            self.clamp_histories(offset);
        }
        self.arrivals.add_step(offset.0, at.0);
        if self.consumption.get_latest_value() <= Some(record_count - CONSUMPTION_STEP) {
            self.consumption.add_step(offset.0, record_count);
        }
        let next_offset = self.next_offset.replace(offset + 1);
        let hole_size = offset - next_offset.unwrap_or(Offset(0));
        let has_hole = may_compact && hole_size > 0;
        if has_hole && next_offset.is_some() {
            self.unobserved.increase_value(offset.0, hole_size);
        }
        has_hole || has_skipped
    }

    /// Whether the record at `position` may be a retry of one before the start boundary.
    #[inline]
    pub fn is_near_boundary(&self, position: RecordPosition) -> bool {
        matches!(self.boundary, StartBoundary::At(boundary) if position.at < boundary + RETRY_WINDOW)
    }

    /// Whether the record at `position` may be in a retry of a batch before the start boundary.
    pub fn is_in_retried_batch(&self, position: RecordPosition) -> bool {
        self.is_near_boundary(position)
            && (self.inferred_at).is_none_or(|first| position.offset - first < RETRY_OFFSETS)
    }

    /// Counts a record that may belong to any entity.
    pub fn add_unattributed_record(&mut self, position: RecordPosition) {
        self.unobserved.increase_value(position.offset.0, 1);
        let latest_arrival = self.arrivals.get_latest_value().unwrap_or(position.at.0);
        self.unattributed.increase_value(latest_arrival, 1);
    }

    /// Returns the offset of the latest record of `entity`, which stores only the low 32 bits.
    #[inline]
    pub fn get_latest_offset(&self, entity: &Entity) -> Offset {
        let next = self.next_offset.unwrap_or(Offset(0));
        next + -i64::from((next.0 as u32).wrapping_sub(entity.offset))
    }

    /// Returns at least the number of unobserved records after the latest record of `entity`.
    #[inline]
    pub fn count_unobserved_records(&self, entity: &Entity) -> u64 {
        (self.unobserved).count_increase(self.get_latest_offset(entity).0, i64::MAX)
    }

    /// Returns at most the arrival time of the latest record of `entity`.
    pub fn get_earliest_arrival(&self, entity: &Entity) -> Option<Time> {
        let offset = self.get_latest_offset(entity);
        self.arrivals.get_lower_bound(offset.0).map(Time)
    }

    /// Makes `offset` the next offset, after the records from there were lost.
    pub fn truncate_offsets(&mut self, offset: Offset) {
        self.next_offset = Some(offset);
        self.clamp_histories(offset);
    }

    fn clamp_histories(&mut self, offset: Offset) {
        for history in [
            &mut self.unobserved,
            &mut self.arrivals,
            &mut self.consumption,
        ] {
            history.clamp_keys(offset.0);
        }
    }
}
