//! Lag, freshness, status and symptoms, from a partition up to a group.

mod assessment;
mod backlog;
mod commit;
mod group;
mod member;
mod membership;
mod partition;
mod progress;
mod rollup;
mod scaling;
mod share;
mod slo;
mod stall_timer;
mod status;
mod subscription;
mod throughput;

pub use group::GroupState;
pub use subscription::Subscription;
