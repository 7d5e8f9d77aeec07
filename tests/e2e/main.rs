//! End-to-end tests of the binary against real Kafka, Prometheus and Alertmanager.

#![allow(
    clippy::disallowed_methods,
    reason = "tests measure with their own clock"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod alerting;
mod broker_load;
mod compat;
mod daemon;
mod demo;
mod faults;
mod freshness;
mod groups;
mod keys;
mod lag;
mod ordering;
mod pipelines;
mod policy;
mod process;
mod protocol;
mod remedies;
mod scale;
mod security;
mod web;
