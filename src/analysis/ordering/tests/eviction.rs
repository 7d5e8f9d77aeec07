//! Findings, coverage and memory at the memory limit.

use super::*;

const MAX_BYTES: u64 = 1 << 20;
/// The ratio of 14 million entities to the default limit of 256 MiB.
const IDLE_COUNT: usize = 14_000_000 / 256;

fn create_limited_log() -> Log {
    let mut log = Log::new();
    log.auditor.limit_memory(MAX_BYTES);
    log
}

fn add_entities(log: &mut Log, prefix: &str, count: usize, version: i64) {
    for index in 0..count {
        log.add_versions(index % 4, &format!("{prefix}{index}"), &[version]);
        assert!(log.auditor.get_memory_bytes() <= MAX_BYTES);
    }
}

#[test]
fn idle_entities_are_evicted_before_new_and_active_ones() {
    let mut log = create_limited_log();
    for round in 0..10 {
        add_entities(&mut log, "active", 100, round);
        add_entities(&mut log, &format!("idle{round}-"), IDLE_COUNT / 10, 1);
    }
    add_entities(&mut log, "new", 200, 1);
    add_entities(&mut log, "other", 7_000, 1);
    add_entities(&mut log, "new", 200, 3);
    add_entities(&mut log, "active", 100, 11);
    assert_eq!(log.flush_and_count_faults(), [300, 0, 0, 300]);
    assert!(log.auditor.build_snapshot((0, 0)).coverage > Some(0.999));
}

#[test]
fn coverage_matches_the_ratio_of_gaps_found_among_returning_entities() {
    // The larger count exceeds the capacity of the filter of evicted entities.
    for entity_count in [IDLE_COUNT * 2 / 3, IDLE_COUNT * 2] {
        let mut log = create_limited_log();
        add_entities(&mut log, "", entity_count, 1);
        let progress = log.auditor.get_progress();
        for index in 0..entity_count {
            log.add_versions(index % 4, &index.to_string(), &[3]);
        }
        let found_ratio = log.flush_and_count_faults()[0] as f64 / entity_count as f64;
        let coverage = log.auditor.build_snapshot(progress).coverage.unwrap();
        assert!(found_ratio > 0.02, "{found_ratio}");
        assert!(
            (coverage - found_ratio).abs() < 0.03,
            "{coverage} {found_ratio}"
        );
    }
}

#[test]
fn version_of_an_evicted_gap_is_no_duplicate() {
    let mut log = create_limited_log();
    (0..5000).for_each(|n| log.add_versions(0, "a", &[2 * n]));
    log.add_versions(0, "a", &[2001]);
    assert_eq!(log.flush_and_count_faults()[..3], [4999, 0, 0]);
}
