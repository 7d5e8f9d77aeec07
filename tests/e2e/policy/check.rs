use serde_json::{Value, json};

use crate::harness::kfresh::Kfresh;
use crate::harness::process::find_free_address;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;

fn list_finding_names(report: &Value) -> Vec<&str> {
    let findings = report["clusters"][0]["findings"].as_array().unwrap();
    findings
        .iter()
        .map(|finding| finding["name"].as_str().unwrap())
        .collect()
}

#[test]
fn offline_exit_code_distinguishes_valid_contradictory_and_invalid_policy() {
    let check = |policy: &str| Kfresh::builder().policy(policy).run(&["check", "--json"]);
    let valid = check("topics: {a: {partitions: {count: 2}}}")
        .assert_success()
        .json();
    assert_eq!(
        (&valid["ok"], &valid["clusters"][0]["cost"]),
        (&json!(true), &Value::Null)
    );

    let policy = "topics: {a-*: {partitions: {count: 2}, consumers: {g: {maxInstances: 3}}}}\n\
                  groups: {h: {orderingRequired: true, retryPolicy: delayed-retry-topic}}";
    let report = check(policy).assert_exit_code(1).json();
    assert_eq!(
        list_finding_names(&report),
        ["instances_over_partitions", "retry_breaks_order"]
    );

    let report = check("topics:\n  a:\n    ownr: x")
        .assert_exit_code(2)
        .json();
    assert_eq!(
        (&report["ok"], &report["errors"][0]["line"]),
        (&json!(false), &json!(3))
    );
    assert!(
        Kfresh::builder()
            .run(&["check"])
            .assert_exit_code(2)
            .stderr
            .contains("nothing to check")
    );
}

#[test]
fn unreachable_cluster_fails_check_unless_offline() {
    let kfresh = Kfresh::builder().brokers(&find_free_address()).policy("{}");
    assert!(
        kfresh
            .run(&["check"])
            .assert_exit_code(2)
            .stderr
            .contains("cannot reach Kafka")
    );
    assert!(
        kfresh
            .run(&["check", "--offline"])
            .assert_success()
            .stdout
            .contains("offline")
    );
}

#[test]
fn check_reports_drift_from_live_cluster() {
    let scenario = Scenario::new();
    let (orders, search) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("search"),
    );
    search.commit(&orders, 0, 0);
    let [absent, dead] = ["absent", "dead"].map(|name| scenario.qualify_name(name));
    let policy = format!(
        "
topics:
  {orders}:
    partitions: {{count: 3}}
    consumers:
      {search}: {{deadLetterTopic: {dead}}}
      {absent}: {{}}
  left-out-by-the-filter: {{}}
"
    );
    let kfresh = scenario.configure_kfresh().policy(policy);
    let report = kfresh.run(&["check", "--json"]).assert_exit_code(1).json();
    let expected = [
        "partition_count",
        "group_missing",
        "retry_topic_missing",
        "filtered_out",
    ];
    assert_eq!(list_finding_names(&report), expected, "{report:#}");
    let text = kfresh.run(&["check"]).assert_exit_code(1).stdout;
    assert!(
        text.contains(&format!("group_missing on topic {orders}, group {absent}")),
        "{text}"
    );
    for count in [
        "loads, with 2 topics",
        "would watch 1 topic (declared or not",
    ] {
        assert!(text.contains(count), "{text}");
    }
}

#[test]
fn cost_estimate_matches_daemon() {
    let scenario = Scenario::new();
    let (orders, wide) = (
        scenario.create_topic("orders", 1),
        scenario.create_topic("wide", 40),
    );
    scenario
        .register_group("search")
        .commit_partition_offsets(&wide, [0; 40]);
    let event = |n| Record::keyed("key").value(format!("{{\"v\":{n:<91}}}"));
    orders.send([event(0)]);
    let _traffic = orders.produce_at_rate(50.0, move |n| event(n + 1));
    let kfresh = scenario.configure_kfresh().policy(format!(
        "topics: {{{orders}: {{ordering: {{sequenceField: v}}}}}}"
    ));
    let report = kfresh.run(&["check", "--json"]).assert_success().json();
    let cost = &report["clusters"][0]["cost"];
    assert_eq!(
        [&cost["topics"], &cost["partitions"], &cost["groups"]],
        [2, 41, 1]
    );

    let audited = |field| cost["audited"][0][field].as_f64().unwrap();
    let record_size = audited("bytes_per_second") / audited("records_per_second");
    assert_eq!(record_size.round(), 100.0, "{cost}");
    let actual = kfresh
        .start()
        .wait_for_polls(3)
        .get_value(&select_metric("kfresh_series"));
    let predicted = cost["series"].as_f64().unwrap();
    assert!(
        (predicted / actual - 1.0).abs() < 0.2,
        "{predicted} for {actual}"
    );
}
