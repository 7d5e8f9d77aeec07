//! The state of the ordering audit: which topics are consumed, from which offsets, and with what
//! coverage. `monitor::audit` fetches the records, and `ordering` checks them.

mod cursor;
mod held_records;
mod lookback;
mod lookback_budget;
mod options;
mod pipeline;
mod positions;
mod report;
mod retry_topic;
mod topic;
mod topic_set;

pub use cursor::{FetchPosition, LogOffsets, OffsetQuery, PartitionCursor};
pub use options::{AuditOptions, AuditTarget};
pub use pipeline::AuditPipeline;
pub use positions::TopicLookup;
pub use report::LatestReport;
pub use topic::TopicAuditState;
pub use topic_set::AuditedTopics;
