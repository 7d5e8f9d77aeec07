//! Audit state across restarts, policy reloads, and topic resizing and recreation.

use super::*;

#[test]
fn million_ordered_events_across_restart_cause_no_findings() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 6);
    let send = |range: std::ops::Range<i64>| {
        topic.send(range.map(|n| {
            let (id, version) = (n % 20_011, n / 20_011);
            Record::keyed(id.to_string())
                .value(format!(r#"{{"caseId":{id},"aggregateVersion":{version}}}"#))
        }));
    };
    let assert_clean = |scrape: Scrape| {
        scrape.assert_series_absent(&topic.select_metric("kfresh_last_finding_timestamp_seconds"));
        scrape.assert_eq(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0);
    };
    let mut kfresh = configure_audit(&scenario).start();
    send(0..400_000);
    assert_clean(wait_for_audit(&kfresh, &topic, 400_000));
    std::thread::scope(|scope| {
        scope.spawn(|| send(400_000..1_000_000));
        kfresh.restart();
    });
    assert_clean(wait_for_audit(&kfresh, &topic, 1_000_000));
}

#[test]
fn recreated_topic_resets_audit_state() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let kfresh = configure_audit(&scenario).start();
    topic.send(build_events("a", 1..=3));
    wait_for_audit(&kfresh, &topic, 3);
    // SIGSTOP prevents kfresh from observing the deletion before the topic is recreated.
    kfresh.send_signal("STOP");
    topic.delete();
    let topic = scenario.create_topic("cases", 1);
    scenario
        .create_producer(&[])
        .send(&topic, build_events("a", 10..=17));
    kfresh.send_signal("CONT");
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 8), &topic),
        [0; 4]
    );
}

#[test]
fn new_partition_is_audited_from_log_start_offset() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let kfresh = configure_audit(&scenario).start();
    topic.send([build_event("a", 1)]);
    wait_for_audit(&kfresh, &topic, 1);
    topic.add_partitions(2);
    topic.send(
        [
            build_event("a", 2),
            build_event("b", 1),
            build_event("b", 3),
        ]
        .map(|record| record.partition(1).timestamp(1)),
    );
    let scrape = wait_for_audit(&kfresh, &topic, 4);
    scrape.assert_eq(&topic.select_metric("kfresh_split_keys_total"), 1.0);
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
}

#[test]
fn policy_reload_keeps_audit_state_unless_checks_change() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let kfresh = configure_audit(&scenario).start();
    topic.send([build_event("a", 1)]);
    wait_for_audit(&kfresh, &topic, 1);
    // After this deletion, version 1 exists only in the audit's in-memory state.
    topic.delete_records(0, 1);
    kfresh.write_policy(&build_policy(
        &scenario,
        &format!("owner: newcomers, {TOPIC_POLICY}"),
    ));
    kfresh.wait_for_series(
        &topic
            .select_metric("kfresh_topic_check")
            .label("owner", "newcomers"),
    );
    topic.send(build_events("a", [3, 5]));
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 3), &topic),
        [2, 0, 0, 2]
    );

    kfresh.write_policy(&build_policy(
        &scenario,
        "ordering: {sequenceField: aggregateVersion, sequence: increasing}",
    ));
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 2), &topic),
        [0; 4]
    );
    kfresh.write_policy(&build_policy(&scenario, "owner: newcomers"));
    kfresh.wait_for_series_absence(&topic.select_metric("kfresh_audit_coverage_ratio"));
}

#[test]
fn open_transaction_increases_audit_lag_until_commit() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let kfresh = configure_audit(&scenario).start();
    topic.send([build_event("a", 1)]);
    let producer = scenario.create_transactional_producer(&[]);
    producer.begin_transaction();
    producer.send(&topic, [build_event("a", 2)]);
    topic.send([build_event("a", 3)]);
    kfresh.wait_for_min_value(&topic.select_metric("kfresh_audit_lag_seconds"), 3.0);
    let report = configure_audit(&scenario)
        .run(&["audit", "--json", &topic.name])
        .assert_success()
        .json();
    assert_eq!(report["withheld_offsets"], 2);
    producer.commit_transaction();
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 3), &topic),
        [0; 4]
    );
}
