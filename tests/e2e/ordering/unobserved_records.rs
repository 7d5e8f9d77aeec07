//! Records that the audit skips or cannot decode are never reported as a gap.

use super::*;
use crate::harness::time::{now, to_timestamp, wait_until};

#[test]
fn undecodable_and_oversized_records_are_counted_and_skipped() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let kfresh = configure_audit(&scenario)
        .args(["--max-payload", "4KiB"])
        .window("60s")
        .start();
    let bad: [(_, Vec<u8>); 6] = [
        ("malformed", br#"{"caseId":"a","aggregateVersion":2"#.into()),
        (
            "oversized",
            format!(r#"{{"note":"{}"}}"#, "x".repeat(5000)).into(),
        ),
        (
            "too_deep",
            format!(r#"{{"a":{}{}}}"#, "[".repeat(200), "]".repeat(200)).into(),
        ),
        ("no_version", br#"{"caseId":"a"}"#.into()),
        (
            "bad_version",
            br#"{"caseId":"a","aggregateVersion":"ten"}"#.into(),
        ),
        ("no_registry", vec![0, 0, 0, 0, 1, 2, 97]),
    ];
    for ((_, payload), version) in bad.iter().zip((1..).step_by(2)) {
        topic.send([
            build_event("a", version),
            Record::keyed("a").value(&**payload),
        ]);
    }
    topic.send(build_events("a", [13, 15]));
    let scrape = wait_for_audit(&kfresh, &topic, 14);
    for (reason, _) in bad {
        scrape.assert_eq(&select_undecodable_records(&topic, reason), 1.0);
    }
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
    scrape.assert_value_in_range(
        &topic.select_metric("kfresh_audit_coverage_ratio"),
        0.57,
        0.58,
    );
}

#[test]
fn compacted_versions_cause_no_gap_and_real_gap_is_detected() {
    let scenario = Scenario::new();
    let configs = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0.01"),
    ];
    let topic = scenario.create_topic_with_config("cases", 1, &configs);
    topic.send([build_event("a", 1)]);
    let kfresh = configure_audit(&scenario).start();
    wait_for_audit(&kfresh, &topic, 1);
    kfresh.send_signal("STOP");
    // The first record completes the pending fetch request, which must not include later ones.
    topic.send([build_event("filler", 0)]);
    std::thread::sleep(std::time::Duration::from_secs(3));
    topic.send(build_events("a", 2..=9));
    let mut filler = 0;
    wait_until("compaction", || {
        filler += 1;
        topic.send([build_event("filler", filler)]);
        let report = configure_audit(&scenario)
            .run(&["audit", "--json", &topic.name])
            .assert_success()
            .json();
        report["totals"]["events"].as_i64() < Some(5)
    });
    kfresh.send_signal("CONT");
    topic.send(build_events("b", [1, 3]));
    let scrape = kfresh.wait_for_min_value(&topic.select_metric("kfresh_sequence_gaps_total"), 1.0);
    let read = scrape.sum(&topic.select_metric("kfresh_producer_events_total"));
    assert!(
        read < topic.fetch_end_offset(0) as f64,
        "nothing was compacted away unread"
    );
    assert_eq!(
        get_sequence_counts(&kfresh.wait_for_polls(3), &topic),
        [1, 0, 0, 1]
    );
}

#[test]
fn tombstone_resets_entity_sequence() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let end = || vec![Record::keyed("a").tombstone()];
    topic.send(
        [
            build_events("a", 1..=3),
            end(),
            build_events("a", 1..=2),
            end(),
            build_events("a", [70]),
        ]
        .concat(),
    );
    let kfresh = configure_audit(&scenario).start();
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 8), &topic),
        [0; 4]
    );
}

#[test]
fn records_deleted_before_fetch_reduce_coverage_without_gap() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let kfresh = configure_audit(&scenario).window("60s").start();
    topic.send([build_event("a", 1)]);
    wait_for_audit(&kfresh, &topic, 1);
    kfresh.send_signal("STOP");
    topic.send([build_event("a", 2)]);
    std::thread::sleep(secs(1));
    topic.send(build_events("a", 3..=100));
    topic.delete_records(0, 90);
    kfresh.send_signal("CONT");
    topic.send([build_event("a", 102)]);
    let scrape = kfresh.wait_for_min_value(&topic.select_metric("kfresh_sequence_gaps_total"), 1.0);
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
    scrape.assert_value_in_range(
        &topic.select_metric("kfresh_audit_coverage_ratio"),
        0.11,
        0.13,
    );
}

#[test]
fn lookback_starting_between_record_and_retry_reports_no_false_gap() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let ago = |seconds: f64| move |record: Record| record.timestamp(to_timestamp(now() - seconds));
    topic.send(build_events("a", 1..=5).into_iter().map(ago(620.0)));
    topic.send(build_events("a", [2, 6, 7, 9]).into_iter().map(ago(540.0)));
    topic.send(build_events("b", [40, 42]));
    let kfresh = configure_audit(&scenario)
        .args(["--audit-lookback", "10m"])
        .start();
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 6), &topic),
        [2, 0, 0, 2]
    );
}

#[test]
fn lookback_above_startup_budget_reads_newest_records() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 2);
    topic.send((0..60_000).map(|n| build_event(&format!("case-{}", n % 50), n / 50)));
    topic.send(build_events("late", [1, 2, 4]));
    let kfresh = configure_audit(&scenario)
        .args(["--startup-budget", "1MiB"])
        .start();
    kfresh.wait_for_min_value(&topic.select_metric("kfresh_sequence_gaps_total"), 1.0);
    let scrape = kfresh.wait_for_polls(4);
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
    assert!(scrape.sum(&topic.select_metric("kfresh_producer_events_total")) < 20_000.0);
}

#[test]
fn memory_limit_evicts_idle_entities_and_reports_those_that_return() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 2);
    // The ratio of 14 million entities to the default limit of 256 MiB.
    let idle_count = 14_000_000 / 256;
    let send_idle = |version| {
        topic.send((0..idle_count).map(|n| build_event(&format!("idle-{n}"), version)));
    };
    send_idle(1);
    let kfresh = configure_audit(&scenario)
        .args(["--ordering-memory", "1MiB"])
        .window("10m")
        .start();
    wait_for_audit(&kfresh, &topic, idle_count);
    topic.send((0..200).flat_map(|n| build_events(&format!("new-{n}"), [1, 3])));
    let scrape = wait_for_audit(&kfresh, &topic, idle_count + 400);
    assert_eq!(get_sequence_counts(&scrape, &topic), [200, 0, 0, 200]);
    let coverage = topic.select_metric("kfresh_audit_coverage_ratio");
    scrape.assert_value_in_range(&coverage, 0.99, 1.0);

    send_idle(2);
    let scrape = wait_for_audit(&kfresh, &topic, 2 * idle_count + 400);
    assert_eq!(get_sequence_counts(&scrape, &topic), [200, 0, 0, 200]);
    // Every first record was checked, and the memory holds at most half of the entities.
    scrape.assert_value_in_range(&coverage, 0.5, 0.75);
}
