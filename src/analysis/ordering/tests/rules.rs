use std::time::Duration;

use super::*;
use crate::model::{FindingKind, HighWatermarkSample};

#[test]
fn extreme_versions_do_not_overflow() {
    let mut log = Log::new();
    log.add_versions(0, "a", &[i64::MIN, i64::MAX, 0, i64::MAX, i64::MIN]);
    log.add_versions(0, "b", &[i64::MAX]);
    log.add_versions(1, "b", &[i64::MIN]);
    assert_eq!(log.flush_and_count_faults(), [2, 1, 2, 2]);
}

#[test]
fn gap_is_deferred_until_all_partitions_are_consumed() {
    let mut log = Log::new();
    log.add_versions(0, "stray", &[1, 3]);
    log.add_versions(0, "lost", &[1, 3]);
    log.auditor.resolve_deferred_findings(log.now, None);
    log.auditor
        .resolve_deferred_findings(log.now + Duration::from_secs(30), Some(log.now));
    assert_eq!(log.get_fault_counts(), [0; 4]);
    log.add_versions(1, "stray", &[2]);
    log.advance_time(31);
    assert_eq!(log.get_fault_counts(), [1, 0, 0, 1]);
}

#[test]
fn tombstone_preserves_gap_except_for_split_entity() {
    let mut log = Log::new();
    for entity in ["stray", "lost"] {
        log.add_versions(0, entity, &[1, 3]);
        log.add_record(0, entity, "Deleted", Body::Tombstone);
    }
    log.add_versions(1, "stray", &[2, 4]);
    assert_eq!(log.flush_and_count_faults(), [1, 0, 0, 0]);
}

#[test]
fn deferral_times_out_unless_entities_are_split() {
    for (is_split, gaps) in [(false, 1), (true, 0)] {
        let mut log = Log::new();
        log.add_versions(0, "other", &[1]);
        log.add_versions(is_split.into(), "other", &[2]);
        log.add_versions(0, "a", &[1, 3]);
        log.auditor.resolve_deferred_findings(log.now, None);
        log.auditor
            .resolve_deferred_findings(log.now + Duration::from_secs(60), None);
        assert_eq!(log.get_totals().gaps, gaps);
    }
}

#[test]
fn split_entity_gap_is_counted_after_grace_period() {
    let mut log = Log::new();
    log.add_versions(1, "a", &[3, 6, 6]);
    log.add_versions(0, "a", &[1, 4, 5, 5]);
    log.advance_time(10);
    assert_eq!(log.get_totals().gaps, 0);
    log.advance_time(20);
    assert_eq!(log.get_totals().gaps, 1);
    let findings = log.auditor.take_findings();
    let gap = findings
        .iter()
        .find(|finding| finding.kind == FindingKind::SequenceGap);
    assert_eq!(
        gap.map(|gap| (gap.expected, gap.seen)),
        Some((Some(2), Some(3)))
    );
}

#[test]
fn compacted_offsets_suppress_gaps_up_to_their_count() {
    for (compacted, next, gaps) in [(true, 4, 0), (true, 5, 1), (false, 4, 1)] {
        let mut log = Log::new();
        log.auditor.set_compacted(compacted);
        log.add_versions(0, "a", &[1]);
        log.high_watermarks[0] += 2;
        log.add_versions(0, "a", &[next]);
        assert_eq!(log.flush_and_count_faults()[0], gaps);
    }
}

#[test]
fn undecodable_record_suppresses_gap_if_key_matches_or_is_null() {
    for (key, gaps) in [("a", 0), ("b", 1), ("", 0)] {
        let mut log = Log::new();
        log.add_versions(0, "a", &[1]);
        log.add_record(0, key, "Updated", MALFORMED_BODY);
        log.add_versions(0, "a", &[3]);
        assert_eq!(log.flush_and_count_faults()[0], gaps, "{key:?}");
    }
}

#[test]
fn a_retry_after_an_undecodable_record_does_not_become_the_baseline() {
    let mut log = Log::new();
    log.add_versions(0, "a", &[1, 2, 3, 4]);
    log.add_record(0, "a", "Updated", MALFORMED_BODY);
    log.add_versions(0, "a", &[2, 6]);
    assert_eq!(log.flush_and_count_faults(), [0, 0, 1, 0]);
}

#[test]
fn only_entities_near_start_boundary_are_unverified() {
    let mut log = Log::new();
    log.auditor
        .set_start_boundary(Partition(0), StartBoundary::Unknown);
    log.add_versions(0, "early", &[2]);
    log.advance_time(120);
    log.add_versions(0, "early", &[6, 1, 6, 7]);
    assert_eq!(log.flush_and_count_faults(), [0, 0, 1, 0]);
    log.add_versions(0, "late", &[2, 6]);
    assert_eq!(log.flush_and_count_faults(), [1, 0, 1, 1]);
}

#[test]
fn equal_log_positions_are_duplicates_only_with_equal_payloads() {
    let mut log = Log::new();
    for (position, digest) in [(10, 1), (10, 2), (10, 2), (500, 3), (499, 4)] {
        log.add_record(0, "a", "u", Body::Position(position, digest));
    }
    assert_eq!(log.flush_and_count_faults(), [0, 1, 1, 0]);
}

