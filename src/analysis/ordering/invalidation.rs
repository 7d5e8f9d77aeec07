//! Discards the state that skipped or truncated records make unreliable.

use super::auditor::{Auditor, DeferredKind};
use super::entity::Flag;
use super::partition::StartBoundary;
use super::record::RecordPosition;
use crate::model::audit::Undecodable;
use crate::model::{Offset, Partition};

/// An entity stores 32 bits of an offset. Each time a partition passes a multiple of this interval,
/// the entities that have been idle for two intervals are reset, before their offsets can wrap.
const OFFSET_WRAP_INTERVAL: i64 = 1 << 30;

impl Auditor {
    /// Discards the entity state of `partitions` after a seek. `lost_count` records reduce
    /// coverage.
    pub fn skip_records(&mut self, partitions: &[Partition], lost_count: u64) {
        self.unchecked_count += lost_count;
        self.has_unobserved_records = true;
        // If entities are split, the skipped records may belong to any entity.
        let skip_all = self.has_split_entities();
        let mut skipped = vec![skip_all; usize::from(u16::MAX) + 1];
        for &partition in partitions {
            skipped[usize::from(partition.0 as u16)] = true;
            self.get_partition_mut(partition).next_offset = None;
            self.set_start_boundary(partition, StartBoundary::Unknown);
        }
        if skip_all {
            for state in &mut self.partitions {
                state.boundary = StartBoundary::Unknown;
            }
        }
        self.table
            .retain(|entity| !skipped[usize::from(entity.partition)]);
        let is_skipped = |partition: Partition| skipped[usize::from(partition.0 as u16)];
        self.gaps.remove_gaps(
            self.gaps
                .find_gaps(|gap| !gap.confirmed && is_skipped(gap.finding.partition)),
        );
    }

    /// Like `skip_records`, for the `offset_count` offsets of a batch that cannot be decompressed.
    pub fn skip_unreadable_batch(&mut self, partition: Partition, offset_count: u64) {
        self.skip_records(&[partition], offset_count);
        *self
            .counters
            .undecodable
            .entry(Undecodable::UnreadableBatch)
            .or_default() += offset_count;
    }

    /// Discards what was derived from the records of `partition` at or above `offset`, which a log
    /// truncation removed. Consumption of `partition` must resume at `offset`.
    pub fn truncate_partition(&mut self, partition: Partition, offset: Offset) {
        if self.get_partition_mut(partition).next_offset <= Some(offset) {
            return;
        }
        self.has_unobserved_records = true;
        self.forget_entities(partition, offset, |latest| latest >= offset);
        self.get_partition_mut(partition).truncate_offsets(offset);
        let is_lost = |other: Partition, other_offset| other == partition && other_offset >= offset;
        self.gaps.remove_gaps(
            self.gaps
                .find_gaps(|gap| is_lost(gap.finding.partition, gap.finding.offset)),
        );
        self.deferred.retain(|deferred| match &deferred.kind {
            DeferredKind::Gap(_) => true,
            DeferredKind::UnlessSplit(finding) | DeferredKind::UnlessTruncated(finding) => {
                !is_lost(finding.partition, finding.offset)
            }
        });
        (self.invalid_first_records).retain(|_, record| !is_lost(record.partition, record.offset));
    }

    /// Resets the split entities, and those of `partition` whose latest offset `is_invalid`.
    /// `next_offset` is the offset of the partition's next record.
    #[cold]
    fn forget_entities(
        &mut self,
        partition: Partition,
        next_offset: Offset,
        is_invalid: impl Fn(Offset) -> bool,
    ) {
        let state = &self.partitions[partition.as_index()];
        for entity in self.table.list_entities_mut() {
            if entity.partition == partition.0 as u16 && is_invalid(state.get_latest_offset(entity))
            {
                entity.offset = (next_offset + -1).0 as u32;
                entity.forget_state();
            } else if entity.has_flag(Flag::Split) {
                entity.forget_state();
            }
        }
    }

    /// Records that the offsets up to `position` are consumed.
    #[inline]
    pub(super) fn advance_partition(&mut self, position: RecordPosition) {
        let RecordPosition {
            partition, offset, ..
        } = position;
        let next_offset = self.get_partition_mut(partition).next_offset;
        let get_interval = |offset: Offset| offset.0 / OFFSET_WRAP_INTERVAL;
        if next_offset.is_some_and(|next| get_interval(next) != get_interval(offset + 1)) {
            let is_invalid = |latest: Offset| offset - latest > 2 * OFFSET_WRAP_INTERVAL;
            self.forget_entities(partition, offset, is_invalid);
        }
        self.record_count += 1;
        let state = &mut self.partitions[partition.as_index()];
        if state.advance_offset(position, self.record_count, self.may_compact) {
            self.last_hole_at = self.last_hole_at.max(Some(position.at));
            self.has_unobserved_records |= next_offset.is_some();
        }
    }
}
