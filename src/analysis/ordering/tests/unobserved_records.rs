//! Findings next to records that were undecodable, compacted, skipped or truncated.

use super::*;
use crate::model::GapState;

#[test]
fn late_version_after_undecodable_record_is_duplicate_only_if_observed_before() {
    for (late_versions, duplicates) in [(&[2][..], 1), (&[3], 0), (&[3, 3], 1)] {
        let mut log = Log::new();
        log.add_versions(0, "a", &[1, 2]);
        log.add_record(0, "a", "Updated", MALFORMED_BODY);
        log.add_versions(0, "a", &[4]);
        log.add_versions(0, "a", late_versions);
        assert_eq!(log.flush_and_count_faults(), [0, 0, duplicates, 0]);
    }
}

#[test]
fn undecodable_version_on_another_partition_is_no_gap_in_any_read_order() {
    for (key, read_index) in ["a", ""]
        .into_iter()
        .flat_map(|key| [0, 1, 2].map(|index| (key, index)))
    {
        let mut records = vec![(0, "a", Body::Version(1), 0), (0, "a", Body::Version(3), 2)];
        records.insert(read_index, (1, key, MALFORMED_BODY, 1));
        let mut log = Log::new();
        for (partition, entity, body, at) in records {
            log.now = Time(at);
            log.add_record(partition, entity, "Updated", body);
        }
        // This gap follows the undecodable record.
        log.now = Time(60_000);
        log.add_versions(0, "b", &[1, 3]);
        assert_eq!(
            log.flush_and_count_faults(),
            [1, 0, 0, 1],
            "{key:?} {read_index}"
        );
    }
}

#[test]
fn compacted_version_at_the_start_of_another_partition_is_no_gap() {
    let mut log = Log::new();
    log.auditor.set_compacted(true);
    log.add_versions(0, "a", &[1, 3]);
    log.high_watermarks[1] = 1;
    log.add_versions(1, "a", &[4]);
    assert_eq!(log.flush_and_count_faults(), [0; 4]);
}

#[test]
fn retry_of_batch_that_spans_the_start_boundary_is_neither_late_nor_gap() {
    for boundary in [StartBoundary::At(Time(1_000_000)), StartBoundary::Unknown] {
        let mut log = Log::new();
        log.auditor.set_start_boundary(Partition(0), boundary);
        log.add_versions(0, "cut", &[4, 5, 2, 3, 4, 5, 6]);
        log.add_versions(0, "retried", &[2, 3, 6]);
        assert_eq!(log.flush_and_count_faults(), [0, 0, 2, 0]);
    }
}

#[test]
fn gap_closes_after_skip_or_truncation_discards_its_entity() {
    let discards: [fn(&mut Auditor); 2] = [
        |auditor| auditor.skip_records(&[Partition(0)], 1),
        |auditor| auditor.truncate_partition(Partition(0), Offset(2)),
    ];
    for discard_state in discards {
        let mut log = Log::new();
        log.add_versions(0, "a", &[1, 3, 4]);
        log.advance_time(15);
        discard_state(&mut log.auditor);
        log.add_versions(0, "a", &[2, 5]);
        assert_eq!(log.flush_and_count_faults(), [1, 1, 0, 0]);
        let gaps = log.auditor.take_changed_gaps().unwrap();
        assert_eq!(gaps[0].state, Some(GapState::Closed));
    }
}

#[test]
fn holes_are_attributed_correctly_across_32_bit_offset_wrap() {
    let mut log = Log::new();
    log.auditor.set_compacted(true);
    log.high_watermarks[0] = (1 << 32) - 2;
    log.add_versions(0, "idle", &[1]);
    log.add_versions(0, "active", &[1, 2, 4]);
    log.high_watermarks[0] += (1 << 32) - 3;
    log.add_versions(0, "idle", &[9]);
    assert_eq!(log.flush_and_count_faults(), [1, 0, 0, 1]);
}
