//! The demo, which needs no broker.

use serde_json::{Value, json};

use crate::harness::kfresh::Kfresh;
use crate::harness::scrape::select_metric;
use crate::web::wait_for_json_response;

#[test]
fn demo_simulates_each_incident_and_exits_0() {
    let mut demo = Kfresh::builder().subcommand("demo").start();
    assert!(
        demo.read_logs().contains(&demo.get_url("/")),
        "{}",
        demo.read_logs()
    );

    let expected = json!([
        ["billing-export", true, "missing"],
        ["fraud-scoring", true, "too_slow"],
        ["ledger-writer", false, null],
        ["notifications", false, null],
        ["order-dashboard", true, "upstream"],
        ["order-pricer", false, null],
        ["order-validator", true, "stuck_record"],
        ["price-cache", true, "burst"],
        ["search-indexer", true, "stuck_record"],
        ["usage-analytics", true, "hot_key"],
        ["warehouse-sync", true, "hot_partition"],
    ]);
    wait_for_json_response(&demo, "/api/v1/groups?sort=name", |reply| {
        let groups = reply["items"].as_array().unwrap().iter();
        groups
            .map(|group| json!([group["id"], group["late"], group["cause"]]))
            .collect::<Value>()
            == expected
    });

    let pipelines = demo.get("/api/v1/pipelines").json();
    let stages = pipelines["items"][0]["stages"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(stages.map(|stage| json!([stage["group"], stage["blamed"]]))),
        json!([
            ["order-validator", true],
            ["order-pricer", false],
            ["order-dashboard", false]
        ])
    );

    let is_near = |value: &Value, ratio: f64| {
        value
            .as_f64()
            .is_some_and(|value| (value - ratio).abs() < 0.1)
    };
    let views = wait_for_json_response(&demo, "/api/v1/topics/page-views", |topic| {
        is_near(&topic["hot_keys"][0]["share"], 0.6)
    });
    assert!(!views.to_string().contains("tenant-big"));
    wait_for_json_response(&demo, "/api/v1/topics/shipments", |topic| {
        topic["skew_cause"] == "null_keys" && is_near(&topic["null_key_ratio"], 0.6)
    });
    let gaps = wait_for_json_response(&demo, "/api/v1/findings?kind=sequence_gap", |reply| {
        ["sequence_gap", "duplicate", "out_of_order", "null_key"]
            .iter()
            .all(|kind| reply["kinds"][kind].is_number())
    });
    let gap = &gaps["items"][0];
    assert_eq!(
        gap["seen"].as_i64().unwrap(),
        gap["expected"].as_i64().unwrap() + 1
    );
    assert_eq!(
        demo.get("/api/v1/topics/price-updates").json()["violation_count"],
        1
    );
    demo.wait_for_min_value(
        &select_metric("kfresh_sequence_gaps_total").topic("case-events"),
        1.0,
    );

    demo.send_signal("INT");
    assert!(
        demo.process.wait_for_exit().success(),
        "{}",
        demo.read_logs()
    );
}
