//! A hash table of a topic's entities, keyed by id hash.
//!
//! A general hash map doubles its capacity and keeps both allocations during the resize. This table
//! is sorted by hash, so a resize frees each block as soon as it has moved its entities.

use std::mem::{replace, take};

use super::entity::Entity;
use crate::support::intrinsics::prefetch_lines;

/// The number of entities per block: 14 KiB, which allocators provide without padding.
const BLOCK_SIZE: usize = 512;

/// An array that grows by appending blocks, to avoid the peak memory of a reallocation.
#[derive(Default)]
struct Slots(Vec<Box<[Entity; BLOCK_SIZE]>>);

impl Slots {
    fn len(&self) -> usize {
        self.0.len() * BLOCK_SIZE
    }

    /// Appends blocks until there are at least `len` slots.
    #[inline]
    fn grow(&mut self, len: usize) {
        while self.len() < len {
            self.push_block();
        }
    }

    #[cold]
    fn push_block(&mut self) {
        self.0.push(Box::new([Entity::default(); BLOCK_SIZE]));
    }

    #[inline]
    fn get(&self, index: usize) -> Option<&Entity> {
        self.0
            .get(index / BLOCK_SIZE)
            .map(|block| &block[index % BLOCK_SIZE])
    }

    #[inline]
    fn get_mut(&mut self, index: usize) -> &mut Entity {
        &mut self.0[index / BLOCK_SIZE][index % BLOCK_SIZE]
    }
}

/// The cache lines from a bucket that contain the entity in almost every lookup.
const PREFETCH_LINE_COUNT: usize = 4;
const MIN_BUCKETS: usize = 64;
/// At this load factor the table is resized to the target load factor, which uses 33 to 39 bytes
/// per entity.
const MAX_LOAD_FACTOR: f64 = 0.86;
const TARGET_LOAD_FACTOR: f64 = 0.73;

pub struct EntityTable {
    /// Sorted by id. Each entity is at or after its bucket, with no empty slot in between.
    slots: Slots,
    bucket_count: usize,
    len: usize,
    resize_at: usize,
    max_buckets: usize,
}

impl Default for EntityTable {
    fn default() -> Self {
        Self {
            slots: Slots::default(),
            bucket_count: 0,
            len: 0,
            resize_at: 0,
            max_buckets: usize::MAX,
        }
    }
}

pub fn compute_bucket(id: u64, bucket_count: usize) -> usize {
    ((u128::from(id) * bucket_count as u128) >> 64) as usize
}

impl EntityTable {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get_memory_bytes(&self) -> usize {
        self.slots.len() * size_of::<Entity>()
    }

    pub fn set_max_bytes(&mut self, bytes: usize) {
        self.max_buckets = (bytes / size_of::<Entity>()).max(MIN_BUCKETS);
    }

    #[inline]
    fn needs_resize(&self) -> bool {
        self.len >= self.resize_at || self.bucket_count > self.max_buckets
    }

    /// Whether the table must be resized, and the memory limit allows too few additional slots.
    #[inline]
    pub fn is_full(&self) -> bool {
        const MIN_FULL_LOAD_FACTOR: f64 = (MAX_LOAD_FACTOR + TARGET_LOAD_FACTOR) / 2.0;
        self.needs_resize() && self.len as f64 > self.max_buckets as f64 * MIN_FULL_LOAD_FACTOR
    }

    /// The length to which a full table must be reduced.
    pub fn get_target_len(&self) -> usize {
        (self.max_buckets as f64 * TARGET_LOAD_FACTOR) as usize
    }

    #[inline]
    pub fn resize_if_needed(&mut self) {
        if self.needs_resize() {
            self.rehash_entities();
        }
    }

    /// Returns the entities in order of id.
    pub fn list_entities(&self) -> impl Iterator<Item = &Entity> {
        let slots = self.slots.0.iter().flat_map(|block| block.iter());
        slots.filter(|entity| entity.id != 0)
    }

    pub fn list_entities_mut(&mut self) -> impl Iterator<Item = &mut Entity> {
        let slots = self.slots.0.iter_mut().flat_map(|block| block.iter_mut());
        slots.filter(|entity| entity.id != 0)
    }

