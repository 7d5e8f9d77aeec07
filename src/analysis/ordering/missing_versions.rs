//! The checks of versions that are skipped, or that arrive after a higher one.

use super::auditor::{Auditor, DeferredKind};
use super::counters::RawFinding;
use super::entity::{Entity, Flag};
use super::gaps::GapId;
use super::record::RecordContext;
use crate::model::audit::Body;
use crate::model::{FindingKind, GapState};

/// The maximum length of `Auditor::unobserved_versions`.
const MAX_UNOBSERVED_RANGES: usize = 4096;

impl Auditor {
    /// Opens a gap for the versions between `lower` and `upper`.
    pub(super) fn open_gap(
        &mut self,
        context: &RecordContext,
        previous: &Entity,
        lower: i64,
        upper: i64,
        missing_count: u64,
    ) {
        let finding = RawFinding {
            expected: Some(lower + 1),
            seen: Some(upper),
            missing_count: missing_count.try_into().unwrap_or(u32::MAX),
            ..self.build_finding(FindingKind::SequenceGap, context, Some(previous))
        };
        let versions = lower + 1..=upper - 1;
        let is_split = previous.has_flag(Flag::Split);
        let gap_id = self.gaps.open_gap(previous.id, versions, finding, is_split);
        self.defer_finding(previous.id, DeferredKind::Gap(gap_id));
    }

    /// Returns `None` unless `version` was in an open gap, and otherwise whether it followed that
    /// gap in log order.
    pub(super) fn fill_gap(
        &mut self,
        context: &RecordContext,
        previous: &Entity,
        version: i64,
    ) -> Option<bool> {
        let partition = (!previous.has_flag(Flag::Split)).then_some(context.position.partition);
        let fill = self.gaps.fill_version(previous.id, version, partition)?;
        self.evict_gaps();
        if let Some(gap) = fill.confirms {
            self.counters.record_finding(gap);
        }
        if fill.closes {
            self.report_finding(FindingKind::GapClosed, context, None);
        }
        Some(fill.in_log_order)
    }

    pub(super) fn evict_gaps(&mut self) {
        while self.gaps.len() > self.max_gaps {
            for gap_id in self.gaps.select_gaps_to_evict() {
                self.discard_gap(gap_id);
            }
        }
    }

    /// Removes a gap, such that its versions are neither late nor duplicates when they arrive.
    pub(super) fn discard_gap(&mut self, gap_id: GapId) {
        if let Some(gap) = self.gaps.remove_gap(gap_id, GapState::Expired) {
            self.forget_versions_until(gap.entity, *gap.versions.end());
        }
    }

    pub(super) fn check_late_version(
        &mut self,
        context: &RecordContext,
        previous: &Entity,
        version: i64,
    ) {
        let kind = if matches!(
            context.event.body,
            Body::Position(..) | Body::WidePosition(_)
        ) || self.fill_gap(context, previous, version).is_some()
        {
            FindingKind::OutOfOrder
        } else if self.fill_unobserved_version(previous.id, version) {
            return;
        } else if version >= previous.compute_baseline() {
            FindingKind::Duplicate
        } else if previous.has_flag(Flag::Incomplete) {
            return;
        } else {
            FindingKind::OutOfOrder
        };
        self.report_finding(kind, context, Some(previous));
    }

    /// A split entity's versions are consumed in any order, so its baseline can decrease.
    pub(super) fn check_split_version(
        &mut self,
        context: &RecordContext,
        previous: &Entity,
        version: i64,
    ) {
        let baseline = previous.compute_baseline();
        if matches!(
            context.event.body,
            Body::Position(..) | Body::WidePosition(_)
        ) || self.fill_gap(context, previous, version).is_some()
            || version >= baseline
            || previous.has_flag(Flag::Incomplete)
        {
            return;
        }
        let distance = baseline.abs_diff(version);
        if let Some(entity) = self.table.get(previous.id) {
            entity.increase_span(distance);
        }
        if distance > 1 {
            self.open_gap(context, previous, version, baseline, distance - 1);
        }
    }

    /// Checks the create event of a row that exists, unless its table was truncated.
    pub(super) fn check_repeated_create(
        &mut self,
        context: &RecordContext,
        previous: &Entity,
        version: i64,
    ) {
        self.reset_gaps(context, previous);
        let kind = match version >= previous.compute_baseline() {
            true => FindingKind::Duplicate,
            false if previous.has_flag(Flag::Incomplete) => return,
            false => FindingKind::OutOfOrder,
        };
        let finding = self.build_finding(kind, context, Some(previous));
        self.defer_finding(previous.id, DeferredKind::UnlessTruncated(finding));
    }

    /// Records that the versions before this record's may have been in unobserved records.
    pub(super) fn add_unobserved_versions(&mut self, context: &RecordContext, previous: &Entity) {
        let Body::Version(version) = context.event.body else {
            return;
        };
        if self.unobserved_versions.len() >= self.get_max_unobserved_ranges() {
            return self.forget_versions_until(previous.id, version - 1);
        }
        let finding = self.build_finding(FindingKind::SequenceGap, context, None);
        let versions = previous.version + 1..=version - 1;
        (self.unobserved_versions).open_gap(previous.id, versions, finding, false);
    }

    fn get_max_unobserved_ranges(&self) -> usize {
        MAX_UNOBSERVED_RANGES.min(self.max_gaps / 4)
    }

    /// Returns whether it was unknown if the log already had `version`.
    fn fill_unobserved_version(&mut self, id: u64, version: i64) -> bool {
        let is_filled = (self.unobserved_versions.fill_version(id, version, None)).is_some();
        // A fill can split a range in two.
        if self.unobserved_versions.len() > self.get_max_unobserved_ranges() {
            self.discard_unobserved_versions(self.unobserved_versions.list_entity_gaps(id));
        }
        is_filled
    }

    pub(super) fn discard_unobserved_versions(&mut self, gap_ids: Vec<GapId>) {
        for gap_id in gap_ids {
            if let Some(gap) = (self.unobserved_versions).remove_gap(gap_id, GapState::Expired) {
                self.forget_versions_until(gap.entity, *gap.versions.end());
            }
        }
    }

    fn forget_versions_until(&mut self, id: u64, version: i64) {
        if let Some(entity) = self.table.get(id) {
            entity.forget_versions_until(version);
        }
    }

    /// Handles the gaps of an entity whose record replaced its `previous` state.
    #[inline]
    pub(super) fn reset_gaps(&mut self, context: &RecordContext, previous: &Entity) {
        let id = previous.id;
        if self.unobserved_versions.has_entity(id) {
            (self.unobserved_versions).remove_gaps(self.unobserved_versions.list_entity_gaps(id));
        }
        if previous.has_flag(Flag::Empty) && context.event.body != Body::Tombstone {
            return;
        }
        // On other partitions, a version may be from before or after the reset.
        self.has_unobserved_records = true;
        for gap_id in self.gaps.list_entity_gaps(id) {
            if let Some(gap) = self.gaps.remove_gap(gap_id, GapState::Expired)
                && !gap.confirmed
            {
                self.defer_finding(id, DeferredKind::UnlessSplit(gap.finding));
            }
        }
    }
}
