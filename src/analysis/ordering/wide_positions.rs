//! Stores the log positions that do not fit in an `Entity`, so that other topics do not pay for them.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::entity::Entity;
use crate::model::audit::Event;
use crate::model::position::WidePosition;

/// The `Entity::version` of an entity whose position is in `WidePositions`. A 64-bit position thus
/// precedes any number that exceeds 64 bits.
pub const WIDE_VERSION: i64 = i64::MAX;
/// An upper estimate of the bytes per entry, given the mean occupancy of B-tree nodes.
const ENTRY_BYTES: usize = 80;

/// The highest position of each entity id. Unlike a hash map, a B-tree has no peak during a resize.
#[derive(Default)]
pub struct WidePositions(pub BTreeMap<u64, WidePosition>);

impl WidePositions {
    /// Compares the wide position of `event` with the highest position of `entity`.
    pub fn compare_position(&self, event: &Event, entity: &Entity) -> Ordering {
        let (id, version) = (entity.id, entity.version);
        let highest = self.0.get(&id).filter(|_| version == WIDE_VERSION);
        event
            .wide_position
            .cmp(&Some(highest.unwrap_or(&version.into())))
    }

    pub fn get_memory_bytes(&self) -> usize {
        self.0.len() * ENTRY_BYTES
    }

    /// Returns the part of `bytes` that remains for the entity table.
    pub fn compute_table_bytes(&self, bytes: usize) -> usize {
        match self.0.is_empty() {
            true => bytes,
            false => bytes / (size_of::<Entity>() + ENTRY_BYTES) * size_of::<Entity>(),
        }
    }
}
