//! Divides the memory limit, and evicts the least recently consumed entities at that limit.

use super::auditor::Auditor;
use super::entity::{Entity, Flag};
use super::gaps::GAP_BYTES;
use crate::model::Time;

/// The maximum ratio of the table that the sample of idle entities occupies.
const IDLE_RATIO: f64 = 0.25;
/// The number of entities from which the eviction thresholds are estimated.
const THRESHOLD_SAMPLE_SIZE: usize = 4096;

impl Auditor {
    /// Reserves one eighth of `bytes` for gaps, and the rest for entities.
    pub fn limit_memory(&mut self, bytes: u64) {
        self.eviction.max_bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        self.max_gaps = (self.eviction.max_bytes / 8 / GAP_BYTES).max(64);
        self.limit_table_memory();
        self.evict_idle_entities();
        self.table.resize_if_needed();
    }

    /// From the first eviction, one eighth of the memory is for the filter.
    pub(super) fn limit_table_memory(&mut self) {
        let (bytes, filter) = (self.eviction.max_bytes, &mut self.eviction.filter);
        filter.limit_memory(bytes / 8);
        let filter_bytes = match self.eviction.last_eviction_at {
            Some(_) => filter.get_memory_bytes().clamp(bytes / 8, bytes / 2),
            None => 0,
        };
        let entity_bytes = bytes - bytes / 8 - filter_bytes;
        self.table
            .set_max_bytes(self.wide_positions.compute_table_bytes(entity_bytes));
    }

    pub fn get_memory_bytes(&self) -> u64 {
        let gap_count = self.gaps.len().max(self.deferred.len()) + self.unobserved_versions.len();
        let entity_bytes = self.table.get_memory_bytes()
            + self.eviction.filter.get_memory_bytes()
            + self.wide_positions.get_memory_bytes();
        (entity_bytes + gap_count * GAP_BYTES) as u64
    }

    /// Does nothing unless the table is full.
    #[inline]
    pub(super) fn evict_idle_entities(&mut self) {
        if self.table.is_full() {
            let arrivals = self.partitions.iter().map(|state| &state.arrivals);
            let latest_arrival = arrivals.filter_map(|times| times.get_latest_value()).max();
            self.eviction.last_eviction_at = latest_arrival.map(Time);
            self.limit_table_memory();
            let threshold = self.select_idle_threshold();
            self.evict_entities_until(threshold);
        }
    }

    /// Returns the topic's record count up to which entities are idle, and lowers `sample_limit`
    /// to fit them.
    #[cold]
    fn select_idle_threshold(&mut self) -> i64 {
        // The table is sorted by hash, so its first entities are a uniform sample.
        let entities = self.table.list_entities().take(THRESHOLD_SAMPLE_SIZE);
        let get_recency = |entity: &Entity| {
            let partition = &self.partitions[usize::from(entity.partition)];
            let offset = partition.get_latest_offset(entity);
            let record_count = partition.consumption.get_lower_bound(offset.0);
            (record_count.unwrap_or(0), self.eviction.is_sampled(entity))
        };
        let mut sample: Vec<_> = entities.map(get_recency).collect();
        sample.sort_unstable();
        let target_ratio = self.table.get_target_len() as f64 / self.table.len() as f64;
        let target_count = sample.len() as f64 * target_ratio;
        let active_count = (target_count * (1.0 - IDLE_RATIO)) as usize;
        let (threshold, _) = sample[sample.len() - active_count - 1];

        let idle = sample.iter().take_while(|&&(count, _)| count <= threshold);
        let sampled_count = idle.filter(|(_, is_sampled)| *is_sampled).count();
        let retained_ratio = (target_count * IDLE_RATIO / sampled_count as f64).min(1.0);
        let sample_limit = self.eviction.sample_limit as f64 * retained_ratio;
        self.eviction.sample_limit = (sample_limit as u64).max(1);
        threshold
    }

    #[cold]
    fn evict_entities_until(&mut self, threshold: i64) {
        let (partitions, eviction) = (&self.partitions, &mut self.eviction);
        let min_active_offsets: Vec<_> = (partitions.iter())
            .map(|state| state.consumption.find_key_above(threshold))
            .collect();
        self.table.retain(|entity| {
            let index = usize::from(entity.partition);
            let offset = partitions[index].get_latest_offset(entity);
            if min_active_offsets[index].is_some_and(|min_offset| offset.0 >= min_offset) {
                return true;
            }
            entity.set_flag(Flag::Idle, true);
            let is_sampled = eviction.is_sampled(entity);
            if !is_sampled {
                eviction.filter.add_entity(entity);
                self.wide_positions.0.remove(&{ entity.id });
            }
            is_sampled
        });
    }
}
