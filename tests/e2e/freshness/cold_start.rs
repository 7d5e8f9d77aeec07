//! Backlogs from before startup, whose age requires fetching a record.

use kafka_protocol::messages::ApiKey;

use super::{LAG, MAX_SECONDS, SECONDS};
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::{measure_interval, now, secs, to_timestamp};

#[test]
fn existing_backlog_age_is_measured_on_first_poll_of_each_replica() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let written = now() - 21_600.0;
    orders.send(vec![
        Record::keyed("a").timestamp(to_timestamp(written));
        100
    ]);
    billing.commit(&orders, 0, 0);
    let age = billing.select_metric(MAX_SECONDS);

    // With a 10m interval, only the first poll runs before the test's timeout.
    let began = now();
    let one_poll = scenario
        .configure_kfresh()
        .interval("10m")
        .window("1h")
        .start();
    one_poll
        .wait_for_lag_and_age(&billing)
        .assert_value_in_range(&age, began - written - 1.0, now() - written + 1.0);

    let replica = scenario.configure_kfresh().start();
    let first = replica.wait_for_lag_and_age(&billing);
    first.assert_age(&age, &(written..written));
    replica.wait_for_age(&age, first.get_value(&age) + 6.0, &(written..written));
}

#[test]
fn backlog_with_uneven_produce_rate_uses_first_record_age() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let first = now() - 7200.0;
    let burst = (0..1_000_000).map(|n| first + f64::from(n) * 60.0 / 1e6);
    let trickle = (2..120).map(|minute| first + f64::from(minute) * 60.0);
    orders.send(
        burst
            .chain(trickle)
            .map(|at| Record::keyless().timestamp(to_timestamp(at))),
    );
    billing.commit(&orders, 0, 0);

    let age = billing.select_metric(MAX_SECONDS);
    scenario
        .configure_kfresh()
        .start()
        .wait_for_lag_and_age(&billing)
        .assert_age(&age, &(first..first));
}

#[test]
fn mid_batch_record_age_is_measured_for_every_codec() {
    let scenario = Scenario::new();
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    let (orders, billing) = (
        scenario.create_topic("orders", 5),
        scenario.register_group("billing"),
    );
    let first = now() - 10_000.0;
    for (partition, codec) in (0..).zip(codecs) {
        let producer =
            scenario.create_producer(&[("compression.type", codec), ("linger.ms", "200")]);
        let timestamps = (0..100).map(|n| to_timestamp(first + f64::from(n) * 60.0));
        producer.send(
            &orders,
            timestamps.map(|at| Record::keyless().partition(partition).timestamp(at)),
        );
    }
    billing.commit_partition_offsets(&orders, [50; 5]);

    let scrape = scenario
        .configure_kfresh()
        .start()
        .wait_for_lag_and_age(&billing);
    let written = first + 50.0 * 60.0;
    for partition in 0..5 {
        scrape.assert_age(
            &billing.select_metric(SECONDS).partition(partition),
            &(written..written),
        );
    }
}

#[test]
fn stopped_groups_reuse_one_cached_probe_per_partition() {
    const PARTITIONS: i32 = 1000;
    let scenario = Scenario::new();
    let archive = scenario.create_topic("archive", PARTITIONS);
    let written = now() - 3600.0;
    let record = |partition, size| {
        Record::keyless()
            .partition(partition)
            .timestamp(to_timestamp(written))
            .value(vec![b'x'; size])
    };
    archive.send([record(500, 1_000_000)]);
    archive.send((0..PARTITIONS).flat_map(|partition| vec![record(partition, 500); 20]));
    let stored = 1_000_000 + 1000 * 20 * 500;
    for n in 0..5 {
        scenario
            .register_group(&format!("reader-{n}"))
            .commit_partition_offsets(&archive, [0; PARTITIONS as usize]);
    }
    let proxy = Proxy::start(scenario.brokers());
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("3s")
        .window("1m")
        .start();

    let resolved =
        kfresh.wait_for_value(&select_metric("kfresh_consumer_unmeasured_partitions"), 0.0);
    let ages = resolved.find_matching_samples(&select_metric(SECONDS));
    assert_eq!(ages.len(), 5000);
    assert!(
        ages.iter()
            .all(|age| (3595.0..now() - written + 5.0).contains(&age.value))
    );
    let probed = select_metric("kfresh_read_bytes_total").label("purpose", "probe");
    resolved.assert_value_in_range(&probed, 1.0, 2.0 * f64::from(stored));

    kfresh.wait_for_polls(1);
    let initial_bytes = proxy.get_traffic().fetch_bytes;
    kfresh.assert_for_duration(secs(13), |scrape| {
        scrape.assert_eq(&probed, resolved.get_value(&probed))
    });
    let additional_bytes = proxy.get_traffic().fetch_bytes - initial_bytes;
    assert!(
        additional_bytes < initial_bytes / 100,
        "{additional_bytes} bytes fetched after the first {initial_bytes}"
    );
}

