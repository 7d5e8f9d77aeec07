//! Estimates the size of each topic's batches, since a fetch smaller than a batch returns nothing.

use std::time::Duration;

use foldhash::HashMap;

use crate::model::{FetchPurpose, Name, Time};

/// The Java producer's default `batch.size`.
pub const DEFAULT_BATCH_BYTES: u64 = 16 << 10;
const EXPIRY: Duration = Duration::from_secs(600);

/// For each topic, decaying maxima of the observed sizes, and the time of the latest one. Probes and
/// samples have an estimate each, since old and recent batches can differ in size.
#[derive(Default)]
pub struct BatchSizes(HashMap<Name, ([u64; 2], Time)>);

fn get_estimate_index(purpose: FetchPurpose) -> usize {
    usize::from(purpose == FetchPurpose::Probe)
}

impl BatchSizes {
    pub fn get_batch_bytes(&self, topic: &str, purpose: FetchPurpose) -> Option<u64> {
        Some(self.0.get(topic)?.0[get_estimate_index(purpose)])
    }

    /// Returns a fetch size that is likely to include one complete batch of `topic`.
    pub fn get_fetch_bytes(&self, topic: &str, purpose: FetchPurpose) -> u64 {
        (self.get_batch_bytes(topic, purpose)).map_or(DEFAULT_BATCH_BYTES, |size| size + size / 16)
    }

    pub fn record_batch_size(&mut self, topic: &Name, purpose: FetchPurpose, size: u64, now: Time) {
        let (estimates, updated_at) = self.0.entry(topic.clone()).or_insert(([size; 2], now));
        let estimate = &mut estimates[get_estimate_index(purpose)];
        (*estimate, *updated_at) = (size.max(*estimate - *estimate / 8), now);
    }

    pub fn remove_expired_topics(&mut self, now: Time) {
        (self.0).retain(|_, &mut (_, updated_at)| now - updated_at < EXPIRY);
    }
}
