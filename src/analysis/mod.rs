//! Computes snapshots from observations, without I/O or clock access.

pub mod audit;
mod consumer;
pub mod declared_consumers;
pub mod diagnosis;
pub mod drift;
mod engine;
pub mod field_inference;
mod findings;
pub mod group_rollup;
mod history;
pub mod policy_checks;
pub mod problems;

mod log;
pub mod ordering;
pub mod pipeline;
pub mod policy_draft;
pub mod skew;
mod timing;
mod topics;

pub use log::{TimestampCorrector, TimestampLookup};
use timing::MAX_FAILED_POLLS;
pub use timing::PollTiming;

pub use engine::{Actions, Driver, EngineOptions, FetchJob, Observation, PollRequest, Request};
