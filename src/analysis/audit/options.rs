//! The audit's options, and the topics that it consumes.

use std::sync::Arc;
use std::time::Duration;

use crate::analysis::declared_consumers::RetryProducer;
use crate::model::{Retention, TopicMetadata};
use crate::policy::TopicPolicy;
use crate::support::key_hasher::KeyHasher;

#[derive(Clone)]
pub struct AuditOptions {
    pub key_hasher: KeyHasher,
    /// The limit on per-entity state, for all topics together.
    pub max_memory_bytes: u64,
    pub max_payload_bytes: u64,
    /// How far before start-up the audit begins. If `None`, only `max_lookback_bytes` limits it.
    pub lookback: Option<Duration>,
    /// The limit on bytes fetched for `lookback`, for all topics together.
    pub max_lookback_bytes: u64,
    pub gap_expiry: Duration,
}

/// A topic that has an ordering or key check, or that is the retry topic of an ordered consumer.
pub struct AuditTarget {
    pub metadata: TopicMetadata,
    pub policy: Arc<TopicPolicy>,
    /// `None` until it has been fetched, or if DescribeConfigs is denied.
    pub retention: Option<Retention>,
    pub retry_producers: Vec<RetryProducer>,
}
