//! Hot partition detection and cause classification.

use super::{assert_within_tolerance, create_hot_key_generator, wait_for_topic_traffic};
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::{BackgroundTask, millis, secs};

#[test]
fn dominant_key_sets_hot_key_cause() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("tenants", 12);
    let _writer = topic.produce_at_rate(1000.0, create_hot_key_generator(1));
    let kfresh = scenario.configure_kfresh().start();

    let hot = topic.select_metric("kfresh_hot_partition");
    kfresh.wait_for_value(&hot.clone().label("cause", "hot_key"), 1.0);
    // The cause needs fewer samples than a ratio that is accurate to 0.02.
    let scrape = kfresh.wait_for_polls(10);
    let partition = scrape.find_matching_samples(&hot)[0].get_label("partition");
    let select_on_partition = |name| topic.select_metric(name).label("partition", partition);
    scrape.assert_eq(&hot, 1.0);
    scrape.assert_eq(
        &select_on_partition("kfresh_hot_partition_detected_total"),
        1.0,
    );
    scrape.assert_value_in_range(
        &select_on_partition("kfresh_producer_key_distribution"),
        0.61,
        0.66,
    );
    scrape.assert_value_in_range(&select_on_partition("kfresh_hot_key_ratio"), 0.58, 0.62);
    assert_eq!(
        scrape
            .find_matching_samples(&topic.select_metric("kfresh_hot_key_ratio"))
            .len(),
        1
    );
}

#[test]
fn low_cardinality_keys_set_few_keys_cause() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("events", 24);
    let types = ["OrderPlaced", "OrderPaid", "OrderShipped"];
    let _writer = topic.produce_at_rate(300.0, move |n| Record::keyed(types[n as usize % 3]));
    let kfresh = scenario.configure_kfresh().start();

    let hot = topic.select_metric("kfresh_hot_partition");
    let few = hot.clone().label("cause", "few_keys");
    let scrape = kfresh.wait_for_series(&few);
    assert_eq!(scrape.sum(&hot), scrape.sum(&few));
    scrape.assert_eq(&topic.select_metric("kfresh_producer_distinct_keys"), 3.0);
}

#[test]
fn sticky_partitioner_and_low_traffic_topic_have_no_hot_partition() {
    let scenario = Scenario::new();
    let (sticky, quiet) = (
        scenario.create_topic("logs", 6),
        scenario.create_topic("quiet", 200),
    );
    let producer = scenario.create_producer(&[("sticky.partitioning.linger.ms", "300")]);
    let name = sticky.name.clone();
    let _logs = BackgroundTask::spawn_periodic(millis(50), move || {
        producer.send(&name, (0..30).map(|_| Record::keyless().value([b'x'; 200])));
    });
    let _orders = quiet.produce_at_rate(30.0, |n| Record::keyed(format!("order-{n}")));
    let kfresh = scenario.configure_kfresh().start();

    let scrape = kfresh.assert_for_duration(secs(15), |scrape| {
        scrape.assert_zero_or_absent(&sticky.select_metric("kfresh_hot_partition"));
        scrape.assert_zero_or_absent(&quiet.select_metric("kfresh_hot_partition"));
    });
    scrape.assert_eq(&sticky.select_metric("kfresh_producer_null_key_ratio"), 1.0);
    assert!(scrape.contains(&quiet.select_metric("kfresh_producer_key_distribution")));
}

#[test]
fn skewed_keyless_producer_sets_null_keys_cause() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("clicks", 12);
    let _writer = topic.produce_at_rate(600.0, |n| Record::keyless().partition(n as i32 % 6 * 2));
    let kfresh = scenario.configure_kfresh().start();

    let hot = topic.select_metric("kfresh_hot_partition");
    let scrape = kfresh.wait_for_value(&hot.clone().label("cause", "null_keys"), 6.0);
    for even in (0..12).step_by(2) {
        scrape.assert_eq(&hot.clone().partition(even), 1.0);
    }
    scrape.assert_series_absent(&topic.select_metric("kfresh_hot_key_ratio"));
}

#[test]
fn partition_with_most_bytes_and_a_sixth_of_the_records_sets_large_records_cause() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("documents", 6);
    let build_record = |number: u64| {
        let partition = number as i32 % 6;
        let size = if partition == 2 { 9_890 } else { 10 };
        let record = Record::keyed(format!("{number:010}"));
        record.partition(partition).value(vec![b'x'; size])
    };
    let _writer = topic.produce_at_rate(60.0, build_record);
    let kfresh = scenario.configure_kfresh().start();

    let hot = topic.select_metric("kfresh_hot_partition");
    kfresh.wait_for_value(
        &hot.clone().partition(2).label("cause", "large_records"),
        1.0,
    );
    // The cause needs fewer polls than accurate ratios.
    let scrape = kfresh.wait_for_polls(10);
    assert_eq!(scrape.sum(&hot), 1.0);
    let select_ratio = |name| topic.select_metric(name).partition(2);
    scrape.assert_value_in_range(
        &select_ratio("kfresh_producer_byte_distribution"),
        0.98,
        0.995,
    );
    scrape.assert_value_in_range(&select_ratio("kfresh_producer_key_distribution"), 0.1, 0.25);
    let traffic = wait_for_topic_traffic(&kfresh, &topic, |traffic| {
        traffic["skew_cause"] == "large_records"
    });
    assert_within_tolerance(&traffic["byte_shares"][2], 0.99, 0.01);

    // One sample must include 13 large records, however early the daemon found them.
    topic.send((0..1_800).map(build_record));
    let arguments = ["keys", "--json", "--from-beginning", &topic.name];
    let report = scenario
        .configure_kfresh()
        .run(&arguments)
        .assert_exit_code(1)
        .json();
    assert_eq!(
        report["traffic"]["hot"],
        serde_json::json!([[2, "large_records"]])
    );
    assert_within_tolerance(&report["traffic"]["byte_shares"][2], 0.99, 0.01);
}

#[test]
fn read_records_none_reports_skew_with_unknown_cause() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("tenants", 12);
    let _writer = topic.produce_at_rate(1000.0, create_hot_key_generator(2));
    let kfresh = scenario
        .configure_kfresh()
        .args(["--read-records", "none"])
        .start();

    let unknown = topic
        .select_metric("kfresh_hot_partition")
        .label("cause", "unknown");
    let scrape = kfresh.wait_for_value(&unknown, 1.0);
    scrape.assert_series_absent(&topic.select_metric("kfresh_hot_key_ratio"));
    scrape.assert_series_absent(&topic.select_metric("kfresh_producer_null_key_ratio"));
}
