//! The oldest open transaction of a partition.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BrokerId, Name, Offset, Partition, Time};

/// An optional field is `None` until it is fetched, or without the ACL that it needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Transaction {
    /// The partition's last stable offset.
    pub first_offset: Offset,
    pub producer_id: Option<i64>,
    #[schema(value_type = Option<String>)]
    pub transactional_id: Option<Name>,
    /// The wall-clock start time of the transaction, from the transaction coordinator.
    pub started_at: Option<Time>,
}

impl Transaction {
    pub fn new(first_offset: Offset) -> Self {
        Self {
            first_offset,
            producer_id: None,
            transactional_id: None,
            started_at: None,
        }
    }
}

/// A request for the oldest transaction that is open below `high_watermark`.
#[derive(Debug, Clone)]
pub struct TransactionQuery {
    pub topic: Name,
    pub partition: Partition,
    pub leader: BrokerId,
    pub high_watermark: Offset,
    /// The producer is looked up only if the transaction starts at this offset.
    pub describe_at: Option<Offset>,
}
