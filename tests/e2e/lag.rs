//! Offset lag, and the metrics for cases where high watermark minus committed offset is misleading.

use std::collections::BTreeMap;

use crate::harness::java::run_kafka_tool;
use crate::harness::kafka::Kafka;
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::{BackgroundTask, millis, now, secs, to_timestamp, wait_until};

#[test]
fn lag_matches_kafka_consumer_groups_tool() {
    let scenario = Scenario::new();
    let topics = [
        scenario.create_topic("orders", 7),
        scenario.create_topic("payments", 4),
    ];
    let groups = [
        scenario.register_group("billing"),
        scenario.register_group("search"),
    ];
    let mut lag = 0;
    for (topic, partitions) in topics.iter().zip([7, 4]) {
        for partition in 0..partitions {
            let end = 300 + 11 * i64::from(partition);
            topic.append_records(partition, end as usize);
            for group in &groups {
                group.commit(topic, partition, end - lag);
                lag += 13;
            }
        }
    }

    let mut args = vec![
        "--bootstrap-server",
        scenario.brokers(),
        "--timeout",
        "60000",
        "--describe",
    ];
    args.extend(groups.iter().flat_map(|group| ["--group", &group.name]));
    let table = run_kafka_tool(
        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
        &args,
        b"",
    );
    let rows = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let expected: BTreeMap<_, _> = rows
        .filter_map(|row| match row[..] {
            [group, topic, partition, _commit, _end, lag, ..] => {
                Some(((group, topic, partition), lag.parse::<f64>().ok()?))
            }
            _ => None,
        })
        .collect();
    assert_eq!(expected.len(), 22, "{table}");

    let scrape = scenario.configure_kfresh().start().wait_for_polls(1);
    let reported: BTreeMap<_, _> = (scrape
        .find_matching_samples(&select_metric("kfresh_consumer_lag"))
        .into_iter())
    .map(|sample| {
        (
            (
                sample.get_label("consumer_group"),
                sample.get_label("topic"),
                sample.get_label("partition"),
            ),
            sample.value,
        )
    })
    .collect();
    assert_eq!(reported, expected);
}

#[test]
fn response_latency_does_not_underestimate_lag() {
    let scenario = Scenario::new();
    let clicks = scenario.create_topic("clicks", 1);
    let (caught_up, lagging) = (
        scenario.register_group("prompt"),
        scenario.register_group("held"),
    );
    clicks.append_records(0, 1000);
    lagging.commit(&clicks, 0, 500);
    let _traffic = clicks.produce_at_rate(5000.0, |n| Record::keyed(n.to_string()));
    let _consumer = caught_up
        .configure_consumer(&clicks)
        .commit_every(millis(50))
        .start();
    let _lagging_committer = BackgroundTask::spawn_periodic(millis(50), {
        let (lagging, clicks) = (lagging.clone(), clicks.clone());
        move || lagging.commit(&clicks, 0, clicks.fetch_end_offset(0) - 500)
    });
    let proxy = Proxy::start(scenario.brokers());
    proxy.set_latency(millis(300));
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("4s")
        .window("1m")
        .start();

    kfresh.wait_for_series(&caught_up.select_metric("kfresh_consumer_lag"));
    kfresh.wait_for_series(&lagging.select_metric("kfresh_consumer_lag"));
    kfresh.assert_for_duration(secs(10), |scrape| {
        scrape.assert_value_in_range(
            &caught_up.select_metric("kfresh_consumer_lag"),
            0.0,
            f64::MAX,
        );
        scrape.assert_value_in_range(
            &lagging.select_metric("kfresh_consumer_lag"),
            500.0,
            f64::MAX,
        );
        scrape.assert_zero_or_absent(&select_metric("kfresh_consumer_ahead_of_log"));
    });
}

#[test]
fn commit_above_high_watermark_reports_zero_lag_and_ahead_of_log() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    billing.commit(&orders, 0, 500);

    let kfresh = scenario.configure_kfresh().start();
    let scrape = kfresh.wait_for_value(
        &billing.select_metric("kfresh_consumer_ahead_of_log"),
        400.0,
    );
    scrape.assert_eq(&billing.select_metric("kfresh_consumer_lag"), 0.0);
}

#[test]
fn partitions_without_commit_are_counted_and_left_out_of_rollups() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 3),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    orders.append_records(2, 100);
    billing.commit(&orders, 0, 58);
    let _member = billing.configure_consumer(&orders).paused().start();

    let kfresh = scenario.configure_kfresh().start();
    let scrape = kfresh.wait_for_value(
        &billing.select_metric("kfresh_consumer_uncommitted_partitions"),
        2.0,
    );
    scrape.assert_eq(&billing.select_metric("kfresh_consumer_lag"), 42.0);
    scrape.assert_eq(&billing.select_metric("kfresh_consumer_max_lag"), 42.0);
    scrape.assert_eq(&billing.select_metric("kfresh_consumer_total_lag"), 42.0);
    assert!(
        scrape.samples.iter().all(|sample| sample.value >= 0.0),
        "{scrape}"
    );
}

