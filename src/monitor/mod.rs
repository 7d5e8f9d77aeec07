//! Runs the engine against a Kafka cluster. This layer owns every thread that polls or fetches.

mod audit;
mod event_log;
mod fetch_worker;
mod handle;
pub mod logging;
pub mod one_shot;
mod options;
mod poll_worker;
mod probe_runner;
mod sampler;
mod snapshot_store;
mod worker;

pub use handle::Monitor;
pub use options::MonitorOptions;
