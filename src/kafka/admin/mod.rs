//! An asynchronous client for Kafka's metadata, group, offset, transaction, config and fetch requests.
//!
//! To add a request type, add a row to `request.rs` and call `Client::send_to_brokers`.

mod blocking;
mod by_partition;
mod client;
mod codec;
pub mod commits;
mod connection;
pub(super) mod epochs;
mod error;
pub mod fetch;
pub mod groups;
pub mod members;
pub mod offsets;
mod pool;
mod request;
pub mod share_offsets;
pub mod topics;
pub mod topology;
pub mod transactions;
mod transport;

pub use blocking::Admin;
pub use client::Client;
