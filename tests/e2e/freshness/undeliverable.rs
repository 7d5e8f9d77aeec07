//! Offsets without a deliverable record: control records, aborted records and compacted offsets.

use kafka_protocol::messages::ApiKey;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{LAG, MAX_SECONDS, SECONDS};
use crate::harness::browser::Browser;
use crate::harness::java::run_kafka_tool;
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::{Scenario, Topic};
use crate::harness::time::{
    BackgroundTask, measure_interval, millis, now, secs, to_timestamp, wait_for, wait_until,
};
use crate::web::wait_for_json_response;

#[test]
fn control_and_aborted_records_count_as_lag_but_not_age() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let producer = scenario.create_transactional_producer(&[]);
    producer.begin_transaction();
    producer.send(&orders, vec![Record::keyless(); 10]);
    producer.commit_transaction();
    billing.commit(&orders, 0, 10);
    let kfresh = scenario.configure_kfresh().start();
    let assert_lag_with_zero_age = |lag| {
        kfresh.wait_for_value(&billing.select_metric(LAG), lag);
        kfresh.wait_for_polls(2);
        kfresh.wait_for_value(&billing.select_metric(MAX_SECONDS), 0.0);
        kfresh.assert_for_duration(secs(6), |scrape| {
            scrape.assert_eq(&billing.select_metric(SECONDS), 0.0);
            scrape.assert_eq(&billing.select_status("ok"), 1.0);
        });
    };
    assert_lag_with_zero_age(1.0);

    producer.begin_transaction();
    producer.send(&orders, vec![Record::keyless(); 5]);
    producer.abort_transaction();
    assert_lag_with_zero_age(7.0);

    let arrived = measure_interval(|| orders.append_records(0, 1));
    kfresh
        .wait_for_age(&billing.select_metric(SECONDS), 5.0, &arrived)
        .assert_eq(&billing.select_metric(LAG), 8.0);
}

#[test]
fn cold_start_probe_skips_megabytes_of_aborted_records() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    let (aborted, written) = (now() - 9000.0, now() - 600.0);
    let producer = scenario.create_transactional_producer(&[("batch.size", "20000")]);
    let aborted_record = Record::keyless()
        .timestamp(to_timestamp(aborted))
        .value([b'x'; 1000]);
    producer.begin_transaction();
    producer.send(
        &orders,
        (0..6000).map(|n| aborted_record.clone().partition(n % 2)),
    );
    producer.abort_transaction();
    orders.wait_for_end_offset(0, 3001);
    orders.send([Record::keyless()
        .partition(0)
        .timestamp(to_timestamp(written))]);
    billing.commit_partition_offsets(&orders, [0; 2]);

    let kfresh = scenario.configure_kfresh().start();
    let scrape = kfresh.wait_for_lag_and_age(&billing);
    scrape.assert_age(
        &billing.select_metric(SECONDS).partition(0),
        &(written..written),
    );
    scrape.assert_eq(&billing.select_metric(SECONDS).partition(1), 0.0);
}

#[test]
fn continuous_aborted_transactions_cause_no_stall() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    billing.commit(&orders, 0, 0);
    let producer = scenario.create_transactional_producer(&[]);
    let _aborting = BackgroundTask::spawn_periodic(millis(300), {
        let orders = orders.clone();
        move || {
            producer.begin_transaction();
            producer.send(&orders, [Record::keyless()]);
            producer.abort_transaction();
        }
    });
    let kfresh = scenario.configure_kfresh().start();

    kfresh.wait_for_min_value(&billing.select_metric(LAG), 2.0);
    kfresh.assert_for_duration(secs(12), |scrape| {
        scrape.assert_zero_or_absent(&billing.select_status("stopped"));
        scrape.assert_zero_or_absent(&billing.select_status("blocked"));
        assert!(
            scrape.sum(&billing.select_metric(SECONDS)) < 5.0,
            "{scrape}"
        );
    });
}

#[test]
fn hung_transaction_sets_blocked_status_and_open_transaction_cause() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 200);
    let _consumer = billing.configure_consumer(&orders).start();
    billing.wait_for_committed_offset(&orders, 0, 200);
    let producer = scenario.create_transactional_producer(&[]);
    let kfresh = scenario.configure_kfresh().start();

    producer.begin_transaction();
    let opened = measure_interval(|| producer.send(&orders, [Record::keyless()]));
    orders.append_records(0, 99);
    kfresh.wait_for_value(&billing.select_status("blocked"), 1.0);
    let scrape = kfresh.wait_for_age(&billing.select_metric(SECONDS), 5.0, &opened);
    scrape.assert_eq(&billing.select_metric(LAG), 100.0);
    scrape.assert_eq(
        &billing
            .select_metric("kfresh_consumer_cause")
            .label("cause", "open_transaction"),
        1.0,
    );

    // An instance started after the transaction began must fetch past the last stable offset for the age.
    let cold = scenario.configure_kfresh().start();
    cold.wait_for_value(&billing.select_status("blocked"), 1.0)
        .assert_age(&billing.select_metric(SECONDS), &opened);

    producer.commit_transaction();
    kfresh.wait_for_value(&billing.select_metric(SECONDS), 0.0);
    kfresh.wait_for_value(&billing.select_status("ok"), 1.0);
}

