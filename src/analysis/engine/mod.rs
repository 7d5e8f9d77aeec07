//! The state machine of one cluster. It has three entry points: `apply` takes an observation,
//! `evaluate` updates statuses and plans fetches, and `build_snapshot` reads the result.

mod apply;
mod availability;
mod driver;
mod evaluate;
mod history;
mod messages;
mod pipelines;
mod plan;
mod probe_plan;
mod snapshot;
mod state;
mod transactions;
mod truncation;

pub use driver::Driver;
pub use messages::{Actions, FetchJob, Observation, PollRequest, Request};
pub use state::EngineOptions;
