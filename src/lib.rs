//! Monitors Kafka consumer freshness, partition skew and per-key ordering.
//!
//! `docs/design.md` describes the layers, and `tests/architecture` enforces their import order.

// The print macros panic when the stream is closed or full.
#![deny(clippy::print_stdout, clippy::print_stderr, clippy::dbg_macro)]

pub mod analysis;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod decode;
pub mod demo;
pub mod http;
pub mod kafka;
pub mod metrics;
pub mod model;
pub mod monitor;
pub mod policy;
pub mod report;
pub mod schema_registry;
pub mod support;
