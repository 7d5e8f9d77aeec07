//! Fetches and caches the schemas of a Confluent-compatible schema registry, on background threads.

mod cache;
mod client;
mod compile;
mod index;
mod listing;
mod scan;
mod subject;
mod task;

pub use cache::{ONE_SHOT_TIMEOUT, SchemaCache};
pub use client::RegistryOptions;
pub use task::SpawnThread;

#[cfg(test)]
mod tests;