#[test]
fn unversioned_transitions_are_checked_unless_entity_is_split() {
    let transitions = [("Placed", vec!["Paid".into()]), ("Shipped", Vec::new())];
    let mut log = Log::with_policy(TopicPolicy {
        transitions: transitions.map(|(from, to)| (from.into(), to)).into(),
        ..TopicPolicy::default()
    });
    let histories = [
        ("skips", ["Placed", "Shipped"]),
        ("revives", ["Shipped", "Unheard"]),
        ("free", ["Paid", "Placed"]),
        ("split", ["Placed", "Shipped"]),
    ];
    for (entity, history) in histories {
        history
            .iter()
            .for_each(|kind| log.add_record(0, entity, kind, Body::Unversioned));
    }
    log.add_record(1, "split", "Paid", Body::Unversioned);
    log.flush_and_count_faults();
    assert_eq!(log.get_totals().invalid_transitions, 2);
}

#[test]
fn event_types_over_limit_are_counted_as_other() {
    let mut log = Log::new();
    (0..80).for_each(|n| log.add_record(0, "a", &format!("Type{n}"), Body::Unversioned));
    let types = log.auditor.build_snapshot((0, 0)).event_types;
    let other = types.iter().find(|(name, _)| &**name == "other").unwrap();
    assert_eq!((types.len(), other.1.events), (51, 30));
}

#[test]
fn all_gaps_are_counted_within_memory_limit() {
    let mut log = Log::new();
    log.auditor.limit_memory(1 << 20);
    (0..20_000).for_each(|n| log.add_versions(0, "a", &[2 * n]));
    assert!(log.auditor.get_memory_bytes() <= 1 << 20);
    assert_eq!(log.flush_and_count_faults()[0], 19_999);
    let findings = log.auditor.take_findings();
    assert_eq!((findings.len(), findings[19].seen), (20, Some(39_998)));
}

#[test]
fn entity_uses_at_most_40_bytes() {
    let mut log = Log::new();
    for n in 1..=60_000 {
        log.add_versions(0, &n.to_string(), &[1]);
        assert!(
            n < 20_000 || log.auditor.get_memory_bytes() <= 40 * n,
            "{n}"
        );
    }
}

#[test]
fn lookback_arrival_times_use_plausible_timestamps() {
    let mut arrivals = ArrivalTracker::new(Time(400_000));
    let start = Time(1_000_000);
    let build_watermark = |offset, at| HighWatermarkSample {
        offset: Offset(offset),
        requested_at: at,
        received_at: at,
        leader_epoch: None,
    };
    arrivals.add_high_watermark(build_watermark(6, start));
    arrivals.add_high_watermark(build_watermark(8, Time(1_015_000)));
    let timestamps = [
        100_000, 9_000_000, 700_000, 1, 9_000_000, 650_000, 1, 9_000_000,
    ];
    let mut offsets = (0..).map(Offset);
    let arrival_times = timestamps.map(|timestamp| {
        arrivals
            .estimate_arrival(
                offsets.next().unwrap(),
                Some(Time(timestamp)),
                Time(2_000_000),
            )
            .0
    });
    assert_eq!(
        arrival_times,
        [
            100_000, 100_000, 700_000, 700_000, 700_000, 650_000, 1_000_000, 1_015_000
        ]
    );
}

#[test]
fn retry_across_start_boundary_suppresses_gap_only_before_startup() {
    for (started_after, gaps) in [(600, 0), (0, 1)] {
        let mut log = Log::new();
        log.auditor
            .set_start_boundary(Partition(0), StartBoundary::At(log.now));
        log.auditor
            .timestamp_deferred_findings(log.now + Duration::from_secs(started_after));
        log.add_versions(0, "a", &[2, 3, 3, 6]);
        assert_eq!(log.flush_and_count_faults(), [gaps, 0, 1, gaps]);
        log.add_versions(0, "a", &[7, 9]);
        assert_eq!(log.flush_and_count_faults()[0], gaps + 1);
    }
}

#[test]
fn unchecked_record_lowers_coverage() {
    let mut log = Log::with_policy(TopicPolicy {
        transitions: [("Placed".into(), Vec::new())].into(),
        ..TopicPolicy::default()
    });
    log.add_record(0, "a", "", Body::Version(1));
    log.add_record(0, "a", "", Body::Version(3));
    log.add_record(0, "", "Placed", Body::Version(1));
    log.add_record(0, "b", "", Body::Tombstone);
    assert_eq!(log.auditor.build_snapshot((0, 0)).coverage, Some(0.0));
    log.add_record(0, "b", "Placed", Body::Version(1));
    assert_eq!(log.flush_and_count_faults()[0], 1);
    let snapshot = log.auditor.build_snapshot((0, 0));
    assert_eq!(snapshot.coverage, Some(0.25));
    assert_eq!(snapshot.undecodable, [("no_event_type".into(), 2)]);
}

#[test]
fn gap_ranges_stay_within_memory_limit() {
    let mut log = Log::new();
    log.auditor.limit_memory(1 << 20);
    log.add_versions(0, "a", &[1, 1_000_000_000_000]);
    let single_range_bytes = log.auditor.get_memory_bytes();
    (2..100).for_each(|n| log.add_versions(0, "a", &[2 * n]));
    assert!(log.auditor.get_memory_bytes() > single_range_bytes);
    (100..20_000).for_each(|n| log.add_versions(0, "a", &[2 * n]));
    assert!(log.auditor.get_memory_bytes() <= 1 << 20);
    assert_eq!(log.flush_and_count_faults()[0], 1);
}

#[test]
fn new_partition_clamps_timestamps_outside_tolerance() {
    let mut arrivals = ArrivalTracker::new_created_after(Time(1_000_000));
    let arrival_times = [1, 999_300, 1_002_000].map(|timestamp| {
        arrivals
            .estimate_arrival(Offset(0), Some(Time(timestamp)), Time(1_015_000))
            .0
    });
    assert_eq!(arrival_times, [1_000_000, 999_300, 1_002_000]);
}
