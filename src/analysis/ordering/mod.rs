//! Per-key order: gaps, reordering, duplicates and lifecycle transitions.

mod arrivals;
mod auditor;
mod batch;
mod checks;
mod counters;
mod deferred_findings;
mod entity;
mod evicted_filter;
mod eviction;
mod gap_listing;
mod gaps;
mod invalidation;
mod key_splits;
mod memory;
mod missing_versions;
mod partition;
mod record;
mod step_history;
mod table;
mod version_step;
mod wide_positions;

pub use arrivals::ArrivalTracker;
pub use auditor::Auditor;
pub use batch::EventBatch;
pub use partition::StartBoundary;
pub use record::RecordPosition;

#[cfg(test)]
mod tests;
