//! The Kafka clients: admin requests, polling and record fetching.

mod admin;
mod auth;
mod availability;
mod client_config;
mod consumed_topics;
mod empty_fetches;
pub mod fetch_size;
mod fetcher;
mod ffi;
mod group_tracker;
mod options;
mod poller;
pub mod prober;
mod rate_limiter;
pub mod recent;
pub mod records;
mod timestamp_lookup;
mod topology_cache;

pub use admin::Admin;
pub use admin::offsets::{Lookup, PartitionLeader};
pub use auth::Token;
pub use client_config::Connection;
#[cfg(test)]
pub(crate) use client_config::pki;
pub use fetcher::{FetchOutcome, Fetcher};
pub use ffi::{consumer, set_batch_scheduling};
pub use options::{ClientOptions, FetchBudget};
pub use poller::Poller;
pub use timestamp_lookup::find_offsets_by_timestamp;
