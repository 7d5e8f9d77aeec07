//! Tracks missing versions until they arrive or expire.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::counters::RawFinding;
use super::gap_listing::{GapListing, MAX_OLDEST_OPEN};
use crate::model::{GapState, Partition, Time};

/// The memory use of a gap with one range, including map overhead.
pub const GAP_BYTES: usize = 320;

/// A sequence number in order of detection.
pub type GapId = u64;

pub struct Gap {
    pub entity: u64,
    pub finding: RawFinding,
    /// An unconfirmed gap may be an artifact of the order in which partitions were consumed.
    pub confirmed: bool,
    pub versions: RangeInclusive<i64>,
    /// Whether the entity was split, in which case the gap is not in one partition's log order.
    is_split: bool,
    /// The number of contiguous ranges in `versions` that are still missing.
    range_count: u32,
}

/// The result of receiving a missing version.
pub struct FillResult {
    /// Whether the version followed the gap on the same partition, which confirms the gap.
    pub in_log_order: bool,
    /// The gap's finding, if this version confirms the gap.
    pub confirms: Option<RawFinding>,
    /// Whether the received version was the last version missing from a confirmed gap.
    pub closes: bool,
}

#[derive(Default)]
pub struct GapTracker {
    gaps: BTreeMap<GapId, Gap>,
    /// Maps (entity, last version) of each missing range to (first version, gap id).
    ranges: BTreeMap<(u64, i64), (i64, GapId)>,
    next_id: GapId,
    confirmed_count: u64,
    pub listing: GapListing,
}

impl GapTracker {
    /// Counts ranges too, because a fill can split a gap and each range uses memory.
    pub fn len(&self) -> usize {
        self.gaps.len().max(self.ranges.len())
    }

    pub fn get_confirmed_count(&self) -> u64 {
        self.confirmed_count
    }

    pub fn open_gap(
        &mut self,
        entity: u64,
        versions: RangeInclusive<i64>,
        finding: RawFinding,
        is_split: bool,
    ) -> GapId {
        self.next_id += 1;
        self.ranges
            .insert((entity, *versions.end()), (*versions.start(), self.next_id));
        let gap = Gap {
            entity,
            finding,
            confirmed: false,
            versions,
            is_split,
            range_count: 1,
        };
        self.gaps.insert(self.next_id, gap);
        self.next_id
    }

    /// `partition` is that of the record, or `None` if its entity is split.
    pub fn fill_version(
        &mut self,
        entity: u64,
        version: i64,
        partition: Option<Partition>,
    ) -> Option<FillResult> {
        let mut ranges = self.ranges.range((entity, version)..=(entity, i64::MAX));
        let (&(_, last), &(first, gap_id)) =
            ranges.next().filter(|(_, (first, _))| *first <= version)?;
        let gap = self.gaps.get(&gap_id)?;
        let in_log_order = !gap.is_split && Some(gap.finding.partition) == partition;
        let confirms = in_log_order.then(|| self.confirm_gap(gap_id)).flatten();
        let gap = self.gaps.get_mut(&gap_id)?;
        self.ranges.remove(&(entity, last));
        gap.range_count -= 1;
        if first < version {
            self.ranges.insert((entity, version - 1), (first, gap_id));
            gap.range_count += 1;
        }
        if version < last {
            self.ranges.insert((entity, last), (version + 1, gap_id));
            gap.range_count += 1;
        }
        let closes = gap.range_count == 0 && gap.confirmed;
        if gap.range_count == 0 {
            self.remove_gap(gap_id, GapState::Closed);
        }
        Some(FillResult {
            in_log_order,
            confirms,
            closes,
        })
    }

    /// Returns the finding of a gap that is open and was not yet confirmed.
    pub fn confirm_gap(&mut self, gap_id: GapId) -> Option<RawFinding> {
        let gap = self.gaps.get_mut(&gap_id).filter(|gap| !gap.confirmed)?;
        gap.confirmed = true;
        self.confirmed_count += 1;
        gap.finding.state = Some(GapState::Open);
        self.listing.add_gap(gap.finding);
        Some(gap.finding)
    }

    pub fn get_unconfirmed_gap(&self, gap_id: GapId) -> Option<&Gap> {
        self.gaps.get(&gap_id).filter(|gap| !gap.confirmed)
    }

    /// A confirmed gap stays listed with `final_state`.
    pub fn remove_gap(&mut self, gap_id: GapId, final_state: GapState) -> Option<Gap> {
        let gap = self.gaps.remove(&gap_id)?;
        if gap.confirmed {
            self.confirmed_count -= 1;
            self.listing.end_gap(gap.finding, final_state);
        }
        let key_range = (gap.entity, *gap.versions.start())..=(gap.entity, *gap.versions.end());
        self.ranges
            .extract_if(key_range, |_, (_, id)| *id == gap_id)
            .for_each(drop);
        Some(gap)
    }

    #[inline]
    pub fn has_entity(&self, entity: u64) -> bool {
        self.has_version_from(entity, i64::MIN)
    }

    /// Whether a version of `entity` at or above `version` is missing.
    #[inline]
    pub fn has_version_from(&self, entity: u64, version: i64) -> bool {
        let entity_keys = (entity, version)..=(entity, i64::MAX);
        !self.ranges.is_empty() && self.ranges.range(entity_keys).next().is_some()
    }

    pub fn list_entity_gaps(&self, entity: u64) -> Vec<GapId> {
        let ranges = self.ranges.range((entity, i64::MIN)..=(entity, i64::MAX));
        ranges.map(|(_, &(_, gap_id))| gap_id).collect()
    }

    pub fn remove_gaps(&mut self, gap_ids: Vec<GapId>) {
        for gap_id in gap_ids {
            self.remove_gap(gap_id, GapState::Expired);
        }
    }

    pub fn find_gaps(&self, predicate: impl Fn(&Gap) -> bool) -> Vec<GapId> {
        let gaps = self.gaps.iter().filter(|(_, gap)| predicate(gap));
        gaps.map(|(&gap_id, _)| gap_id).collect()
    }

    /// Removes the confirmed gaps whose records arrived at or before `cutoff`.
    pub fn expire_gaps(&mut self, cutoff: Time) {
        self.remove_gaps(self.find_gaps(|gap| gap.confirmed && gap.finding.at <= cutoff));
    }

    /// Returns one eighth of the gaps, oldest first, but not the oldest listed ones.
    pub fn select_gaps_to_evict(&self) -> Vec<GapId> {
        let retained_count = MAX_OLDEST_OPEN.min(self.gaps.len() / 8);
        let gap_ids = self.gaps.keys().skip(retained_count).copied();
        gap_ids.take(self.gaps.len().div_ceil(8)).collect()
    }

    /// Returns the gaps to list, or `None` if no gap has changed since the last call.
    pub fn take_changed_listing(&mut self) -> Option<Vec<RawFinding>> {
        let open_gaps = self.gaps.values().filter(|gap| gap.confirmed);
        self.listing.take_changed(open_gaps.map(|gap| gap.finding))
    }
}
