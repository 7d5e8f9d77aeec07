//! The workloads, autoscalers and scores that the simulation in `tests/simulation/scaling/` shares.

pub mod autoscaler;
pub mod score;
pub mod workload;
