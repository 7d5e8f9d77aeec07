//! The record being checked.

use super::counters::EventType;
use crate::model::audit::{Event, KeyState};
use crate::model::{FindingKind, Offset, Partition, Time};

/// A record's partition, offset and arrival time.
#[derive(Debug, Clone, Copy)]
pub struct RecordPosition {
    pub partition: Partition,
    pub offset: Offset,
    pub at: Time,
}

pub struct RecordContext<'a> {
    pub position: RecordPosition,
    pub event: &'a Event<'a>,
    pub event_type: EventType,
}

impl RecordContext<'_> {
    pub fn get_key_fault(&self) -> Option<FindingKind> {
        match self.event.key {
            KeyState::Null => Some(FindingKind::NullKey),
            KeyState::Blank => Some(FindingKind::BlankKey),
            KeyState::Mismatch => Some(FindingKind::KeyMismatch),
            KeyState::Valid | KeyState::NoRow | KeyState::Unreadable(_) => None,
        }
    }
}
