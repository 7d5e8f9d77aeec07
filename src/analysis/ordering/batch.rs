//! Buffers events so that their entities can be prefetched together.
//!
//! With millions of entities each lookup is a CPU cache miss, and serial misses cost more than
//! decoding the records. A prefetch between two records does not help: it blocks on its TLB miss.

use std::ops::Range;

use super::{Auditor, RecordPosition};
use crate::model::audit::{Body, Change, Event, KeyState};
use crate::model::position::WidePosition;

const MAX_EVENTS: usize = 64;
const MAX_TEXT_BYTES: usize = 1 << 16;

struct BufferedEvent {
    position: RecordPosition,
    key: KeyState,
    body: Body,
    change: Change,
    /// The result of `Auditor::hash_entity_id` for `entity`.
    id: Option<u64>,
    entity: Option<Range<usize>>,
    event_type: Option<Range<usize>>,
}

#[derive(Default)]
pub struct EventBatch {
    events: Vec<BufferedEvent>,
    text: Vec<u8>,
    /// The positions of the events with `Body::WidePosition`, in order.
    wide_positions: Vec<WidePosition>,
}

impl EventBatch {
    /// Returns whether the batch is full.
    #[inline]
    pub fn add_event(
        &mut self,
        position: RecordPosition,
        event: &Event,
        auditor: &Auditor,
    ) -> bool {
        let mut append_text = |text: &[u8]| {
            self.text.extend_from_slice(text);
            self.text.len() - text.len()..self.text.len()
        };
        self.events.push(BufferedEvent {
            position,
            key: event.key,
            body: event.body,
            change: event.change,
            id: event.entity.map(|entity| auditor.hash_entity_id(entity)),
            entity: event.entity.map(&mut append_text),
            event_type: event.event_type.map(&mut append_text),
        });
        self.wide_positions.extend(event.wide_position);
        self.events.len() >= MAX_EVENTS || self.text.len() >= MAX_TEXT_BYTES
    }

    pub fn drain_into(&mut self, auditor: &mut Auditor) {
        let text = |range: &Option<Range<usize>>| range.clone().map(|range| &self.text[range]);
        for id in self.events.iter().filter_map(|buffered| buffered.id) {
            auditor.table.prefetch_bucket(id);
            auditor.eviction.filter.prefetch_blocks(id);
        }
        let mut wide_positions = self.wide_positions.iter();
        for buffered in &self.events {
            let event = Event {
                key: buffered.key,
                entity: text(&buffered.entity),
                event_type: text(&buffered.event_type),
                body: buffered.body,
                wide_position: match buffered.body {
                    Body::WidePosition(_) => wide_positions.next(),
                    _ => None,
                },
                change: buffered.change,
            };
            auditor.check_event(buffered.position, &event, buffered.id);
        }
        self.events.clear();
        self.text.clear();
        self.wide_positions.clear();
    }
}
