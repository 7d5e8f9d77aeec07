//! Share groups, with Kafka's Java share consumer on default settings.

use std::collections::BTreeMap;

use kafka_protocol::messages::ApiKey;

use super::{CAUSE, GROUP_TYPE, LAG, MEMBERS, build_consumer_policy};
use crate::alerting::shipped::load_fast_rules;
use crate::harness::browser::Browser;
use crate::harness::java::{has_new_group_protocols, run_kafka_tool};
use crate::harness::kfresh::Kfresh;
use crate::harness::process::Process;
use crate::harness::producer::Record;
use crate::harness::prometheus::Prometheus;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::{Group, Scenario, Topic};
use crate::harness::scrape::{Sample, select_metric};
use crate::harness::time::{measure_interval, secs, wait_until};
use crate::protocol::limit_api_versions;

const MAX_SECONDS: &str = "kfresh_consumer_max_lag_seconds";
const TOTAL_LAG: &str = "kfresh_consumer_total_lag";

/// A new share group starts at the high watermark, so this produces until a record is delivered.
fn wait_for_delivery(consumer: &Process, topic: &Topic, partition: i32) {
    let value = format!("first-record-{partition}");
    wait_until("a delivery", || {
        topic.send([Record::keyless().partition(partition).value(value.as_str())]);
        consumer.read_logs().contains(&value)
    });
}

#[track_caller]
fn assert_lag_matches_kafka(
    scenario: &Scenario,
    kfresh: &Kfresh,
    group: &Group,
    expected: [f64; 2],
) {
    let output = run_kafka_tool(
        "org.apache.kafka.tools.consumer.group.ShareGroupCommand",
        &[
            "--bootstrap-server",
            scenario.brokers(),
            "--describe",
            "--group",
            &group.name,
        ],
        b"",
    );
    let rows = output.lines().filter(|line| line.starts_with(&group.name));
    let lags = BTreeMap::<i32, f64>::from_iter(rows.map(|row| {
        let [_, _, partition, .., lag] = row.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("unexpected row: {row}");
        };
        (partition.parse().unwrap(), lag.parse().unwrap())
    }));
    assert_eq!(Vec::from_iter(lags.values().copied()), expected, "{output}");
    let scrape = kfresh.wait_for_polls(2);
    for (partition, lag) in lags {
        scrape.assert_eq(&group.select_metric(LAG).partition(partition), lag);
    }
}

#[test]
fn share_group_is_measured_when_caught_up_lagging_and_dead() {
    if !has_new_group_protocols() {
        return;
    }
    let scenario = Scenario::new();
    let (jobs, workers) = (
        scenario.create_topic("jobs", 2),
        scenario.register_group("workers"),
    );
    let consumer = workers.spawn_share_consumer(&jobs);
    let settings =
        scenario
            .configure_kfresh()
            .policy(build_consumer_policy(&jobs, &workers, "freshness: 5s"));
    let kfresh = settings.clone().start();

    let uncommitted = workers.select_metric("kfresh_consumer_uncommitted_partitions");
    kfresh.wait_for_value(&workers.select_metric(MEMBERS), 1.0);
    let scrape = kfresh.wait_for_value(&workers.select_status("ok"), 1.0);
    scrape.assert_eq(
        &workers.select_metric(GROUP_TYPE).label("type", "share"),
        1.0,
    );
    scrape.assert_eq(&uncommitted, 2.0);
    scrape.assert_series_absent(&workers.select_metric(LAG));

    (0..2).for_each(|partition| wait_for_delivery(&consumer, &jobs, partition));
    jobs.append_records(0, 10);
    kfresh.wait_for_value(&uncommitted, 0.0);
    kfresh.wait_for_polls(2);
    kfresh.wait_for_value(&workers.select_metric(TOTAL_LAG), 0.0);
    // Partition 1 ends with a control record.
    let producer = scenario.create_transactional_producer(&[]);
    let final_offset = jobs.fetch_end_offset(1) + 4;
    producer.begin_transaction();
    producer.send(&jobs, vec![Record::keyless().partition(1); 3]);
    producer.commit_transaction();
    jobs.wait_for_end_offset(1, final_offset);
    kfresh.wait_for_polls(2);
    kfresh.wait_for_value(&workers.select_metric(TOTAL_LAG), 0.0);
    assert_lag_matches_kafka(&scenario, &kfresh, &workers, [0.0; 2]);
    kfresh.assert_for_duration(secs(6), |scrape| {
        scrape.assert_eq(&workers.select_metric(MAX_SECONDS), 0.0);
        scrape.assert_eq(&workers.select_status("ok"), 1.0);
    });
    let group_path = format!("/api/v1/group?id={workers}");
    let group = kfresh.get(&group_path).json();
    let partition = &group["partitions"]["items"][0];
    assert_eq!(group["type"], "share");
    assert!(
        partition["share_start_offset"].as_i64().unwrap() < jobs.fetch_end_offset(0),
        "{partition}"
    );
    settings.run(&["check"]).assert_success();

    consumer.send_signal("STOP");
    let arrived = measure_interval(|| jobs.append_records(0, 25));
    let scrape = kfresh.wait_for_value(&workers.select_status("stalled"), 1.0);
    scrape.assert_age(&workers.select_metric(MAX_SECONDS), &arrived);
    scrape.assert_eq(
        &workers.select_metric(CAUSE).label("cause", "stuck_record"),
        1.0,
    );
    assert_lag_matches_kafka(&scenario, &kfresh, &workers, [25.0, 0.0]);

    drop(consumer);
    jobs.append_records(1, 7);
    let scrape = kfresh.wait_for_value(&workers.select_status("stopped"), 1.0);
    scrape.assert_zero_or_absent(&workers.select_metric("kfresh_consumer_rewinds_total"));
    assert_lag_matches_kafka(&scenario, &kfresh, &workers, [25.0, 7.0]);

    let undeclared = scenario.configure_kfresh().start();
    undeclared
        .wait_for_lag_and_age(&workers)
        .assert_age(&workers.select_metric(MAX_SECONDS), &arrived);
    // This instance did not observe the hang that preceded the exit.
    undeclared.wait_for_value(
        &workers.select_metric(CAUSE).label("cause", "no_members"),
        1.0,
    );
    let status = settings.run(&["status"]).stdout;
    assert!(
        status
            .lines()
            .any(|line| line.trim_end().ends_with(" share")),
        "{status}"
    );
    let explanation = settings.run(&["explain", &workers.name]).stdout;
    for phrase in ["share group", "no_members", "kafka-share-groups.sh"] {
        assert!(explanation.contains(phrase), "{explanation}");
    }
    let policy = scenario
        .configure_kfresh()
        .run(&["init"])
        .assert_success()
        .stdout;
    assert!(policy.contains(&workers.name), "{policy}");
    let browser = Browser::start();
    browser.open_url(&kfresh.get_url("/"));
    browser.wait_for_text("main", "· share group");
    browser.open_url(&kfresh.get_url(&format!("/#/group?id={workers}")));
    browser.wait_for_text(".facts", "Share group");
    browser.wait_for_text("th", "Start offset");

    // Kafka 4.1 has only version 0, without the lag.
    let proxy = Proxy::start(scenario.brokers());
    proxy.edit_replies(|api, frame| {
        limit_api_versions(api, frame, &[(ApiKey::DescribeShareGroupOffsets, Some(0))])
    });
    let without_lag = settings.brokers(&proxy.bootstrap()).start();
    without_lag.wait_for_value(&workers.select_metric(MEMBERS), 0.0);
    let scrape = without_lag.wait_for_polls(2);
    scrape.assert_eq(&workers.select_status("unknown"), 1.0);
    scrape.assert_series_absent(&workers.select_metric(LAG));
    scrape.assert_zero_or_absent(&select_metric("kfresh_errors_total"));

    run_kafka_tool(
        "org.apache.kafka.tools.consumer.group.ShareGroupCommand",
        &[
            "--bootstrap-server",
            scenario.brokers(),
            "--group",
            &workers.name,
            "--topic",
            &format!("{jobs}:0"),
            "--reset-offsets",
            "--to-earliest",
            "--execute",
        ],
        b"",
    );
    let scrape =
        kfresh.wait_for_value(&workers.select_metric("kfresh_consumer_rewinds_total"), 1.0);
    scrape.assert_eq(
        &workers.select_metric(LAG).partition(0),
        jobs.fetch_end_offset(0) as f64,
    );
}