#[test]
fn max_lag_rollup_reports_value_and_partition() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 4),
        scenario.register_group("billing"),
    );
    orders.append_records(2, 100_000);
    billing.commit_partition_offsets(&orders, [0; 4]);

    let kfresh = scenario.configure_kfresh().start();
    let scrape =
        kfresh.wait_for_value(&billing.select_metric("kfresh_consumer_max_lag"), 100_000.0);
    scrape.assert_eq(
        &billing.select_metric("kfresh_consumer_total_lag"),
        100_000.0,
    );
    scrape.assert_eq(
        &billing.select_metric("kfresh_consumer_max_lag_partition"),
        2.0,
    );
    for (partition, lag) in (0..).zip([0.0, 0.0, 100_000.0, 0.0]) {
        scrape.assert_eq(
            &billing
                .select_metric("kfresh_consumer_lag")
                .partition(partition),
            lag,
        );
    }
}

#[test]
fn expired_offsets_are_excluded_from_lag_and_stay_counted_after_reset() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 1000);
    billing.commit(&orders, 0, 100);
    let kfresh = scenario.configure_kfresh().start();
    let lag = billing.select_metric("kfresh_consumer_lag");
    let expired = billing.select_metric("kfresh_consumer_expired_offsets_total");
    kfresh
        .wait_for_value(&lag, 900.0)
        .assert_zero_or_absent(&expired);

    orders.delete_records(0, 600);
    kfresh.wait_for_value(&lag, 400.0);
    kfresh.wait_for_value(&expired, 500.0);
    let finding = billing
        .select_metric("kfresh_last_finding_timestamp_seconds")
        .label("kind", "expired");
    kfresh.wait_for_series(&finding);

    let _consumer = billing.configure_consumer(&orders).start();
    kfresh.wait_for_value(&lag, 0.0);
    kfresh.wait_for_polls(2).assert_eq(&expired, 500.0);
}

#[test]
fn offsets_expired_before_startup_are_counted_without_finding() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 1000);
    billing.commit(&orders, 0, 100);
    orders.delete_records(0, 600);

    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_value(
        &billing.select_metric("kfresh_consumer_expired_offsets_total"),
        500.0,
    );
    let scrape = kfresh.wait_for_polls(2);
    scrape.assert_eq(&billing.select_metric("kfresh_consumer_lag"), 400.0);
    scrape.assert_series_absent(&billing.select_metric("kfresh_last_finding_timestamp_seconds"));
}

#[test]
fn deleting_consumed_records_expires_no_offsets() {
    let scenario = Scenario::new();
    let (repartition, streams) = (
        scenario.create_topic("repartition", 1),
        scenario.register_group("streams"),
    );
    streams.commit(&repartition, 0, 0);
    let _traffic = repartition.produce_at_rate(200.0, |n| Record::keyed(n.to_string()));
    let _purging = BackgroundTask::spawn_periodic(millis(150), {
        let (streams, repartition) = (streams.clone(), repartition.clone());
        move || {
            let read = repartition.fetch_end_offset(0);
            streams.commit(&repartition, 0, read);
            repartition.delete_records(0, read);
        }
    });
    // Latency widens the race between fetching the committed offset and the log start offset.
    let proxy = Proxy::start(scenario.brokers());
    proxy.set_latency(millis(100));
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("1s")
        .start();

    kfresh.wait_for_min_value(&streams.select_metric("kfresh_consumer_records_total"), 1.0);
    kfresh.assert_for_duration(secs(10), |scrape| {
        scrape
            .assert_zero_or_absent(&streams.select_metric("kfresh_consumer_expired_offsets_total"));
    });
}

#[test]
fn deleted_control_record_is_not_counted_as_expired() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let producer = scenario.create_transactional_producer(&[]);
    producer.begin_transaction();
    producer.send(&orders, vec![Record::keyless(); 10]);
    producer.commit_transaction();
    orders.wait_for_end_offset(0, 11);
    billing.commit(&orders, 0, 10);
    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_value(
        &billing.select_metric("kfresh_consumer_max_lag_seconds"),
        0.0,
    );

    orders.delete_records(0, 11);
    kfresh.wait_for_value(&billing.select_metric("kfresh_consumer_lag"), 0.0);
    kfresh.assert_for_duration(secs(3), |scrape| {
        scrape
            .assert_zero_or_absent(&billing.select_metric("kfresh_consumer_expired_offsets_total"));
    });
}

