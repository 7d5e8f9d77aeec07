use serde_json::json;

use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::{now, to_timestamp};

#[test]
fn init_infers_fields_and_groups_omits_values_and_passes_check() {
    let scenario = Scenario::new();
    let (orders, logs, empty) = (
        scenario.create_topic("orders", 3),
        scenario.create_topic("logs", 1),
        scenario.create_topic("empty", 2),
    );
    orders.send((0..60).map(|n| {
        let id = format!("private-{}", n % 12);
        let event = json!({"order": {"id": id, "revision": n / 12 + 1}, "note": "private", "n": n});
        Record::keyed(id).json(event)
    }));
    logs.send((0..20).map(|_| Record::keyless().value("private text")));
    let (search, odd) = (
        scenario.register_group("search"),
        scenario.register_group("odd: \"name\" #1"),
    );
    search.commit_partition_offsets(&orders, [0, 0, 0]);
    odd.commit(&logs, 0, 20);

    let draft = scenario
        .configure_kfresh()
        .run(&["init", "--json"])
        .assert_success()
        .json();
    let topics = &draft["topics"];
    let expected = json!({
        "owner": "unowned",
        "severity": "warning",
        "partitions": {"count": 3},
        "key": {"field": "order.id", "required": true},
        "ordering": {"sequenceField": "order.revision", "guaranteedWithinKey": true},
        "consumers": {&search.name: {}},
    });
    assert_eq!(topics[&orders.name], expected);
    assert_eq!(topics[&logs.name]["consumers"], json!({&odd.name: {}}));
    assert!(topics[&logs.name]["key"].is_null());
    assert_eq!(topics[&empty.name]["partitions"]["count"], 2);

    let yaml = scenario
        .configure_kfresh()
        .run(&["init"])
        .assert_success()
        .stdout;
    assert!(!yaml.contains("private"), "{yaml}");
    let load = |text: &str| kfresh::policy::Policy::parse("draft", text).unwrap();
    assert_eq!(load(&yaml), load(&draft.to_string()));
    scenario
        .configure_kfresh()
        .policy(yaml)
        .run(&["check"])
        .assert_success();
}

#[test]
fn init_counts_topics_unsampled_after_budget_exhaustion() {
    let scenario = Scenario::new();
    for name in ["a", "b", "c"] {
        let events = (0..20).map(|n| Record::keyed(n.to_string()).json(json!({"id": n})));
        scenario.create_topic(name, 1).send(events);
    }

    let output = scenario
        .configure_kfresh()
        .run(&["init", "--json"])
        .assert_success();
    assert_eq!(output.stdout.matches(r#""field": "id""#).count(), 3);
    assert_eq!(output.stderr, "");

    let low_budget_args = [
        "init",
        "--json",
        "--read-budget",
        "1",
        "--startup-budget",
        "0",
    ];
    let output = scenario
        .configure_kfresh()
        .run(&low_budget_args)
        .assert_success();
    let inferred_count = output.stdout.matches(r#""field": "id""#).count();
    let note = format!(
        "{} topics, because --startup-budget ran out",
        3 - inferred_count
    );
    assert!(output.stderr.contains(&note), "{}", output.stderr);
}

#[test]
fn init_fails_without_visible_topics() {
    let output = Scenario::new()
        .configure_kfresh()
        .run(&["init"])
        .assert_exit_code(2);
    assert!(output.stdout.is_empty() && output.stderr.contains("no topic is visible"));
}

#[test]
fn init_omits_topic_that_a_running_group_has_abandoned() {
    let scenario = Scenario::new();
    let [old, new] = ["orders-v1", "orders-v2"].map(|name| scenario.create_topic(name, 1));
    let two_days_ago = to_timestamp(now() - 172_800.0);
    old.send((0..10).map(|_| Record::keyless().timestamp(two_days_ago)));
    new.append_records(0, 1);
    let billing = scenario.register_group("billing");
    billing.commit(&old, 0, 4);
    let _member = billing.configure_consumer(&new).start();
    billing.wait_for_committed_offset(&new, 0, 1);

    let output = scenario.configure_kfresh().run(&["init", "--json"]);
    let topics = &output.assert_success().json()["topics"];
    assert_eq!(topics[&new.name]["consumers"], json!({&billing.name: {}}));
    assert!(topics[&old.name]["consumers"][&billing.name].is_null());
}