#[test]
fn open_transaction_is_identified_without_fetch() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 200);
    billing.commit(&orders, 0, 200);
    let transactional_id = scenario.qualify_name("<b>checkout");
    let producer =
        scenario.create_transactional_producer(&[("transactional.id", &transactional_id)]);
    let proxy = Proxy::start(scenario.brokers());
    let settings = scenario.configure_kfresh().brokers(&proxy.bootstrap());
    let kfresh = settings.args(["--read-records", "none"]).start();

    producer.begin_transaction();
    let opened = measure_interval(|| producer.send(&orders, [Record::keyless()]));
    let scrape = kfresh.wait_for_value(&billing.select_status("blocked"), 1.0);
    scrape.assert_age(&billing.select_metric(SECONDS), &opened);
    scrape.assert_series_absent(&billing.select_metric("kfresh_consumer_staleness_in_doubt"));
    let group = wait_for_json_response(&kfresh, &format!("/api/v1/group?id={billing}"), |group| {
        group["partitions"]["items"][0]["transaction"]["started_at"].is_number()
    });
    let transaction = &group["partitions"]["items"][0]["transaction"];
    assert_eq!(transaction["first_offset"], 200);
    assert_eq!(transaction["transactional_id"], transactional_id);
    let started_at = transaction["started_at"].as_f64().unwrap();
    assert!(
        (opened.start - 0.001..=opened.end).contains(&started_at),
        "{transaction}"
    );
    let producers = run_kafka_tool(
        "org.apache.kafka.tools.TransactionsCommand",
        &[
            "--bootstrap-server",
            scenario.brokers(),
            "describe",
            "--transactional-id",
            &transactional_id,
        ],
        b"",
    );
    let row = producers
        .lines()
        .find(|line| line.contains(&transactional_id));
    let producer_id = row.unwrap().split_whitespace().nth(2).unwrap();
    assert_eq!(transaction["producer_id"].to_string(), producer_id);

    let explanation = scenario
        .configure_kfresh()
        .run(&["explain", &billing.name, "--url", &kfresh.get_url("")])
        .stdout;
    let evidence = format!("producer id {producer_id} and transactional id \"{transactional_id}\"");
    assert_eq!(explanation.matches(&evidence).count(), 2, "{explanation}");
    let browser = Browser::start();
    browser.open_url(&kfresh.get_url(&format!("/#/group?id={billing}")));
    browser.wait_for_text("td[data-label='Transactional id']", &transactional_id);
    let traffic = proxy.get_traffic();
    assert_eq!(traffic.count_requests(ApiKey::Fetch), 0);
    assert_eq!(traffic.count_requests(ApiKey::DescribeProducers), 1);

    producer.commit_transaction();
    kfresh.wait_for_series_absence(&billing.select_status("blocked"));
}

#[test]
fn age_does_not_decrease_when_record_at_committed_offset_is_compacted() {
    let scenario = Scenario::new();
    let compaction_configs = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0.01"),
    ];
    let (prices, cache) = (
        scenario.create_topic_with_config("prices", 1, &compaction_configs),
        scenario.register_group("cache"),
    );
    let arrived = measure_interval(|| prices.send([Record::keyed("a")]));
    cache.commit(&prices, 0, 0);
    let kfresh = scenario.configure_kfresh().start();
    let age = cache.select_metric(MAX_SECONDS);
    kfresh.wait_for_age(&age, 8.0, &arrived);

    wait_until("compaction", || {
        prices.send([Record::keyed("a")]);
        fetch_first_record_offset(&scenario, &prices) > 0
    });
    kfresh.assert_for_duration(secs(4), |scrape| scrape.assert_age(&age, &arrived));
}

/// Fetches the first record's offset, because compaction does not advance the log start offset.
fn fetch_first_record_offset(scenario: &Scenario, topic: &Topic) -> i64 {
    let reader: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", scenario.brokers())
        .set("group.id", scenario.qualify_name("reader"))
        .set("enable.auto.commit", "false")
        .create()
        .unwrap();
    let mut start = TopicPartitionList::new();
    start
        .add_partition_offset(&topic.name, 0, Offset::Beginning)
        .unwrap();
    reader.assign(&start).unwrap();
    wait_for("a record", || {
        Some(reader.poll(millis(100))?.ok()?.offset())
    })
}