#[test]
fn age_is_measured_for_record_above_fetch_size_limit() {
    let scenario = Scenario::new();
    let uploads =
        scenario.create_topic_with_config("uploads", 3, &[("max.message.bytes", "20000000")]);
    let archive = scenario.register_group("archive");
    let written = now() - 3600.0;
    let upload = Record::keyless()
        .timestamp(to_timestamp(written))
        .value(vec![b'x'; 8_000_000]);
    uploads.send((0..3).map(|partition| upload.clone().partition(partition)));
    archive.commit_partition_offsets(&uploads, [0; 3]);

    let kfresh = scenario.configure_kfresh().start();
    for partition in 0..3 {
        kfresh.wait_for_age(
            &archive.select_metric(SECONDS).partition(partition),
            3000.0,
            &(written..written),
        );
    }
}

#[test]
fn log_append_time_topic_uses_broker_timestamp() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic_with_config(
        "orders",
        1,
        &[("message.timestamp.type", "LogAppendTime")],
    );
    let billing = scenario.register_group("billing");
    let arrived = measure_interval(|| orders.send([Record::keyless().timestamp(1)]));
    billing.commit(&orders, 0, 0);

    scenario.configure_kfresh().start().wait_for_age(
        &billing.select_metric(MAX_SECONDS),
        4.0,
        &arrived,
    );
}

#[test]
fn commit_below_log_start_offset_uses_first_retained_record_age() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    let (deleted, kept) = (now() - 9000.0, now() - 600.0);
    for partition in 0..2 {
        let batch = |at| {
            vec![
                Record::keyless()
                    .partition(partition)
                    .timestamp(to_timestamp(at));
                10
            ]
        };
        orders.send([batch(deleted), batch(kept)].concat());
    }
    billing.commit_partition_offsets(&orders, [0; 2]);
    orders.delete_records(0, 10);
    orders.delete_records(1, 20);

    let scrape = scenario
        .configure_kfresh()
        .start()
        .wait_for_lag_and_age(&billing);
    scrape.assert_age(&billing.select_metric(MAX_SECONDS), &(kept..kept));
    scrape.assert_eq(&billing.select_metric(LAG).partition(1), 0.0);
    scrape.assert_eq(&billing.select_metric(SECONDS).partition(1), 0.0);
}

#[test]
fn invalid_timestamp_is_unmeasured_and_group_is_still_stopped() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    let timestamps = (0..).zip([-1, to_timestamp(now() + 1800.0)]);
    let records =
        timestamps.map(|(partition, at)| Record::keyless().partition(partition).timestamp(at));
    let arrived = measure_interval(|| orders.send(records));
    billing.commit_partition_offsets(&orders, [0; 2]);

    let scrape = scenario
        .configure_kfresh()
        .start()
        .wait_for_value(&billing.select_status("stopped"), 1.0);
    scrape.assert_eq(
        &billing.select_metric("kfresh_consumer_unmeasured_partitions"),
        2.0,
    );
    for partition in 0..2 {
        let lower_bound = billing.select_metric(SECONDS).partition(partition);
        scrape.assert_value_in_range(&lower_bound, 3.0, now() - arrived.start);
    }
}

#[test]
fn read_records_none_gives_lower_bound_for_existing_backlog_and_measures_new_backlog() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    let (old, new) = (
        scenario.register_group("old"),
        scenario.register_group("new"),
    );
    orders.send(vec![
        Record::keyless()
            .timestamp(to_timestamp(now() - 3600.0));
        10
    ]);
    old.commit(&orders, 0, 0);
    new.commit(&orders, 0, 10);
    let proxy = Proxy::start(scenario.brokers());
    let started = now();
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .args(["--read-records", "none"])
        .start();
    let started = started..now();

    let arrived = measure_interval(|| orders.append_records(0, 50));
    let scrape = kfresh.wait_for_age(&new.select_metric(MAX_SECONDS), 4.0, &arrived);
    scrape.assert_age(&old.select_metric(SECONDS), &started);
    scrape.assert_eq(
        &old.select_metric("kfresh_consumer_unmeasured_partitions"),
        1.0,
    );
    scrape.assert_zero_or_absent(&old.select_status("ok"));
    assert_eq!(proxy.get_traffic().count_requests(ApiKey::Fetch), 0);
}
