//! Selects the confirmed gaps of a topic that are listed as findings.

use std::collections::VecDeque;

use super::counters::LatestFindings;
use super::counters::RawFinding;
use crate::model::GapState;

/// Listing the oldest open gaps means that a later gap never replaces one of them.
pub const MAX_OLDEST_OPEN: usize = 950;
const MAX_NEWEST_OPEN: usize = 50;
const MAX_ENDED: usize = 200;

#[derive(Default)]
pub struct GapListing {
    /// The closed and expired gaps, in the order in which they ended.
    ended: VecDeque<RawFinding>,
    unreported: LatestFindings,
    /// False initially, so that the first listing replaces that of a previous audit of the topic.
    is_unchanged: bool,
}

impl GapListing {
    pub fn add_gap(&mut self, gap: RawFinding) {
        self.unreported.add_finding(gap);
        self.is_unchanged = false;
    }

    pub fn end_gap(&mut self, mut gap: RawFinding, final_state: GapState) {
        gap.state = Some(final_state);
        let is_same_gap = |other: &RawFinding| {
            (other.partition, other.offset, other.seen) == (gap.partition, gap.offset, gap.seen)
        };
        for other in &mut self.unreported.0 {
            if is_same_gap(other) {
                other.state = gap.state;
            }
        }
        if self.ended.len() == MAX_ENDED {
            self.ended.pop_front();
        }
        self.ended.push_back(gap);
        self.is_unchanged = false;
    }

    /// Returns the latest gaps since the last call.
    pub fn take_unreported(&mut self) -> VecDeque<RawFinding> {
        std::mem::take(&mut self.unreported.0)
    }

    /// Returns the gaps to list if any has changed since the last call. `open_gaps` is oldest first.
    pub fn take_changed(
        &mut self,
        mut open_gaps: impl DoubleEndedIterator<Item = RawFinding>,
    ) -> Option<Vec<RawFinding>> {
        if std::mem::replace(&mut self.is_unchanged, true) {
            return None;
        }
        let mut listed: Vec<_> = open_gaps.by_ref().take(MAX_OLDEST_OPEN).collect();
        listed.extend(open_gaps.rev().take(MAX_NEWEST_OPEN));
        listed.extend(&self.ended);
        Some(listed)
    }
}
