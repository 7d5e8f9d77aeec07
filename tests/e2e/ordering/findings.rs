//! Audit findings in metrics, logs and the API.

use serde_json::json;

use super::*;
use crate::harness::time::{measure_interval, now, to_timestamp};

#[test]
fn null_keys_blank_keys_and_tombstones_are_counted_separately() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 3);
    let kfresh = configure_audit(&scenario).start();
    topic.send((0..1000).flat_map(|n| {
        let payload =
            |id: String| json!({"caseId": id, "aggregateVersion": 1, "eventType": "Created"});
        [
            Record::keyless().json(payload(format!("null-{n}"))),
            Record::keyed("").json(payload(format!("blank-{n}"))),
            Record::keyed(format!("gone-{n}")).tombstone(),
        ]
    }));
    let scrape = wait_for_audit(&kfresh, &topic, 3000);
    for name in [
        "kfresh_producer_null_key_total",
        "kfresh_producer_blank_key_total",
    ] {
        assert_eq!(scrape.sum(&topic.select_metric(name)), 1000.0);
        scrape.assert_eq(
            &topic.select_metric(name).label("event_type", "Created"),
            1000.0,
        );
    }
    scrape.assert_zero_or_absent(&topic.select_metric("kfresh_key_mismatch_total"));
    scrape.assert_zero_or_absent(&topic.select_metric("kfresh_undecodable_records_total"));
}

#[test]
fn gap_finding_has_position_and_key_hash_but_no_raw_key() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let topic_policy = "key: {orderingScope: per-case}, ordering: {sequenceField: aggregateVersion, gapPolicy: park-key}";
    let settings = scenario
        .configure_kfresh()
        .policy(build_policy(&scenario, topic_policy))
        .env("KFRESH_KEY_SECRET", "a secret of fair length");
    let kfresh = settings.clone().args(["--log-level", "trace"]).start();
    topic.send(build_events("private-id", [7, 10]));
    let scrape = kfresh.wait_for_value(&topic.select_metric("kfresh_sequence_open_gaps"), 1.0);

    let hash = settings
        .run_with_input(&["hash-key"], b"private-id")
        .assert_success()
        .stdout;
    let reply = kfresh.get("/api/v1/findings?kind=sequence_gap");
    let expected = [
        format!(r#""partition":0,"offset":1,"key_hash":"{}""#, hash.trim()),
        r#""expected":8,"seen":10"#.into(),
        "park-key. Scope: per-case".into(),
    ];
    assert!(
        expected.iter().all(|part| reply.text().contains(part)),
        "{}",
        reply.text()
    );
    crate::harness::time::wait_until("the log line", || kfresh.read_logs().contains(hash.trim()));
    for text in [reply.text(), &scrape.text, &kfresh.read_logs()] {
        assert!(!text.contains("private-id"));
    }
}

#[test]
fn version_and_event_type_are_read_from_headers_for_any_payload() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    let topic_policy = "ordering: {sequenceHeader: seq, eventTypeHeader: ce_type, transitions: {Placed: [Paid], Paid: [Shipped]}}";
    let kfresh = scenario
        .configure_kfresh()
        .policy(build_policy(&scenario, topic_policy))
        .start();
    let record = |(key, version, kind): (&str, &[u8], &str)| {
        Record::keyed(key)
            .value(b"\xff<xml/>")
            .header("seq", version)
            .header("ce_type", kind)
    };
    let orders: [(_, &[u8], _); 4] = [
        ("a", b"1", "Placed"),
        ("a", &2i64.to_be_bytes(), "Shipped"),
        ("b", b"1", "Placed"),
        ("b", b"3", "Shipped"),
    ];
    topic.send(orders.map(record));
    let scrape = wait_for_audit(&kfresh, &topic, 4);
    let invalid = topic.select_metric("kfresh_sequence_invalid_transitions_total");
    scrape.assert_eq(&invalid.label("event_type", "Shipped"), 1.0);
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
    scrape.assert_zero_or_absent(&topic.select_metric("kfresh_undecodable_records_total"));
}

