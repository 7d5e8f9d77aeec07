//! Per-partition log state: offset arrival times and probe results.

mod age_estimation;
mod delay;
mod history;
mod partition;
mod probe_cache;
mod recent_rate;
mod silence;
mod timestamp_order;
mod topic;
mod transaction;

pub use age_estimation::{PendingRecord, find_pending_record};
pub use history::Arrival;
pub use partition::{PartitionLog, RetainedRanges};
pub use timestamp_order::{TimestampCorrector, TimestampLookup};
pub use topic::TopicState;

use crate::model::{ClockOffset, Time, Timestamp};

/// The start of 2011. An earlier timestamp indicates an unset field or a value in seconds.
const MIN_VALID_TIMESTAMP: Timestamp = Timestamp(1_293_840_000_000);

/// Converts `timestamp` to monotonic time, unless it is below `MIN_VALID_TIMESTAMP`.
fn validate_timestamp(timestamp: Timestamp, clock_offset: ClockOffset) -> Option<Time> {
    (timestamp >= MIN_VALID_TIMESTAMP).then_some(clock_offset.to_monotonic_time(timestamp))
}
