//! What is retained of evicted entities, and the estimate of their effect on coverage.
//!
//! A sample of the idle entities, chosen by hash, is never evicted. Its returning entities measure
//! how many evicted ones return, and it keeps part of a cyclic workload checked.

use super::entity::Entity;
use super::evicted_filter::EvictedFilter;
use crate::model::Time;

const HASH_RANGE: u64 = 1 << 32;

pub struct EvictionState {
    pub filter: EvictedFilter,
    /// The latest arrival time that had been consumed at the latest eviction.
    pub last_eviction_at: Option<Time>,
    /// An idle entity is retained if the low 32 bits of its id are below this. It never increases.
    pub sample_limit: u64,
    /// The estimated number of evicted entities that returned, minus those counted as unchecked.
    uncounted_returns: f64,
    pub max_bytes: usize,
}

impl Default for EvictionState {
    fn default() -> Self {
        Self {
            filter: EvictedFilter::default(),
            last_eviction_at: None,
            sample_limit: HASH_RANGE,
            uncounted_returns: 0.0,
            max_bytes: usize::MAX,
        }
    }
}

impl EvictionState {
    pub fn is_sampled(&self, entity: &Entity) -> bool {
        entity.id % HASH_RANGE < self.sample_limit
    }

    /// The number of evicted entities that one retained idle entity represents.
    fn compute_sample_weight(&self) -> f64 {
        HASH_RANGE as f64 / self.sample_limit as f64 - 1.0
    }

    pub fn count_sampled_return(&mut self) {
        self.uncounted_returns += self.compute_sample_weight();
    }

    /// Returns whether an added entity counts as an evicted one that returned. The sample accounts
    /// for those that the filter has already discarded.
    #[inline]
    pub fn is_return_estimated(&mut self, is_in_filter: bool) -> bool {
        let is_return = is_in_filter || self.uncounted_returns >= 1.0;
        if is_return {
            // Without this bound, false positives would accumulate and hide later returns.
            let min_returns = -16.0 * self.compute_sample_weight();
            self.uncounted_returns = (self.uncounted_returns - 1.0).max(min_returns);
        }
        is_return
    }
}
