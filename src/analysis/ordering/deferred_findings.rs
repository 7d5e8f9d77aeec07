//! Defers a finding until the other partitions are consumed up to the same time.
//!
//! Versions 1 and 3 on one partition appear to be a gap until version 2 is consumed from another,
//! and partitions are consumed in arbitrary order.

use std::time::Duration;

use super::auditor::{Auditor, DeferredFinding, DeferredKind};
use super::counters::RawFinding;
use super::entity::Flag;
use super::gaps::GapId;
use crate::model::{FindingKind, GapState, Time};

/// The maximum delay between concurrently sent records arriving on different partitions.
const LINGER: Duration = Duration::from_secs(1);
/// Replaces `LINGER` for a split entity, which may have two producers.
const SPLIT_GRACE: Duration = Duration::from_secs(30);
/// How long an unreadable partition defers findings, if no entity is split.
const DEFERRAL_TIMEOUT: Duration = Duration::from_secs(60);

impl Auditor {
    pub(super) fn defer_finding(&mut self, entity: u64, kind: DeferredKind) {
        self.deferred.push_back(DeferredFinding {
            kind,
            entity,
            since: None,
        });
        // The margin prevents `evict_gaps` from evicting a gap that is not yet counted.
        while self.deferred.len() > self.max_gaps / 4 * 3
            && let Some(oldest) = self.deferred.pop_front()
        {
            self.resolve_finding(oldest, !self.has_split_entities());
        }
        self.evict_gaps();
    }

    /// Sets `since` to `now` on the findings deferred since the last call.
    pub fn timestamp_deferred_findings(&mut self, now: Time) {
        self.started_at.get_or_insert(now);
        let untimestamped = self
            .deferred
            .iter_mut()
            .rev()
            .take_while(|deferred| deferred.since.is_none());
        untimestamped.for_each(|deferred| deferred.since = Some(now));
    }

    /// All records that were in the log at `consumed_until` must have been consumed.
    pub fn resolve_deferred_findings(&mut self, now: Time, consumed_until: Option<Time>) {
        self.timestamp_deferred_findings(now);
        let linger = if self.partitions.len() > 1 {
            LINGER
        } else {
            Duration::ZERO
        };
        for deferred in std::mem::take(&mut self.deferred) {
            let since = deferred.since.unwrap_or(now);
            let delay = if self.is_split(deferred.entity) {
                SPLIT_GRACE
            } else {
                linger
            };
            if consumed_until >= Some(since + delay)
                || (now - since >= DEFERRAL_TIMEOUT && !self.has_split_entities())
            {
                self.resolve_finding(deferred, true);
            } else {
                self.deferred.push_back(deferred);
            }
        }
    }

    /// Resolves all deferred findings at the end of the input.
    pub fn flush_deferred_findings(&mut self) {
        for deferred in std::mem::take(&mut self.deferred) {
            self.resolve_finding(deferred, true);
        }
    }

    /// An entity whose state was discarded may have been split if any entity is.
    fn is_split(&mut self, id: u64) -> bool {
        let has_split_entities = self.has_split_entities();
        (self.table.get(id)).map_or(has_split_entities, |entity| entity.has_flag(Flag::Split))
    }

    fn resolve_finding(&mut self, deferred: DeferredFinding, all_consumed: bool) {
        let id = deferred.entity;
        match deferred.kind {
            DeferredKind::Gap(gap_id) => self.resolve_gap(id, gap_id, all_consumed),
            DeferredKind::UnlessTruncated(finding)
                if self.last_table_truncate_at >= Some(finding.previous_at - LINGER) => {}
            DeferredKind::UnlessSplit(finding) | DeferredKind::UnlessTruncated(finding) => {
                if !all_consumed || self.is_split(id) || self.is_inconclusive(id, &finding) {
                    return;
                }
                if finding.kind == FindingKind::SequenceGap {
                    self.gaps.listing.add_gap(finding);
                    self.gaps.listing.end_gap(finding, GapState::Expired);
                }
                self.counters.record_finding(finding);
            }
        }
    }

    fn resolve_gap(&mut self, id: u64, gap_id: GapId, all_consumed: bool) {
        let Some(gap) = self.gaps.get_unconfirmed_gap(gap_id) else {
            return;
        };
        let finding = gap.finding;
        if !all_consumed || self.is_inconclusive(id, &finding) {
            self.discard_gap(gap_id);
        } else if let Some(finding) = self.gaps.confirm_gap(gap_id) {
            self.counters.record_finding(finding);
        }
    }

    /// Whether unobserved records on other partitions may lie between the entity's previous record
    /// and that of `finding`.
    fn is_inconclusive(&mut self, id: u64, finding: &RawFinding) -> bool {
        let has_split_entities = self.has_split_entities();
        let margin = SPLIT_GRACE * u32::from(has_split_entities);
        let (start, end) = (finding.previous_at - margin, finding.at + margin);
        let may_be_evicted = self.eviction.last_eviction_at >= Some(start)
            && (self.table.get(id)).is_none_or(|entity| entity.has_flag(Flag::Incomplete));
        if has_split_entities && (may_be_evicted || self.last_hole_at >= Some(start)) {
            return true;
        }
        if !self.has_unobserved_records {
            return false;
        }
        let other_partitions = (self.partitions.iter().enumerate())
            .filter(|&(index, _)| index != finding.partition.as_index());
        let unattributed_count: u64 = other_partitions
            .map(|(_, state)| (state.unattributed).count_increase(start.0.saturating_sub(1), end.0))
            .sum();
        unattributed_count >= finding.missing_count.into() || self.is_split(id)
    }
}
