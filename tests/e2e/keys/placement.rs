//! Partitioners, split keys and resizes.

use serde_json::json;

use super::{
    assert_within_tolerance, build_distinct_key_records, list_partitioners, select_finding,
    wait_for_topic_traffic,
};
use crate::harness::java::{get_kafka_version, run_kafka_tool};
use crate::harness::scenario::Scenario;

#[test]
fn mixed_java_and_librdkafka_partitioners_split_90_percent_of_keys() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 10);
    let lines: String = (0..1000)
        .map(|key| format!("order-{key}\t{{}}\n"))
        .collect();
    let args = [
        "--bootstrap-server",
        scenario.brokers(),
        "--topic",
        &topic.name,
        "--property",
        "parse.key=true",
    ];
    let package = if get_kafka_version().starts_with("3.") {
        "kafka"
    } else {
        "org.apache.kafka"
    };
    run_kafka_tool(
        &format!("{package}.tools.ConsoleProducer"),
        &args,
        lines.as_bytes(),
    );
    scenario
        .create_producer(&[])
        .send(&topic, build_distinct_key_records(1000));

    let kfresh = scenario.configure_kfresh().window("5m").start();
    let observed = wait_for_topic_traffic(&kfresh, &topic, |traffic| {
        traffic["sampled_records"] == 2000
    });
    let report = scenario
        .configure_kfresh()
        .window("5m")
        .run(&["keys", "--json", &topic.name])
        .assert_exit_code(1)
        .json();
    for traffic in [&observed, &report["traffic"]] {
        assert_eq!(list_partitioners(traffic), ["crc32", "murmur2"]);
        assert_within_tolerance(&traffic["split"]["share"], 0.9, 0.03);
        assert_eq!(traffic["split"]["cause"], "mixed_partitioners");
    }
    let scrape = kfresh.wait_for_series(&select_finding(&topic, "key_split"));
    scrape.assert_value_in_range(
        &topic.select_metric("kfresh_split_keys_total"),
        870.0,
        930.0,
    );
}

#[test]
fn each_librdkafka_partitioner_is_detected() {
    let scenario = Scenario::new();
    for (setting, name) in [
        ("consistent", "crc32"),
        ("murmur2", "murmur2"),
        ("fnv1a", "fnv1a"),
        ("random", "none"),
    ] {
        let topic = scenario.create_topic(setting, 7);
        let producer = scenario.create_producer(&[
            ("partitioner", setting),
            ("sticky.partitioning.linger.ms", "0"),
        ]);
        producer.send(&topic, build_distinct_key_records(300));
        let report = scenario
            .configure_kfresh()
            .run(&["keys", "--json", &topic.name])
            .assert_success()
            .json();
        assert_eq!(list_partitioners(&report["traffic"]), [name]);
    }
}

#[test]
fn resize_reports_moved_keys_and_groups_with_unconsumed_older_records() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 3);
    let (behind, current) = (
        scenario.register_group("behind"),
        scenario.register_group("current"),
    );
    let send = || {
        scenario
            .create_producer(&[("partitioner", "murmur2")])
            .send(&topic, build_distinct_key_records(600))
    };
    send();
    let ends = [0, 1, 2].map(|partition| topic.fetch_end_offset(partition));
    behind.commit_partition_offsets(&topic, ends.map(|end| end - 50));
    current.commit_partition_offsets(&topic, ends);
    let kfresh = scenario.configure_kfresh().window("20s").start();
    wait_for_topic_traffic(&kfresh, &topic, |traffic| traffic["sampled_records"] == 600);

    topic.add_partitions(6);
    kfresh.wait_for_series(&select_finding(&topic, "resize"));
    send();
    let observed = wait_for_topic_traffic(&kfresh, &topic, |traffic| {
        traffic["sampled_records"] == 1200
    });
    let report = scenario
        .configure_kfresh()
        .run(&["keys", "--json", "--from-beginning", &topic.name])
        .assert_exit_code(1)
        .json();
    for traffic in [&observed, &report["traffic"]] {
        let resize = &traffic["resize"];
        assert_eq!((&resize["from"], &resize["to"]), (&json!(3), &json!(6)));
        assert_within_tolerance(&resize["moved_share"], 0.5, 0.06);
        assert_within_tolerance(&traffic["split"]["share"], 0.5, 0.06);
        assert_eq!(traffic["split"]["cause"], "resize");
        assert_eq!(list_partitioners(traffic), ["murmur2"]);
        assert_eq!(resize["unread"].as_array().unwrap().len(), 1);
        assert_eq!(resize["unread"][0][0], behind.name);
        assert_within_tolerance(&resize["unread"][0][1], 150.0, 15.0);
    }

    behind.commit_partition_offsets(&topic, ends);
    wait_for_topic_traffic(&kfresh, &topic, |traffic| traffic["resize"].is_null());
}
