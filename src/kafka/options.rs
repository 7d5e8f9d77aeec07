//! The options of the Kafka clients.

use std::sync::Arc;

use super::Connection;
use crate::model::Name;

#[derive(Clone)]
pub struct ClientOptions {
    /// The `kafka_cluster` label of the clients' metrics and log lines.
    pub cluster: Name,
    pub connection: Arc<Connection>,
}

/// The limit on bytes fetched for probes and key samples together.
#[derive(Clone, Copy)]
pub struct FetchBudget {
    pub bytes_per_second: u64,
    /// A one-time allowance in addition to `bytes_per_second`, for probes only.
    pub startup_bytes: u64,
}
