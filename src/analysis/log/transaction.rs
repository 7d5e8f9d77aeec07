//! Caches the description of a partition's oldest open transaction.

use std::time::Duration;

use crate::model::{Offset, Time, Transaction};

#[derive(Debug, Default)]
pub struct TransactionCache {
    transaction: Option<Box<Transaction>>,
    described_at: Option<Time>,
}

impl TransactionCache {
    /// Returns the transaction if it starts at `offset`.
    pub fn find_transaction_at_offset(&self, offset: Offset) -> Option<&Transaction> {
        (self.transaction.as_deref()).filter(|transaction| transaction.first_offset == offset)
    }

    /// An incomplete description is requested again once per `window`, since brokers log each
    /// denial.
    pub fn needs_description(&self, offset: Offset, now: Time, window: Duration) -> bool {
        self.find_transaction_at_offset(offset)
            .is_some_and(|transaction| transaction.started_at.is_none())
            && self.described_at.is_none_or(|time| now - time >= window)
    }

    /// `describe_at` is the field of the query that returned `transaction`. Returns true if
    /// `transaction` was already cached.
    pub fn update(
        &mut self,
        transaction: Option<Transaction>,
        describe_at: Option<Offset>,
        now: Time,
    ) -> bool {
        let first_offset = transaction
            .as_ref()
            .map(|transaction| transaction.first_offset);
        let is_cached = first_offset
            .and_then(|offset| self.find_transaction_at_offset(offset))
            .is_some();
        if !is_cached
            || transaction
                .as_ref()
                .is_some_and(|new| new.producer_id.is_some())
        {
            (self.transaction, self.described_at) = (transaction.map(Box::new), None);
        }
        if describe_at.is_some() && describe_at == first_offset {
            self.described_at = Some(now);
        }
        is_cached
    }
}
