//! A Bloom filter of recently evicted entities and their highest versions.
//!
//! It distinguishes a new entity, whose first jump is a gap, from an evicted one, whose first
//! record may be a duplicate of an old version.

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::entity::Entity;
use super::table::compute_bucket;
use crate::support::intrinsics::prefetch_lines;

/// An item sets one bit in each word.
type Block = [u64; 8];

/// With three items for each entity, the false positive rate of an item is about 0.1%.
const ENTITIES_PER_BLOCK: usize = 10;
const MIN_BLOCKS: usize = 256;
/// The number of versions above the stored one that are tested as the evicted version.
const TESTED_VERSIONS: usize = 64;

#[derive(Default)]
pub struct EvictedFilter {
    /// The current generation, then the previous one, which is discarded when the first is full.
    generations: [Vec<Block>; 2],
    entity_count: usize,
    max_blocks: usize,
}

/// Two items for the id make it unlikely that a new entity is taken for an evicted one.
fn compute_id_items(id: u64) -> [u64; 2] {
    let hash = xxh3_128(&id.to_le_bytes());
    [hash as u64, (hash >> 64) as u64]
}

fn compute_version_item(id: u64, version: i64) -> u64 {
    xxh3_64_with_seed(&version.to_le_bytes(), id)
}

fn compute_bits(item: u64) -> Block {
    std::array::from_fn(|word| 1 << (item >> (6 * word) & 63))
}

fn contains_item(block: &Block, item: u64) -> bool {
    (block.iter().zip(compute_bits(item))).all(|(word, bit)| word & bit != 0)
}

impl EvictedFilter {
    pub fn get_memory_bytes(&self) -> usize {
        self.generations.iter().map(Vec::len).sum::<usize>() * size_of::<Block>()
    }

    /// Applies to the generations that are allocated from now on.
    pub fn limit_memory(&mut self, bytes: usize) {
        self.max_blocks = bytes / 2 / size_of::<Block>();
    }

    pub fn add_entity(&mut self, entity: &Entity) {
        let max_blocks = self.max_blocks.max(MIN_BLOCKS);
        let [current, previous] = &mut self.generations;
        if self.entity_count >= current.len().min(max_blocks) * ENTITIES_PER_BLOCK {
            *previous = std::mem::take(current);
            (*current, self.entity_count) = (vec![Block::default(); max_blocks], 0);
        }
        self.entity_count += 1;
        let index = compute_bucket(entity.id, current.len());
        let [first, second] = compute_id_items(entity.id);
        for item in [
            first,
            second,
            compute_version_item(entity.id, entity.version),
        ] {
            for (word, bit) in current[index].iter_mut().zip(compute_bits(item)) {
                *word |= bit;
            }
        }
    }

    #[inline]
    pub fn prefetch_blocks(&self, id: u64) {
        for blocks in self.generations.iter().filter(|blocks| !blocks.is_empty()) {
            // A block is not aligned, so it can span two cache lines.
            prefetch_lines(&blocks[compute_bucket(id, blocks.len())], 2);
        }
    }

    /// Returns the block of `id` in each generation that may contain it.
    #[inline]
    fn find_blocks(&self, id: u64) -> impl Iterator<Item = &Block> {
        let contains_id = move |block: &&Block| {
            (compute_id_items(id).into_iter()).all(|item| contains_item(block, item))
        };
        (self.generations.iter())
            .filter_map(move |blocks| blocks.get(compute_bucket(id, blocks.len())))
            .filter(contains_id)
    }

    #[inline]
    pub fn may_contain_id(&self, id: u64) -> bool {
        self.find_blocks(id).next().is_some()
    }

    /// Whether `entity` may have been evicted with a higher version than it has now, in which case
    /// its jump to `version` does not prove a gap.
    pub fn may_explain_jump(&self, entity: &Entity, version: i64) -> bool {
        self.find_blocks(entity.id).any(|block| {
            let higher_versions = (entity.version + 1..=i64::MAX).take(TESTED_VERSIONS);
            let mut candidates = higher_versions.chain([version - 1, version]);
            candidates.any(|other| contains_item(block, compute_version_item(entity.id, other)))
        })
    }
}
