//! The catalog of all metrics, and the counters of kfresh's own work.

pub mod catalog;
pub mod self_metrics;