#[test]
fn shipped_rules_fire_only_for_dead_share_group() {
    if !has_new_group_protocols() {
        return;
    }
    let scenario = Scenario::new();
    let jobs = scenario.create_topic("jobs", 1);
    let (healthy, dead) = (
        scenario.register_group("healthy"),
        scenario.register_group("dead"),
    );
    let _healthy_consumers = [(); 2].map(|()| healthy.spawn_share_consumer(&jobs));
    let mut dead_consumer = dead.spawn_share_consumer(&jobs);
    let _traffic = jobs.produce_at_rate(50.0, |_| Record::keyless());
    let kfresh = scenario.configure_kfresh().policy(format!(
        "topics:
  {jobs}:
    consumers:
      healthy: {{groupId: {healthy}, owner: healthy, freshness: 20s, commitInterval: 15s, maxInstances: 3}}
      dead: {{groupId: {dead}, owner: dead, freshness: 20s}}"
    )).start();
    kfresh.wait_for_value(&healthy.select_metric(MEMBERS), 2.0);
    kfresh.wait_for_series(&healthy.select_metric(LAG));
    kfresh.wait_for_series(&dead.select_metric(LAG));
    dead_consumer.send_signal("TERM");
    dead_consumer.wait_for_exit();

    let prometheus = Prometheus::builder()
        .rules(&load_fast_rules())
        .scrape(&kfresh.address)
        .start();
    let alerts = prometheus.wait_for_firing_alert("KafkaConsumerStalled");
    assert_eq!(alerts[0].get_label("consumer_group"), dead.name);
    prometheus.wait_for_result(&format!("{MAX_SECONDS}{{consumer_group=\"{dead}\"}} > 30"));
    let alerts = prometheus.query("last_over_time(ALERTS{alertstate=\"firing\"}[5m])");
    let is_expected = |alert: &Sample| alert.get_label("consumer_group") == dead.name;
    assert!(alerts.iter().all(is_expected), "{alerts:?}");

    let scrape = kfresh.scrape();
    scrape.assert_eq(&healthy.select_metric("kfresh_consumer_idle_members"), 0.0);
    scrape.assert_zero_or_absent(&select_metric("kfresh_consumer_rewinds_total"));
    let group = kfresh.get(&format!("/api/v1/group?id={healthy}")).json();
    let partition = &group["partitions"]["items"][0];
    assert_eq!(group["topics"][0]["members"], 2);
    assert!(
        partition["assigned"] == true && partition["member"].is_null(),
        "{partition}"
    );
}
