//! Detects an entity on two partitions, and identifies the misrouted record.
//!
//! Partitions are consumed in arbitrary order, so that record may be the earlier one consumed.

use super::auditor::Auditor;
use super::counters::{EventType, RawFinding};
use super::entity::{Entity, Flag};
use super::record::RecordContext;
use crate::model::audit::Body;
use crate::model::{FindingKind, Partition};

/// At this length of `Auditor::invalid_first_records`, the older half is evicted.
const MAX_INVALID_FIRST_RECORDS: usize = 1024;

impl Auditor {
    /// Compares the record's partition with that of the entity at `index`.
    #[inline]
    pub(super) fn check_partition(&mut self, context: &RecordContext, index: usize) {
        let entity = self.table.get_at(index);
        let previous = *entity;
        if context.get_key_fault().is_none() {
            entity.set_flag(Flag::InvalidKey, false);
        }
        if previous.partition != context.position.partition.0 as u16
            && !previous.has_flag(Flag::Split)
        {
            entity.set_flag(Flag::Split, true);
            self.report_split(context, &previous);
        }
    }

    /// Stores the first record of the entity `id`, which has an invalid key.
    pub(super) fn store_invalid_first_record(&mut self, context: &RecordContext, id: u64) {
        let finding = self.build_finding(FindingKind::KeySplit, context, None);
        let records = &mut self.invalid_first_records;
        if records.len() >= MAX_INVALID_FIRST_RECORDS {
            let mut by_time: Vec<_> = records.drain().collect();
            by_time.sort_unstable_by_key(|(_, record)| (record.at, record.offset));
            records.extend(by_time.split_off(MAX_INVALID_FIRST_RECORDS / 2));
        }
        records.insert(id, finding);
    }

    #[cold]
    fn report_split(&mut self, context: &RecordContext, previous: &Entity) {
        let current = self.build_finding(FindingKind::KeySplit, context, None);
        let had_invalid_key = previous.has_flag(Flag::InvalidKey);
        let first_record = self.invalid_first_records.remove(&{ previous.id });
        let is_previous_misrouted = match (had_invalid_key, context.get_key_fault().is_some()) {
            // After a truncation, `previous.offset` is not that of one of its records.
            _ if previous.has_flag(Flag::Empty) && previous.has_flag(Flag::Unverified) => false,
            (true, false) => true,
            (false, true) => false,
            _ => self.precedes_entity(context, previous),
        };
        if !is_previous_misrouted {
            return self.counters.record_finding(current);
        }
        let partition = &self.partitions[usize::from(previous.partition)];
        let latest_record = RawFinding {
            at: (partition.get_earliest_arrival(previous)).unwrap_or(current.at),
            partition: Partition(previous.partition.into()),
            offset: partition.get_latest_offset(previous),
            event_type: EventType::UNKNOWN,
            seen: None,
            ..current
        };
        let record = (first_record.filter(|_| had_invalid_key)).unwrap_or(latest_record);
        // The entity is split only from the later of the two records, which must start the alert.
        let at = record.at.max(current.at);
        self.counters.record_finding(RawFinding { at, ..record });
    }

    /// Whether the record is older than all consumed records of `entity` on its other partition.
    fn precedes_entity(&self, context: &RecordContext, entity: &Entity) -> bool {
        let (partition, at) = (
            &self.partitions[usize::from(entity.partition)],
            context.position.at,
        );
        let latest_offset = partition.get_latest_offset(entity);
        let precedes_latest = partition.get_earliest_arrival(entity) > Some(at);
        match context.event.body {
            _ if partition.arrivals.get_upper_bound(latest_offset.0) < Some(at.0) => false,
            _ if entity.has_flag(Flag::Empty) => precedes_latest,
            Body::Version(version) => {
                version < entity.compute_baseline() || (entity.span == 0 && precedes_latest)
            }
            Body::Position(position, _) => position < entity.version,
            Body::WidePosition(_) => self
                .wide_positions
                .compare_position(context.event, entity)
                .is_lt(),
            Body::Unversioned => at.0 < entity.version,
            Body::Tombstone | Body::Undecodable(_) => precedes_latest,
        }
    }
}
