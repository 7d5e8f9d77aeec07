//! Filters by owner, and the rows of groups with several topics.

use std::sync::Arc;

use kfresh::model::{AlertRouting, Snapshot, Status, SubscriptionSnapshot};
use serde_json::json;

use crate::routes::{get_json, list_field, send_request};
use crate::simulation::*;

const POLICY: &str = "
topics:
  orders: {owner: shop, consumers: {billing: {freshness: 2m}}}
groups:
  other-000: {owner: search, freshness: 1h}
";

/// `billing` is late on `orders` of `shop`, and 9 days behind but on time on `refunds` of `support`.
fn build_snapshot() -> Snapshot {
    let mut simulation = Simulation::new(1, POLICY);
    simulation.other_commits = vec![0];
    simulation.simulate_duration(10 * MINUTE, |simulation, second| {
        simulation.produce_records(1);
        let rewind = if second > 300 { 100 } else { 0 };
        simulation.logs[0].commit = Some(second.min(200) - rewind);
        simulation.other_commits = vec![second];
    });
    let refunds = SubscriptionSnapshot {
        topic: Some("refunds".into()),
        routing: Arc::new(AlertRouting {
            owner: "support".into(),
            ..AlertRouting::default()
        }),
        status: Status::Ok,
        late: false,
        diagnosis: None,
        max_lag_seconds: Some(9.0 * 86_400.0),
        freshness_objective_seconds: 30.0 * 86_400.0,
        max_lag: Some(7000),
        total_lag: Some(7000),
        ..simulation.get_subscription().clone()
    };
    simulation.snapshot.groups[0].subscriptions.push(refunds);
    simulation.snapshot
}

#[test]
fn owner_matches_any_topic_and_restricts_the_row_to_it() {
    let snapshot = build_snapshot();
    for (owner, topic, is_late, lag) in [
        ("shop", "orders", true, 500),
        ("support", "refunds", false, 7000),
    ] {
        let page = get_json(&snapshot, &format!("groups?owner={owner}"));
        assert_eq!(list_field(&page["items"], "id"), ["billing"]);
        let document = get_json(&snapshot, &format!("groups/billing?owner={owner}"));
        for row in [&page["items"][0], &document] {
            assert_eq!(
                json!([
                    row["owner"],
                    row["worst_topic"],
                    row["late"],
                    row["total_lag"]
                ]),
                json!([owner, topic, is_late, lag])
            );
        }
        assert_eq!(list_field(&document["topics"], "topic"), [topic]);
    }
    assert_eq!(
        get_json(&snapshot, "groups?owner=support&late=true")["total"],
        0
    );
    assert!(send_request(&snapshot, "groups/billing?owner=search").is_err());
}

#[test]
fn row_has_the_values_of_the_worst_topic_on_the_groups_page() {
    let snapshot = build_snapshot();
    let row = &get_json(&snapshot, "groups")["items"][0];
    let worst_topic = &get_json(&snapshot, "groups/billing")["topics"][0];
    assert_eq!(worst_topic["topic"], "orders");
    for (name, value) in row["worst"].as_object().unwrap() {
        assert_eq!(*value, worst_topic[name], "{name}");
    }
    assert_eq!(row["total_lag"], 7500);
}

#[test]
fn owner_filters_topics_findings_and_problems() {
    let snapshot = build_snapshot();
    for route in ["topics", "findings", "problems"] {
        let count = |owner| get_json(&snapshot, &format!("{route}?owner={owner}"))["total"].clone();
        assert_eq!([count("shop"), count("search")], [1, 0], "{route}");
    }
}

#[test]
fn owners_count_a_group_once_for_each_of_its_owners() {
    let build_owner = |name: &str, late_count: u32, topic_count: u32| {
        json!({
            "name": name, "groups": 1, "late_groups": late_count, "topics": topic_count,
            "problems": late_count,
        })
    };
    assert_eq!(
        get_json(&build_snapshot(), "owners")["items"],
        json!([
            build_owner("search", 0, 0),
            build_owner("shop", 1, 1),
            build_owner("support", 0, 0)
        ])
    );
}
