//! State that the audit rebuilds from the log, after its own restart or a log truncation.

use super::*;
use crate::harness::kafka::Kafka;
use crate::harness::time::{now, to_timestamp};
use crate::harness::truncation::truncate_log;

fn backdate_record(record: Record, minutes: f64) -> Record {
    record.timestamp(to_timestamp(now() - 60.0 * minutes))
}

#[test]
fn restart_rebuilds_every_unexpired_gap() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let history = [
        ("seen-last-week", 1, 10_000.0),
        ("expired", 1, 200.0),
        ("expired", 3, 190.0),
        ("opened-earlier", 1, 25.0),
        ("closed", 1, 24.0),
        ("closed", 3, 23.0),
        ("closed", 2, 22.0),
        ("opened-earlier", 3, 20.0),
        ("seen-20m-ago", 1, 20.0),
        ("seen-9m-ago", 1, 9.0),
    ];
    topic.send(
        history.map(|(id, version, minutes)| backdate_record(build_event(id, version), minutes)),
    );
    let mut kfresh = configure_audit(&scenario).start();
    let scrape = wait_for_audit(&kfresh, &topic, 10);
    scrape.assert_eq(&topic.select_metric("kfresh_sequence_open_gaps"), 1.0);
    // Alerts fire by this timestamp, which is the record's and not that of start-up.
    assert!(scrape.get_value(&select_last_finding(&topic, "sequence_gap")) < now() - 1200.0);

    kfresh.terminate();
    topic.send(["seen-last-week", "seen-20m-ago", "seen-9m-ago"].map(|id| build_event(id, 3)));
    kfresh.restart();
    let scrape = wait_for_audit(&kfresh, &topic, 13);
    assert_eq!(get_sequence_counts(&scrape, &topic), [6, 1, 0, 4]);
    scrape.assert_eq(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0);

    let limited = configure_audit(&scenario)
        .args(["--audit-lookback", "15m"])
        .start();
    wait_for_audit(&limited, &topic, 4);
}

#[test]
fn lookback_reads_mirror_whose_timestamps_are_old() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let mirror_event = |version| backdate_record(build_event("a", version), 300.0);
    topic.send([1, 2].map(mirror_event));
    let kfresh = configure_audit(&scenario).start();
    wait_for_audit(&kfresh, &topic, 2);
    topic.send([mirror_event(4)]);
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 3), &topic),
        [1, 0, 0, 1]
    );
}

#[test]
fn budget_reduces_coverage_only_if_it_skips_unexpired_records() {
    let scenario = Scenario::new();
    let [recent, old] = ["recent", "old"].map(|name| scenario.create_topic(name, 2));
    let filler = || (0..40_000).map(|n| build_event(&format!("case-{}", n % 50), n / 50));
    recent.send(filler());
    old.send(filler().map(|record| backdate_record(record, 120.0)));
    for topic in [&recent, &old] {
        topic.send(build_events("late", [1, 2, 4]));
    }
    let kfresh = configure_audit(&scenario)
        .args(["--startup-budget", "2MiB"])
        .start();
    for topic in [&recent, &old] {
        let scrape = kfresh.wait_for_value(&topic.select_metric("kfresh_sequence_open_gaps"), 1.0);
        assert!(scrape.sum(&topic.select_metric("kfresh_producer_events_total")) < 20_000.0);
    }
    let scrape = kfresh.scrape();
    for name in ["kfresh_audit_coverage_ratio", "kfresh_audit_history_ratio"] {
        scrape.assert_value_in_range(&recent.select_metric(name), 0.1, 0.5);
    }
    scrape.assert_eq(&old.select_metric("kfresh_audit_coverage_ratio"), 1.0);
    scrape.assert_series_absent(&old.select_metric("kfresh_audit_history_ratio"));
}

#[test]
fn truncated_offsets_are_audited_again() {
    let kafka = Kafka::builder().start();
    let scenario = Scenario::on(&kafka);
    let topic = scenario.create_topic("cases", 1);
    topic.send(build_events("a", 1..=50));
    // The gap at version 61 exists only in the records that are lost.
    topic.send(build_events("a", (51..=60).chain(62..=101)));
    let following = configure_audit(&scenario).start();
    // This instance has consumed no record, so librdkafka has no leader epoch to validate.
    let idle = configure_audit(&scenario)
        .args(["--audit-lookback", "0s"])
        .start();
    let scrape = wait_for_audit(&following, &topic, 100);
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
    idle.wait_for_value(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0);

    following.send_signal("STOP");
    idle.send_signal("STOP");
    truncate_log(&kafka, &topic, 0, 50);
    let events = build_events("a", (51..=70).chain(72..=131));
    scenario.create_producer(&[]).send(&topic, events);
    following.send_signal("CONT");
    idle.send_signal("CONT");

    let scrape = wait_for_audit(&following, &topic, 180);
    assert_eq!(get_sequence_counts(&scrape, &topic), [2, 0, 0, 1]);
    let scrape = wait_for_audit(&idle, &topic, 80);
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
}