#[test]
fn time_based_headroom_is_retention_minus_oldest_unconsumed_record_age() {
    let scenario = Scenario::new();
    let hour = ("retention.ms", "3600000");
    let deleting = scenario.create_topic_with_config("deleting", 1, &[hour]);
    let compacted =
        scenario.create_topic_with_config("compacted", 1, &[hour, ("cleanup.policy", "compact")]);
    let unlimited = scenario.create_topic_with_config("endless", 1, &[("retention.ms", "-1")]);
    let (stopped, caught_up) = (
        scenario.register_group("stopped"),
        scenario.register_group("caught-up"),
    );
    let written = now() - 3000.0;
    for topic in [&deleting, &compacted, &unlimited] {
        topic.send(vec![
            Record::keyed("a").timestamp(to_timestamp(written));
            10
        ]);
        stopped.commit(topic, 0, 0);
    }
    caught_up.commit(&deleting, 0, 10);

    let kfresh = scenario.configure_kfresh().start();
    let headroom = select_metric("kfresh_consumer_retention_headroom_seconds");
    kfresh.wait_for_series(&headroom.clone().group(&stopped).topic(&deleting));
    let scrape = kfresh.wait_for_polls(2);
    let expiry = written + 3600.0;
    // Only one series matches: the other topics have no time retention, and the other group has no lag.
    scrape.assert_value_in_range(
        &headroom,
        expiry - now() - 3.0,
        expiry - scrape.get_poll_time() + 3.0,
    );
}

#[test]
fn size_based_headroom_uses_log_start_offset_rate() {
    let scenario = Scenario::new();
    // Segments have about 100 records, and retention keeps about 1,000.
    let configs = [
        ("retention.bytes", "1000000"),
        ("segment.ms", "1000"),
        ("retention.ms", "-1"),
    ];
    let (events, archive) = (
        scenario.create_topic_with_config("events", 1, &configs),
        scenario.register_group("archive"),
    );
    let record = || Record::keyless().value([b'x'; 1000]);
    events.send(vec![record(); 900]);
    let _traffic = events.produce_at_rate(100.0, move |_| record());
    // Commits above the log start offset until kfresh has observed that offset advance.
    let committer = BackgroundTask::spawn_periodic(millis(200), {
        let (archive, events) = (archive.clone(), events.clone());
        move || archive.commit(&events, 0, (events.fetch_end_offset(0) - 150).max(0))
    });
    let kfresh = scenario.configure_kfresh().start();
    wait_until("retention to reach its stride", || {
        events.fetch_start_offset(0) > 1500
    });
    drop(committer);

    // The committed offset is about 850 above the log start offset, which advances by 100 per second.
    let headroom = archive.select_metric("kfresh_consumer_retention_headroom_seconds");
    kfresh.wait_for_value_in_range(&headroom, 1.0, 20.0);
    kfresh.wait_for_min_value(
        &archive.select_metric("kfresh_consumer_expired_offsets_total"),
        1.0,
    );
}

#[test]
fn group_with_many_partitions_is_fully_fetched_including_new_topic() {
    const PARTITION_COUNT: i32 = 1_650;
    let scenario = Scenario::on(&Kafka::builder().heap_mib(1024).start());
    let (wide, other) = (
        scenario.create_topic("wide", PARTITION_COUNT),
        scenario.create_topic("other", 3),
    );
    let mirror = scenario.register_group("mirror");
    let written = [0, 196, 197, 200, PARTITION_COUNT - 1];
    for partition in written {
        wide.append_records(partition, 10);
    }
    other.append_records(1, 7);
    mirror.commit_partition_offsets(&wide, [0; PARTITION_COUNT as usize]);
    let kfresh = scenario.configure_kfresh().interval("1s").start();
    let lag = |topic| mirror.select_metric("kfresh_consumer_lag").topic(topic);
    kfresh.wait_for_value(&lag(&wide).partition(0), 10.0);

    mirror.commit(&wide, PARTITION_COUNT - 1, 4);
    mirror.commit(&other, 1, 2);
    let scrape = kfresh.wait_for_value(&lag(&other).partition(1), 5.0);
    assert_eq!(
        scrape.find_matching_samples(&lag(&wide)).len(),
        PARTITION_COUNT as usize
    );
    assert_eq!(scrape.sum(&lag(&wide)), 46.0);
    scrape.assert_eq(&lag(&wide).partition(PARTITION_COUNT - 1), 6.0);
}
