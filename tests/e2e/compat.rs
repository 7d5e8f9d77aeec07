//! Metrics for compatibility with kafka_exporter dashboards.

use std::collections::BTreeSet;

use crate::harness::scenario::Scenario;
use crate::harness::scrape::{Scrape, select_metric};

/// kafka_exporter's output for [`create_scenario`], without its -1 values for the uncommitted partition.
const EXPECTED: &str = r#"
kafka_brokers 1
kafka_broker_info{address="BROKER",id="1"} 1
kafka_topic_partitions{topic="~orders"} 3
kafka_consumergroup_members{consumergroup="~billing"} 0
kafka_consumergroup_current_offset{consumergroup="~billing",partition="0",topic="~orders"} 58
kafka_consumergroup_current_offset{consumergroup="~billing",partition="1",topic="~orders"} 3
kafka_consumergroup_current_offset_sum{consumergroup="~billing",topic="~orders"} 61
kafka_consumergroup_lag{consumergroup="~billing",partition="0",topic="~orders"} 42
kafka_consumergroup_lag{consumergroup="~billing",partition="1",topic="~orders"} 7
kafka_consumergroup_lag_sum{consumergroup="~billing",topic="~orders"} 49
"#;

fn create_scenario() -> (Scenario, BTreeSet<String>) {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 3);
    let mut expected = EXPECTED
        .replace("BROKER", scenario.brokers())
        .replace('~', &scenario.qualify_name(""));
    for (partition, start, end) in [(0, 20, 100), (1, 0, 10), (2, 4, 5)] {
        orders.append_records(partition, end);
        orders.delete_records(partition, start);
        for (name, value) in [
            ("current_offset", end as i64),
            ("oldest_offset", start),
            ("leader", 1),
            ("replicas", 1),
            ("in_sync_replica", 1),
            ("leader_is_preferred", 1),
            ("under_replicated_partition", 0),
        ] {
            let labels = format!("partition=\"{partition}\",topic=\"{orders}\"");
            expected += &format!("kafka_topic_partition_{name}{{{labels}}} {value}\n");
        }
    }
    scenario
        .register_group("billing")
        .commit_partition_offsets(&orders, [58, 3]);
    (
        scenario,
        list_compat_series(&Scrape::parse(&expected)).collect(),
    )
}

fn list_compat_series(scrape: &Scrape) -> impl Iterator<Item = String> {
    let compat = scrape
        .samples
        .iter()
        .filter(|sample| sample.name.starts_with("kafka_"));
    compat.map(ToString::to_string)
}

#[test]
fn compat_series_match_kafka_exporter_and_omit_nonexistent_resources() {
    let (scenario, expected) = create_scenario();
    let (topic, group) = (
        scenario.qualify_name("absent"),
        scenario.qualify_name("gone"),
    );
    let policy = format!("topics:\n  {topic}:\n    consumers:\n      gone: {{groupId: {group}}}\n");
    let kfresh = scenario
        .configure_kfresh()
        .without_proxy()
        .policy(policy)
        .args(["--compat", "kafka-exporter"])
        .start();
    let actual: BTreeSet<_> = list_compat_series(&kfresh.wait_for_polls(2)).collect();
    assert_eq!(actual, expected);
}

#[test]
fn compat_endpoint_union_of_shards_matches_kafka_exporter() {
    let (scenario, expected) = create_scenario();
    let mut actual = Vec::new();
    for shard in ["0/2", "1/2"] {
        let kfresh = scenario
            .configure_kfresh()
            .without_proxy()
            .args(["--compat", "kafka-exporter-apart", "--shard", shard])
            .start();
        assert_eq!(list_compat_series(&kfresh.wait_for_polls(2)).count(), 0);
        actual.extend(list_compat_series(&Scrape::parse(
            kfresh.get("/metrics/compat").text(),
        )));
    }
    actual.sort();
    assert_eq!(actual, Vec::from_iter(expected));
}

#[test]
fn compat_series_have_cluster_label_with_multiple_clusters() {
    let (scenario, _) = create_scenario();
    let config = format!(
        "clusters:\n  a: {{brokers: '{0}'}}\n  b: {{brokers: '{0}'}}\n",
        scenario.brokers()
    );
    let args = [
        "--compat",
        "kafka-exporter",
        "--config",
        &scenario.write_file("config.yaml", config),
    ];
    let kfresh = scenario
        .configure_kfresh()
        .without_env("KFRESH_BROKERS")
        .args(args)
        .start();
    for cluster in ["a", "b"] {
        kfresh.wait_for_value(
            &select_metric("kafka_consumergroup_lag_sum").label("kafka_cluster", cluster),
            49.0,
        );
    }
}
