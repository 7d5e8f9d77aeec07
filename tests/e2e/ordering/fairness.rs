//! One topic's trouble costs only that topic, and no gauge outlives its measurement.

use std::path::PathBuf;

use super::registry::Registry;
use super::*;
use crate::harness::admin::new_topic;
use crate::harness::kafka::Kafka;
use crate::harness::proxy::Proxy;
use crate::harness::time::{millis, wait_until};

const COVERAGE: &str = "kfresh_audit_coverage_ratio";
const LAG: &str = "kfresh_audit_lag_seconds";
const EVENTS: &str = "kfresh_producer_events_total";

#[test]
fn backlog_on_two_partitions_does_not_starve_other_topic() {
    const BACKLOG: i64 = 500_000;
    let scenario = Scenario::new();
    let [busy, quiet] = ["busy", "quiet"].map(|name| scenario.create_topic(name, 2));
    busy.send((0..BACKLOG).map(|n| {
        let (id, version) = (n % 1000, n / 1000);
        Record::keyed(id.to_string())
            .value(format!(r#"{{"caseId":{id},"aggregateVersion":{version}}}"#))
    }));
    quiet.send(build_events("a", 1..=3));

    // The latency keeps the backlog from being consumed between two reports.
    let proxy = Proxy::start(scenario.brokers());
    proxy.set_latency(millis(100));
    let kfresh = configure_audit(&scenario)
        .brokers(&proxy.bootstrap())
        .start();
    let scrape = kfresh.wait_for_value(&quiet.select_metric(EVENTS), 3.0);
    assert!(scrape.sum(&busy.select_metric(EVENTS)) < BACKLOG as f64);
    assert!(scrape.get_value(&busy.select_metric(LAG)) > 0.0);
    let scrape = wait_for_audit(&kfresh, &busy, BACKLOG as usize);
    assert_eq!(get_sequence_counts(&scrape, &busy), [0; 4]);
}

#[test]
fn unavailable_schema_holds_only_its_partition_and_loses_no_record() {
    let scenario = Scenario::new();
    let [mixed, plain] = ["mixed", "plain"].map(|name| scenario.create_topic(name, 2));
    let registry = Registry::start(&[]);
    let fields =
        json!([{"name": "caseId", "type": "string"}, {"name": "aggregateVersion", "type": "long"}]);
    let schema = json!({"type": "record", "name": "Case", "fields": fields});
    let prefix = registry.register_schema("AVRO", &schema.to_string());
    registry.post_request("outage", &json!({}));
    let encode_avro =
        |version: u8| Record::keyed("a").value([&prefix[..], &[2, b'a', 2 * version]].concat());
    mixed.send([1, 2, 4].map(|version| encode_avro(version).partition(0)));
    let kfresh = configure_audit(&scenario)
        .args(["--schema-registry-url", &registry.url])
        .start();
    kfresh.wait_for_value(&mixed.select_metric(COVERAGE), 0.5);

    mixed.send([build_event("b", 1).partition(1)]);
    plain.send(build_events("c", [1, 3]));
    let scrape = wait_for_audit(&kfresh, &plain, 2);
    assert_eq!(get_sequence_counts(&scrape, &plain), [1, 0, 0, 1]);
    scrape.assert_eq(&plain.select_metric(COVERAGE), 1.0);
    kfresh.wait_for_value(&mixed.select_metric(EVENTS), 1.0);
    scrape.assert_eq(&mixed.select_metric(COVERAGE), 0.5);
    assert!(scrape.get_value(&mixed.select_metric(LAG)) > 0.0);

    registry.post_request("recovery", &json!({}));
    let scrape = wait_for_audit(&kfresh, &mixed, 4);
    assert_eq!(get_sequence_counts(&scrape, &mixed), [1, 0, 0, 1]);
    scrape.assert_eq(&mixed.select_metric(COVERAGE), 1.0);
    scrape.assert_series_absent(&mixed.select_metric("kfresh_undecodable_records_total"));
}

#[test]
fn frozen_broker_withdraws_gauges_of_its_topics_only() {
    let kafka = Kafka::builder().brokers(2).start();
    let scenario = Scenario::on(&kafka);
    let healthy = scenario.create_topic_with_replicas("healthy", &[&[1]]);
    let frozen = scenario.create_topic_with_replicas("frozen", &[&[2]]);
    let producer = scenario.create_producer(&[]);
    let kfresh = configure_audit(&scenario).start();
    for topic in [&healthy, &frozen] {
        producer.send(topic, [build_event("a", 1)]);
        kfresh.wait_for_value(&topic.select_metric(EVENTS), 1.0);
    }

    kafka.suspend_broker(2);
    let scrape = kfresh.wait_for_value(&frozen.select_metric(COVERAGE), 0.0);
    scrape.assert_series_absent(&frozen.select_metric(LAG));
    producer.send(&healthy, [build_event("a", 3)]);
    let scrape = kfresh.wait_for_value(&healthy.select_metric("kfresh_sequence_gaps_total"), 1.0);
    scrape.assert_eq(&healthy.select_metric(COVERAGE), 1.0);

    kafka.suspend_broker(1);
    let scrape = kfresh.wait_for_series_absence(&healthy.select_metric(COVERAGE));
    scrape.assert_series_absent(&healthy.select_metric(LAG));
    scrape.assert_eq(&healthy.select_metric("kfresh_sequence_open_gaps"), 1.0);

    kafka.resume_broker(1);
    kafka.resume_broker(2);
    kfresh.wait_for_value(&frozen.select_metric(COVERAGE), 1.0);
    kfresh.wait_for_value(&frozen.select_metric(LAG), 0.0);
}

/// librdkafka retains every topic that it has opened, and requests the metadata of a missing one
/// every second. Only a new client releases that state.
#[test]
fn deleted_topics_are_released_by_consumer() {
    let scenario = Scenario::new();
    let kept = scenario.create_topic("kept", 1);
    let names: Vec<_> = (0..20)
        .map(|n| scenario.qualify_name(&format!("temporary-{n}")))
        .collect();
    let topics = names.iter().map(|name| new_topic(name, 1, &[]));
    scenario.admin().create_topics(&topics.collect::<Vec<_>>());
    let kfresh = configure_audit(&scenario).start();
    let last_coverage = crate::harness::scrape::select_metric(COVERAGE).topic(&names[19]);
    kfresh.wait_for_value(&last_coverage, 1.0);
    let list_consumer_threads = || {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", kfresh.process.id())).unwrap();
        let is_main = |path: &PathBuf| {
            std::fs::read(path.join("comm")).is_ok_and(|name| name == b"rdk:main\n")
        };
        tasks
            .map(|task| task.unwrap().path())
            .filter(is_main)
            .collect::<Vec<_>>()
    };
    let old_threads = list_consumer_threads();
    assert!(!old_threads.is_empty());

    scenario.admin().request_deletion(&names).unwrap();
    wait_until("the consumer's replacement", || {
        list_consumer_threads()
            .iter()
            .all(|thread| !old_threads.contains(thread))
    });
    kept.send(build_events("a", [1, 3]));
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &kept, 2), &kept),
        [1, 0, 0, 1]
    );
    assert_eq!(list_consumer_threads().len(), 1);
}
