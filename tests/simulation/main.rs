//! Drives the analysis with a simulated cluster and clock, so that simulated hours run in
//! milliseconds.

mod api;
mod availability;
mod diagnosis;
mod exposition;
mod golden;
mod history;
mod log_order;
mod long_spans;
#[path = "../harness/openapi.rs"]
mod openapi;
mod owners;
mod pipelines;
mod problems;
mod property;
mod races;
mod resizes;
mod routes;
mod scaling;
mod share_groups;
mod silence;
mod simulation;
mod slo;
mod transactions;
