//! Log positions that do not fit in 64 bits.

use super::*;
use crate::model::position::PositionBuilder;

impl Log {
    fn add_wide_position(&mut self, entity: &str, parts: &[i128], digest: u32) {
        let mut builder = PositionBuilder::default();
        parts.iter().for_each(|&part| builder.push_number(part));
        let position = builder.build();
        let event = Event {
            key: KeyState::Valid,
            entity: Some(entity.as_bytes()),
            event_type: None,
            body: Body::WidePosition(digest),
            wide_position: position.as_ref(),
            change: Change::Update,
        };
        self.add_event(0, event);
    }
}

#[test]
fn wide_position_is_compared_with_highest_of_its_entity() {
    let mut log = Log::new();
    let records = [
        ("a", [3, 9000], 0, [0, 0]),
        ("b", [1, 1], 0, [0, 0]),
        ("a", [4, 154], 0, [0, 0]),
        ("a", [4, 154], 1, [0, 0]),
        ("a", [4, 154], 1, [0, 1]),
        ("a", [3, 9500], 0, [1, 1]),
        ("a", [4, 100], 0, [2, 1]),
        ("a", [4, 155], 0, [2, 1]),
    ];
    for (entity, parts, digest, [out_of_order, duplicates]) in records {
        log.add_wide_position(entity, &parts, digest);
        assert_eq!(
            log.flush_and_count_faults(),
            [0, out_of_order, duplicates, 0]
        );
    }
    log.add_record(0, "a", "", Body::Tombstone);
    log.add_wide_position("a", &[1, 1], 0);
    log.add_wide_position("a", &[1, 2], 0);
    assert_eq!(log.flush_and_count_faults(), [0, 2, 1, 0]);
}

#[test]
fn position_can_grow_beyond_64_bits() {
    let mut log = Log::new();
    log.add_record(0, "a", "", Body::Position(i64::MAX - 1, 0));
    log.add_wide_position("a", &[1 << 63], 0);
    assert_eq!(log.flush_and_count_faults(), [0; 4]);
    log.add_record(0, "a", "", Body::Position(i64::MAX - 1, 1));
    assert_eq!(log.flush_and_count_faults(), [0, 1, 0, 0]);
}

#[test]
fn wide_positions_are_evicted_within_memory_limit() {
    let (mut log, max_bytes) = (Log::new(), 500_000);
    log.auditor.limit_memory(max_bytes);
    for index in 0..20_000 {
        log.add_wide_position(&index.to_string(), &[2, index], 0);
        assert!(log.auditor.get_memory_bytes() <= max_bytes);
    }
    assert_eq!(
        log.auditor.wide_positions.0.len(),
        log.auditor.get_entity_count()
    );
    log.add_wide_position("19999", &[1, 0], 0);
    assert_eq!(log.flush_and_count_faults(), [0, 1, 0, 0]);
}
