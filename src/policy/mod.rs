//! Loads the policy, and resolves what it declares for each topic and consumer group.

mod files;
mod lookup;
mod merge;
mod pattern_index;
mod resolve;
mod resolved;
mod schema;
mod shard_keys;
pub mod syntax;
mod validate;
mod watcher;

pub use lookup::Policy;
pub use resolved::*;
pub use watcher::Watcher;

#[cfg(test)]
mod tests;
