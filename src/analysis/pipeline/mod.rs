//! End-to-end freshness: the age of a group's data, counted from the first topic of its pipeline.

mod discovery;
mod graph;
mod history;
mod propagation;
mod streams;

pub(super) use discovery::Discovery;
pub use history::trace_path;
pub(super) use propagation::{evaluate_pipelines, is_failing};
