//! Probes: small fetches that find the next deliverable record of a partition.

use std::time::Duration;

use super::{BrokerId, Name, Offset, Partition, Reason, RecordRun, RunBuilder, Timestamp, TopicId};

/// The number of records cached from a `read_ahead` probe. The response already contains them, and
/// they provide the age for later commits.
pub const READ_AHEAD_RECORDS: usize = 128;

/// The same for records that predate the watermark history, which have no other source of an age.
pub const OLD_READ_AHEAD_RECORDS: usize = 16_384;

/// Their timestamps are stored with a resolution of this fraction of the poll interval.
const RESOLUTION_DIVISOR: u32 = 16;
const MAX_RESOLUTION: Duration = Duration::from_secs(1);

/// A record and the two successors that show whether its timestamp is an outlier.
pub const ORDER_CHECK_RECORDS: usize = 3;

/// The partition, leader and offset to fetch from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LogPosition {
    pub topic: Name,
    pub topic_id: TopicId,
    pub partition: Partition,
    pub leader: BrokerId,
    pub offset: Offset,
}

/// A request for the first deliverable record at or after `from`.
#[derive(Debug, Clone, PartialEq)]
pub struct Probe {
    pub from: LogPosition,
    /// The high watermark at planning time. `Drained` requires the fetch to reach it.
    pub high_watermark: Offset,
    /// True if the subsequent records are needed too, which makes the fetch larger.
    pub read_ahead: bool,
    /// True if `from` is below the first high watermark in the partition's history.
    pub predates_history: bool,
    /// True if the result depends on the record's timestamp, which is then compared with others.
    pub checks_order: bool,
    /// True if only an undeclared group without members or new commits needs the result.
    pub is_inactive: bool,
}

impl Probe {
    /// Returns the number of records to return, if the response contains that many.
    pub fn get_max_records(&self) -> usize {
        match self.checks_order && self.predates_history {
            true => OLD_READ_AHEAD_RECORDS,
            false => self.get_expected_records(),
        }
    }

    /// Returns the number of records that determines the size of the fetch.
    pub fn get_expected_records(&self) -> usize {
        match (self.read_ahead, self.checks_order) {
            (true, _) => READ_AHEAD_RECORDS,
            (false, true) => ORDER_CHECK_RECORDS,
            (false, false) => 1,
        }
    }

    /// Records within the history keep exact timestamps, since they measure the producer delay.
    pub fn create_run_builder(&self, poll_interval: Duration) -> RunBuilder {
        RunBuilder::new(match self.predates_history {
            true => MAX_RESOLUTION.min(poll_interval / RESOLUTION_DIVISOR),
            false => Duration::ZERO,
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum ProbeOutcome {
    /// The first deliverable records, in order. Never empty.
    Records(Vec<RecordRun>),
    /// No record is deliverable below this offset, which is the end of the log.
    Drained(Offset),
    /// No record is deliverable below this offset, which is in an open transaction.
    Blocked(Offset, Option<Timestamp>),
    Failed(Reason),
}