#[test]
fn missing_version_after_gap_expiry_is_duplicate() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let kfresh = configure_audit(&scenario)
        .args(["--gap-expiry", "3s"])
        .start();
    topic.send(build_events("a", [1, 3]));
    kfresh.wait_until("the gap to expire", |scrape| {
        get_sequence_counts(scrape, &topic) == [1, 0, 0, 0]
    });
    let expired = kfresh.get("/api/v1/findings?state=expired").json();
    assert_eq!(expired["items"][0]["seen"], 3);
    topic.send([build_event("a", 2)]);
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 3), &topic),
        [1, 0, 1, 0]
    );
}

#[test]
fn finding_timestamp_is_stable_across_restart_and_invalid_record_timestamps() {
    let scenario = Scenario::new();
    let topics = ["honest", "past", "future"].map(|name| scenario.create_topic(name, 1));
    let mut kfresh = configure_audit(&scenario).start();
    topics.iter().for_each(|topic| {
        drop(kfresh.wait_for_value(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0))
    });
    let sent = measure_interval(|| {
        for (topic, timestamp) in topics.iter().zip([0, 1, to_timestamp(now() + 1800.0)]) {
            topic.send([
                build_event("a", 1),
                build_event("a", 3).timestamp(timestamp),
            ]);
        }
    });
    let get_finding_times = |kfresh: &Kfresh| {
        topics.each_ref().map(|topic| {
            let gap = select_last_finding(topic, "sequence_gap");
            kfresh.wait_for_series(&gap).get_value(&gap)
        })
    };
    let before = get_finding_times(&kfresh);
    let detected_at = now();
    assert!(
        before
            .iter()
            .all(|at| (sent.start - 10.0..detected_at).contains(at)),
        "{before:?} {sent:?}"
    );
    kfresh.restart();
    let after = get_finding_times(&kfresh);
    assert_eq!(after[0], before[0]);
    assert!(
        after
            .iter()
            .all(|at| (sent.start - 0.01..sent.end).contains(at)),
        "{after:?} {sent:?}"
    );
}

#[test]
fn retry_topic_record_is_diversion_when_ordering_is_required() {
    let scenario = Scenario::new();
    let [cases, retry, dead, other, relaxed] =
        ["cases", "retry", "dead", "other", "relaxed"].map(|name| scenario.create_topic(name, 1));
    let [ledger, mailer, archiver] =
        ["ledger", "mailer", "archiver"].map(|name| scenario.register_group(name));
    archiver.commit(&cases, 0, 0);
    let policy = format!(
        "topics:
  {cases}:
    consumers:
      {ledger}: {{orderingRequired: true, retryTopics: [{retry}], deadLetterTopic: {dead}}}
      {mailer}: {{orderingRequired: false, retryTopics: [{relaxed}], deadLetterTopic: {dead}}}
groups:
  {archiver}: {{orderingRequired: true, deadLetterTopic: {other}}}
"
    );
    let kfresh = scenario.configure_kfresh().policy(policy).start();
    let producer = scenario.create_transactional_producer(&[]);
    producer.begin_transaction();
    producer.send(&retry, [build_event("a", 2)]);
    producer.abort_transaction();
    retry.wait_for_end_offset(0, 2);
    [dead, other, relaxed]
        .iter()
        .for_each(|topic| topic.send([build_event("a", 2)]));
    kfresh.wait_for_series(&select_last_finding(&cases, "shared_diversion").group(&ledger));
    kfresh.wait_for_series(&select_last_finding(&cases, "diversion").group(&archiver));
    let diversion = select_last_finding(&cases, "diversion").group(&ledger);
    kfresh.wait_for_polls(3).assert_series_absent(&diversion);

    retry.send([build_event("a", 2)]);
    let scrape = kfresh.wait_for_series(&diversion);
    scrape.assert_series_absent(&mailer.select_metric("kfresh_last_finding_timestamp_seconds"));
}
