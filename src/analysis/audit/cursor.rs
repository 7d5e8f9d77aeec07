//! The fetch position of one audited partition.

use crate::analysis::ordering::{ArrivalTracker, StartBoundary};
use crate::model::{HighWatermarkSample, Offset, Reason, Time};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FetchPosition {
    /// The offset must be looked up before the partition is fetched.
    Unresolved(OffsetQuery),
    /// The offset is resolved, but the partition is not being fetched.
    Paused(Offset),
    /// The record at this offset waits for its schema.
    Held(Offset),
    Fetching(Offset),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OffsetQuery {
    LogStart,
    /// The first record at or after this time.
    AtTime(Time),
    /// Like `AtTime`, or the first offset on the broker's own disk if that is lower.
    LocalStartOrTime(Time),
    /// This offset, unless records were deleted or the log was truncated after the record.
    Resume(Offset, Option<LastRecord>),
    /// The end of the batch that contains this offset.
    AfterBatch(Offset),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LastRecord {
    pub offset: Offset,
    pub leader_epoch: i32,
}

/// The result of an `OffsetQuery`.
#[derive(Debug, Clone, Copy)]
pub struct LogOffsets {
    pub log_start: Offset,
    /// The first offset that is not only in tiered storage.
    pub local_start: Offset,
    /// The last stable offset, if the query's time matched a record.
    pub last_stable: Option<Offset>,
    pub high_watermark: HighWatermarkSample,
    /// The offset at the query's time, or the end offset of its leader epoch or batch.
    pub matched: Option<Offset>,
}

/// What precedes a resolved offset.
#[derive(Debug, PartialEq)]
pub enum StartKind {
    Initial(StartBoundary),
    /// The previous record.
    Continued,
    /// This number of offsets, which were deleted before they were consumed.
    Deleted(u64),
    /// This number of offsets, whose batch is unreadable.
    UnreadableBatch(u64),
    /// The records that were consumed from this offset on are no longer in the log.
    Truncated(Offset),
}

pub struct PartitionCursor {
    pub position: FetchPosition,
    pub arrivals: ArrivalTracker,
    /// The high watermark from the latest poll.
    pub high_watermark: Result<Offset, Reason>,
    /// The first observed high watermark. Lower offsets are the lookback.
    pub lookback_end: Option<Offset>,
    /// The offset at the time of the initial query. Skipping later offsets reduces coverage.
    pub recent_start: Option<Offset>,
    /// Whether `position` is known to be at or above the last stable offset.
    pub at_eof: bool,
    /// Why the last fetch or lookup failed, if nothing has been delivered since.
    pub error: Option<Reason>,
    /// The time of the offset lookup, until it is compared with the first record's timestamp.
    pub lookup_time: Option<Time>,
    /// The record before `position`, if its leader epoch is known.
    pub last_record: Option<LastRecord>,
    /// True until the first record after a start. librdkafka detects a truncation only from then on.
    pub is_restarted: bool,
}

impl PartitionCursor {
    pub fn new(query: OffsetQuery, arrivals: ArrivalTracker) -> Self {
        Self {
            position: FetchPosition::Unresolved(query),
            arrivals,
            high_watermark: Err(Reason::Pending),
            lookback_end: None,
            recent_start: None,
            at_eof: false,
            error: None,
            lookup_time: None,
            last_record: None,
            is_restarted: false,
        }
    }

    pub fn apply_high_watermark(&mut self, end: Result<HighWatermarkSample, Reason>) {
        self.high_watermark = end.map(|end| end.offset);
        if let Ok(end) = end {
            self.lookback_end.get_or_insert(end.offset);
            self.arrivals.add_high_watermark(end);
        }
        if let Some(offset) = self.get_offset() {
            self.arrivals.advance_position(offset);
        }
    }

    pub fn get_offset(&self) -> Option<Offset> {
        use FetchPosition::*;
        match self.position {
            Paused(offset) | Held(offset) | Fetching(offset) => Some(offset),
            Unresolved(_) => None,
        }
    }

    pub fn is_fetching(&self) -> bool {
        matches!(self.position, FetchPosition::Fetching(_))
    }

    /// Whether new records on the partition are being checked.
    pub fn is_covered(&self) -> bool {
        let has_failed = self
            .error
            .is_some_and(|error| error == Reason::Denied || !self.arrivals.is_caught_up());
        self.is_fetching() && self.high_watermark.is_ok() && !has_failed
    }

    /// The number of lookback offsets not yet consumed.
    pub fn count_remaining_lookback_offsets(&self) -> u64 {
        let remaining = self
            .lookback_end
            .zip(self.get_offset())
            .map(|(end, offset)| end - offset);
        remaining.unwrap_or(0).max(0) as u64
    }

    /// Whether every committed record of the lookback has been consumed.
    pub fn is_lookback_complete(&self) -> bool {
        self.get_offset().is_some() && (self.at_eof || self.count_remaining_lookback_offsets() == 0)
    }

    pub fn pause(&mut self) {
        if let FetchPosition::Fetching(offset) = self.position {
            self.position = FetchPosition::Paused(offset);
        }
    }

    /// Pauses the partition at `offset`, which need not follow the last record.
    pub fn seek(&mut self, offset: Offset) {
        (self.position, self.last_record) = (FetchPosition::Paused(offset), None);
        (self.at_eof, self.error) = (false, None);
        self.arrivals.advance_position(offset);
    }

    pub fn resolve_position(&mut self, query: OffsetQuery, log: LogOffsets) -> StartKind {
        let end = log.high_watermark.offset.max(log.log_start);
        let (offset, start_kind) = match query {
            OffsetQuery::LogStart => (log.log_start, StartKind::Initial(StartBoundary::None)),
            OffsetQuery::AtTime(time) | OffsetQuery::LocalStartOrTime(time) => {
                let recent_start = log.matched.or(self.lookback_end).unwrap_or(end);
                self.recent_start = Some(recent_start);
                let offset = match query {
                    OffsetQuery::AtTime(_) => recent_start,
                    _ => recent_start.min(log.local_start),
                };
                let boundary = if offset <= log.log_start {
                    StartBoundary::None
                } else if offset < recent_start {
                    StartBoundary::Unknown
                } else {
                    self.lookup_time = Some(time);
                    StartBoundary::At(time)
                };
                (offset.max(log.log_start), StartKind::Initial(boundary))
            }
            OffsetQuery::Resume(offset, last_record) => {
                // Control records after `last_record` may also have been lost, and replaced by data.
                let valid_end = offset.min(end).min(log.matched.unwrap_or(offset));
                self.arrivals.truncate_samples(end);
                self.lookback_end = self.lookback_end.map(|offset| offset.min(end));
                let start_kind =
                    if last_record.map_or(offset > end, |last| last.offset >= valid_end) {
                        StartKind::Truncated(valid_end)
                    } else if offset < log.log_start {
                        StartKind::Deleted((log.log_start - offset) as u64)
                    } else {
                        StartKind::Continued
                    };
                (valid_end.max(log.log_start), start_kind)
            }
            OffsetQuery::AfterBatch(offset) => {
                let batch_end = log.matched.unwrap_or(end).max(offset + 1);
                (
                    batch_end,
                    StartKind::UnreadableBatch((batch_end - offset) as u64),
                )
            }
        };
        self.seek(offset);
        // A fetch above the last stable offset never reports the end of the partition.
        self.at_eof = log.last_stable.is_some_and(|stable| offset > stable);
        if let Some(leader_epoch) = log.high_watermark.leader_epoch.filter(|_| offset == end) {
            self.last_record = Some(LastRecord {
                offset: Offset(end.0 - 1),
                leader_epoch,
            });
        }
        start_kind
    }
}
