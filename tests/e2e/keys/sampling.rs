//! Key sampling: counters and read budget.

use std::time::Instant;

use super::select_finding;
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::{now, secs, to_timestamp};

#[test]
fn null_and_empty_keys_are_counted_separately_excluding_tombstones() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    let kfresh = scenario.configure_kfresh().start();
    topic.send((0..1000).flat_map(|n| {
        let tombstone = Record::keyed(format!("order-{n}")).tombstone();
        [Record::keyless(), Record::keyed(""), tombstone]
    }));

    let nulls = topic.select_metric("kfresh_producer_null_key_total");
    let blanks = topic.select_metric("kfresh_producer_blank_key_total");
    kfresh.wait_for_value(&nulls, 1000.0);
    let scrape = kfresh.wait_for_polls(6);
    assert_eq!((scrape.sum(&nulls), scrape.sum(&blanks)), (1000.0, 1000.0));
    scrape.assert_value_in_range(
        &topic.select_metric("kfresh_producer_null_key_ratio"),
        0.66,
        0.67,
    );
}

#[test]
fn null_keys_alert_only_on_keyed_topic() {
    let scenario = Scenario::new();
    let (orders, logs) = (
        scenario.create_topic("orders", 3),
        scenario.create_topic("logs", 3),
    );
    let _orders = orders.produce_at_rate(500.0, |n| match n % 50 {
        0 => Record::keyless(),
        _ => Record::keyed(format!("order-{n}")),
    });
    let _logs = logs.produce_at_rate(100.0, |_| Record::keyless());
    let kfresh = scenario.configure_kfresh().start();

    kfresh.wait_for_series(&select_finding(&orders, "null_key"));
    kfresh.wait_for_value_in_range(
        &orders.select_metric("kfresh_producer_null_key_ratio"),
        0.01,
        0.03,
    );
    let scrape = kfresh.wait_for_value(&logs.select_metric("kfresh_producer_null_key_ratio"), 1.0);
    assert!(
        scrape.contains(
            &orders
                .select_metric("kfresh_topic_check")
                .label("check", "null_key")
        )
    );
    scrape.assert_series_absent(
        &logs
            .select_metric("kfresh_topic_check")
            .label("check", "null_key"),
    );
    scrape.assert_series_absent(&select_finding(&logs, "null_key"));
}

#[test]
fn null_key_warning_is_logged_only_if_key_is_required() {
    let scenario = Scenario::new();
    let (clicks, orders) = (
        scenario.create_topic("clicks", 1),
        scenario.create_topic("orders", 1),
    );
    let policy =
        format!("topics: {{{clicks}: {{owner: web}}, {orders}: {{key: {{required: true}}}}}}");
    let kfresh = scenario.configure_kfresh().policy(policy).start();
    for topic in [&clicks, &orders] {
        topic.send((0..100).map(|_| Record::keyless()));
        kfresh.wait_for_value(&topic.select_metric("kfresh_producer_null_key_ratio"), 1.0);
    }
    kfresh.wait_for_polls(2);
    let logs = kfresh.read_logs();
    let has_warning = |topic: &str| {
        logs.lines()
            .any(|line| line.contains("null_key") && line.contains(topic))
    };
    assert!(
        has_warning(&orders.name) && !has_warning(&clicks.name),
        "{logs}"
    );
}

#[test]
fn null_key_finding_before_startup_uses_record_timestamp() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    let written = now() - 3600.0;
    topic.send([Record::keyless().timestamp(to_timestamp(written))]);
    topic.append_records(0, 20);

    let nulls = select_finding(&topic, "null_key");
    scenario.configure_kfresh().start().wait_for_value_in_range(
        &nulls,
        written - 1.0,
        written + 1.0,
    );
}

#[test]
fn keys_are_sampled_in_every_codec_and_aborted_records_are_not() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let producer = scenario.create_producer(&[("compression.codec", codec)]);
        producer.send(
            &topic,
            (0..100).map(|_| Record::keyed(codec).value([b'x'; 100])),
        );
    }
    let aborting = scenario.create_transactional_producer(&[]);
    aborting.begin_transaction();
    aborting.send(&topic, (0..100).map(|_| Record::keyed("aborted")));
    aborting.abort_transaction();
    topic.wait_for_end_offset(0, 601);

    let report = scenario
        .configure_kfresh()
        .run(&["keys", "--json", &topic.name])
        .assert_success()
        .json();
    assert_eq!(report["traffic"]["sampled_records"], 500);
    assert_eq!(report["traffic"]["distinct_keys"], 5.0);
}

#[test]
fn sampling_stays_within_read_budget() {
    const BUDGET: f64 = 65_536.0;
    let scenario = Scenario::new();
    let topic = scenario.create_topic("firehose", 6);
    let proxy = Proxy::start(scenario.brokers());
    let _writer = topic.produce_at_rate(1000.0, |n| {
        Record::keyed(format!("key-{}", n % 4)).value([b'x'; 1000])
    });
    let began = Instant::now();
    let budgeted = scenario.configure_kfresh().args(["--read-budget", "64KiB"]);
    let kfresh = budgeted.brokers(&proxy.bootstrap()).start();

    kfresh.wait_for_series(&topic.select_metric("kfresh_hot_key_ratio"));
    kfresh.assert_for_duration(secs(10), |_| {});
    let fetched = proxy.get_traffic().fetch_bytes as f64;
    // The token bucket starts with one interval's budget, and the last fetch can exceed it by one batch.
    let max_bytes = BUDGET * (began.elapsed().as_secs_f64() + 0.5) + 1e6;
    assert!(
        fetched > BUDGET && fetched <= max_bytes,
        "{fetched} of {max_bytes}"
    );
}

#[test]
fn backlog_of_probes_does_not_starve_samples() {
    let scenario = Scenario::new();
    let (old, live) = (
        scenario.create_topic("old", 50),
        scenario.create_topic("live", 6),
    );
    let small_batches = scenario.create_producer(&[("batch.num.messages", "10")]);
    let record = |n| Record::keyless().partition(n % 50).value([b'x'; 5000]);
    small_batches.send(&old.name, (0..5000).map(record));
    for offset in 0..60 {
        scenario
            .register_group(&format!("dead-{offset}"))
            .commit_partition_offsets(&old, [offset; 50]);
    }
    let _writer = live.produce_at_rate(1000.0, |n| {
        Record::keyed(format!("key-{n}")).value([b'x'; 200])
    });
    let budgets = ["--read-budget", "512KiB", "--startup-budget", "0"];
    let kfresh = scenario
        .configure_kfresh()
        .args(budgets)
        .window("2s")
        .start();

    let scrape = kfresh.wait_for_polls(20);
    let unmeasured = old.select_metric("kfresh_consumer_unmeasured_partitions");
    assert!(scrape.sum(&unmeasured) > 1000.0);
    let read =
        |purpose| scrape.sum(&select_metric("kfresh_read_bytes_total").label("purpose", purpose));
    let sample_ratio = read("sample") / (read("sample") + read("probe"));
    assert!((0.12..0.5).contains(&sample_ratio), "{sample_ratio}");
}