    #[inline]
    pub fn prefetch_bucket(&self, id: u64) {
        if let Some(entity) = self.slots.get(compute_bucket(id, self.bucket_count)) {
            prefetch_lines(entity, PREFETCH_LINE_COUNT);
        }
    }

    /// Returns `Ok` with the index of `id`, or `Err` with its insertion index.
    #[inline]
    fn find_slot(&self, id: u64) -> Result<usize, usize> {
        let mut index = compute_bucket(id, self.bucket_count);
        while let Some(&Entity { id: stored_id, .. }) = self.slots.get(index) {
            if stored_id == id {
                return Ok(index);
            }
            if stored_id == 0 || stored_id > id {
                break;
            }
            index += 1;
        }
        Err(index)
    }

    /// The index is valid until the next insertion or removal.
    #[inline]
    pub fn find_index(&self, id: u64) -> Option<usize> {
        self.find_slot(id).ok()
    }

    #[inline]
    pub fn get_at(&mut self, index: usize) -> &mut Entity {
        self.slots.get_mut(index)
    }

    pub fn get(&mut self, id: u64) -> Option<&mut Entity> {
        self.find_index(id).map(|index| self.get_at(index))
    }

    /// Inserts `entity`, which must be absent, and returns its index.
    pub fn insert(&mut self, mut entity: Entity) -> usize {
        self.resize_if_needed();
        let (Ok(insertion_index) | Err(insertion_index)) = self.find_slot(entity.id);
        let mut index = insertion_index;
        // Shifts the entities up to the next empty slot. A block's last one moves to the next block.
        while entity.id != 0 {
            self.slots.grow(index + 1);
            let slots = &mut self.slots.0[index / BLOCK_SIZE][index % BLOCK_SIZE..];
            let empty_index = slots.iter().position(|slot| slot.id == 0);
            let shift_count = empty_index.unwrap_or(slots.len() - 1);
            let displaced = slots[shift_count];
            slots.copy_within(..shift_count, 1);
            slots[0] = replace(&mut entity, displaced);
            index += slots.len();
        }
        self.len += 1;
        insertion_index
    }

    pub fn retain(&mut self, mut predicate: impl FnMut(&mut Entity) -> bool) {
        let mut removed_count = 0;
        for entity in self.list_entities_mut() {
            if !predicate(entity) {
                *entity = Entity::default();
                removed_count += 1;
            }
        }
        self.len -= removed_count;
        self.rehash_entities();
    }

    /// Resizes the table for `len` entities.
    fn rehash_entities(&mut self) {
        let bucket_count =
            ((self.len as f64 / TARGET_LOAD_FACTOR) as usize).clamp(MIN_BUCKETS, self.max_buckets);
        let (mut slots, mut next_index) = (Slots::default(), 0);
        for block in take(&mut self.slots.0) {
            for entity in block.iter() {
                // An empty slot is copied too, and overwritten later: a branch would be mispredicted.
                let index = compute_bucket(entity.id, bucket_count).max(next_index);
                slots.grow(index + 1);
                *slots.get_mut(index) = *entity;
                next_index = index + usize::from(entity.id != 0);
            }
        }
        slots.0.truncate(next_index.div_ceil(BLOCK_SIZE));
        slots.grow(bucket_count);
        (self.slots, self.bucket_count) = (slots, bucket_count);
        self.resize_at = (bucket_count as f64 * MAX_LOAD_FACTOR) as usize;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn table_matches_btree_map() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let ids: Vec<_> = (0..3000).map(|_| random.u64(1..)).collect();
            let (mut table, mut map) = (EntityTable::default(), BTreeMap::new());
            for version in 0..10_000 {
                let id = ids[random.usize(..ids.len())];
                if random.u8(..100) == 0 {
                    table.retain(|entity| entity.id != id);
                    map.remove(&id);
                } else if table.get(id).is_none() {
                    let mut entity = Entity::default();
                    (entity.id, entity.version) = (id, version);
                    table.insert(entity);
                    map.insert(id, version);
                }
                if version % 2500 == 0 {
                    table.set_max_bytes(random.usize(100_000..150_000));
                }
            }
            assert_eq!(table.len(), map.len());
            for id in ids {
                assert_eq!(
                    table.get(id).map(|entity| entity.version),
                    map.get(&id).copied()
                );
            }
        }
    }
}
