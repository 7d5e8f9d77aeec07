//! Tracks one committed offset across polls, distinguishing rewinds and expiry from races.

use crate::analysis::log::PartitionLog;
use crate::model::{BrokerId, Offset, Time};

/// The id with which Kafka represents an unknown broker. An `Option` would take twice the memory.
const NO_BROKER: BrokerId = -1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CommitChange {
    Unchanged,
    /// The number of offsets advanced.
    Advanced(u64),
    /// The offset changed, but is not above `max_offset`. A resumed broker can briefly return stale
    /// commits.
    BelowMaximum,
    /// The offset is below the previous maximum (the value), as reported by the coordinator that
    /// returned that maximum or in two consecutive polls.
    Rewound(Offset),
}

#[derive(Debug, Clone, Copy)]
pub struct CommitTracker {
    pub offset: Offset,
    /// The time when the current `offset` was first observed.
    pub changed_at: Time,
    pub has_changed: bool,
    /// True once the commit has been observed with no uncounted expired offsets.
    pub seen_without_loss: bool,
    max_offset: Offset,
    /// The broker that last returned `max_offset`, or `NO_BROKER`.
    max_offset_coordinator: BrokerId,
    /// Expired offsets below this offset have already been counted.
    expiry_counted_to: Offset,
}

impl CommitTracker {
    pub fn new(offset: Offset, coordinator: Option<BrokerId>, now: Time) -> Self {
        Self {
            offset,
            changed_at: now,
            has_changed: false,
            seen_without_loss: false,
            max_offset: offset,
            max_offset_coordinator: coordinator.unwrap_or(NO_BROKER),
            expiry_counted_to: Offset(0),
        }
    }

    /// An advance beyond `high_watermark`, if that is known, does not count as progress.
    pub fn update_offset(
        &mut self,
        offset: Offset,
        coordinator: Option<BrokerId>,
        high_watermark: Option<Offset>,
        now: Time,
    ) -> CommitChange {
        let previous = std::mem::replace(&mut self.offset, offset);
        if offset != previous {
            (self.changed_at, self.has_changed) = (now, true);
        }
        // Only a former coordinator can return a stale commit.
        let is_rewound = offset < self.max_offset
            && (previous < self.max_offset || coordinator == Some(self.max_offset_coordinator));
        if offset >= self.max_offset || is_rewound {
            self.max_offset_coordinator = coordinator.unwrap_or(NO_BROKER);
        }
        if offset > self.max_offset {
            let clamped =
                high_watermark.map_or(offset, |high_watermark| offset.min(high_watermark));
            CommitChange::Advanced(
                (clamped - std::mem::replace(&mut self.max_offset, offset)).max(0) as u64,
            )
        } else if is_rewound {
            // Deleted records that the group consumed before the rewind do not count as data loss.
            self.expiry_counted_to = self.expiry_counted_to.max(self.max_offset);
            CommitChange::Rewound(std::mem::replace(&mut self.max_offset, offset))
        } else if offset != previous {
            CommitChange::BelowMaximum
        } else {
            CommitChange::Unchanged
        }
    }

    /// Lowers an overestimated offset to at most `limit`, without counting that as an offset
    /// change.
    pub fn apply_upper_bound(&mut self, limit: Offset) {
        if limit < self.offset {
            if self.max_offset == self.offset {
                self.max_offset = limit;
            }
            self.offset = limit;
        }
    }

    /// True if the log start offset is above both the commit and `expiry_counted_to`.
    pub fn check_expiry(&mut self, log: &PartitionLog) -> bool {
        self.seen_without_loss |= log
            .log_start
            .or(log.history.get_high_watermark())
            .is_some_and(|start| self.max_offset.max(self.expiry_counted_to) >= start);
        let Some(start) = log.log_start else {
            return false;
        };
        if self.max_offset >= start {
            self.expiry_counted_to = start;
        }
        self.expiry_counted_to < start
    }

    /// Returns the number of offsets deleted before being consumed. `refetched_commit` must have
    /// been fetched after the log start offset.
    pub fn count_expired_offsets(&mut self, refetched_commit: Offset, log: &PartitionLog) -> i64 {
        let Some(start) = log.log_start else { return 0 };
        let from = refetched_commit
            .max(self.max_offset)
            .max(std::mem::replace(&mut self.expiry_counted_to, start));
        log.probe_cache.count_outside_holes(from..start)
    }
}
