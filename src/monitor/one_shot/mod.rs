//! The Kafka calls behind the commands that inspect a cluster once and exit.

mod acls;
mod check;
mod cost;
mod draft;
mod keys;
mod observer;
mod snapshot;

pub use super::audit::audit_history;
pub use check::check_cluster;
pub use draft::draft_policy;
pub use keys::{KeyRange, analyze_keys};
pub use observer::Observer;
