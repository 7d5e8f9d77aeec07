use serde_json::json;

use super::{SPECIAL_GROUP_IDS, StuckPartition, wait_for_json_response};
use crate::harness::kfresh::Kfresh;
use crate::harness::openapi::DESCRIPTION;
use crate::harness::process::find_free_address;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::now;

fn percent_encode(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

#[test]
fn stuck_partition_response_has_offset_duration_and_host() {
    let scenario = Scenario::new();
    let StuckPartition { topic, group, .. } = &StuckPartition::new(&scenario);
    let began = now();
    let kfresh = scenario.configure_kfresh().start();
    let path = format!("/api/v1/groups/{group}?trend=true");
    let reply = wait_for_json_response(&kfresh, &path, |reply| reply["status"] == "stalled");
    assert_eq!(reply["cause"], "stuck_record");
    assert_eq!(reply["partitions"]["total"], 12);
    let worst = &reply["partitions"]["items"][0];
    assert_eq!(
        (&worst["partition"], &worst["commit"]),
        (&json!(7), &json!(500))
    );
    assert!(
        (4.5..now() - began).contains(&worst["standing_seconds"].as_f64().unwrap()),
        "{worst}"
    );
    assert_eq!(worst["member"]["host"], "127.0.0.1");
    let summary = "Partition 7 is stuck at offset 500, held by billing-7 on 127.0.0.1.";
    assert_eq!(reply["topics"][0]["diagnosis"]["summary"], summary);

    let skew = wait_for_json_response(&kfresh, &format!("/api/v1/topics/{topic}"), |_| true);
    assert_eq!(skew["hot"], json!([]));
    assert!(skew["busiest_share"].as_f64().unwrap() < 0.15, "{skew}");
}

#[test]
fn too_slow_remedy_includes_required_consumer_count() {
    let scenario = Scenario::new();
    let (topic, group) = (
        scenario.create_topic("orders", 12),
        scenario.register_group("billing"),
    );
    let _consumer = group.configure_consumer(&topic).rate(60.0).start();
    // Three consumers would only keep pace, and four are 75% utilized.
    let _traffic = topic.produce_at_rate(180.0, |n| {
        Record::keyed(n.to_string()).partition((n % 12) as i32)
    });
    let kfresh = scenario
        .configure_kfresh()
        .policy("defaults: { freshness: 2s }")
        .start();
    wait_for_json_response(&kfresh, &format!("/api/v1/groups/{group}"), |reply| {
        let diagnosis = &reply["topics"][0]["diagnosis"];
        diagnosis["cause"] == "too_slow"
            && diagnosis["remedy"]
                .as_str()
                .unwrap()
                .starts_with("Add 3 consumers, for 4")
    });
}

#[test]
fn blocked_group_has_open_transaction_cause() {
    let scenario = Scenario::new();
    let (topic, group) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    topic.append_records(0, 200);
    group.commit(&topic, 0, 200);
    let producer = scenario.create_transactional_producer(&[]);
    producer.begin_transaction();
    producer.send(&topic, [Record::keyed("held")]);
    let kfresh = scenario.configure_kfresh().start();
    let reply = wait_for_json_response(&kfresh, &format!("/api/v1/groups/{group}"), |reply| {
        reply["status"] == "blocked"
    });
    assert_eq!(reply["cause"], "open_transaction");
    assert_eq!(reply["partitions"]["items"][0]["held_at"], 200);
    producer.abort_transaction();
}

#[test]
fn api_supports_any_group_id_search_and_pagination() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    topic.append_records(0, 10);
    let groups = SPECIAL_GROUP_IDS.map(|name| scenario.register_group(name));
    (0..)
        .zip(&groups)
        .for_each(|(offset, group)| group.commit(&topic, 0, offset));
    scenario
        .admin()
        .commit_offsets("..", &topic.name, &[(0, 9)]);
    let kfresh = scenario
        .configure_kfresh()
        .env("KFRESH_INCLUDE_GROUPS", scenario.qualify_name("*") + ",..")
        .start();
    wait_for_json_response(&kfresh, "/api/v1/groups?sort=lag", |reply| {
        reply["items"][6]["total_lag"] == 1
    });

    for group in &groups {
        for route in ["groups/", "group?id="] {
            assert_eq!(
                kfresh
                    .get(&format!("/api/v1/{route}{}", percent_encode(&group.name)))
                    .json()["id"],
                group.name
            );
        }
    }
    assert_eq!(kfresh.get("/api/v1/group?id=..").json()["total_lag"], 1);
    scenario.admin().delete_group("..");

    let page = kfresh
        .get("/api/v1/groups?sort=lag&offset=2&limit=1")
        .json();
    assert_eq!(page["items"].as_array().unwrap().len(), 1);
    assert_eq!(page["items"][0]["id"], groups[2].name);
    let result = kfresh
        .get(&format!(
            "/api/v1/groups?cluster=default&q={}",
            percent_encode("GRÖßE")
        ))
        .json();
    assert_eq!(
        (&result["total"], &result["items"][0]["id"]),
        (&json!(1), &json!(groups[4].name))
    );

    for (path, status, expected_text) in [
        ("groups/nobody", 404, "no group \"nobody\""),
        ("topics/nothing", 404, "no topic \"nothing\""),
        ("groups?cluster=other", 404, "no cluster"),
        ("groups?limit=1001", 400, "at most 1000"),
        ("groups?limit=-1", 400, "limit"),
        ("groups?status=stuck", 400, "stalled"),
        ("groups?stauts=ok", 400, "stauts"),
        ("groups?group=x", 400, "does not apply"),
        ("group", 400, "?id="),
    ] {
        let reply = kfresh.get(&format!("/api/v1/{path}"));
        assert_eq!(reply.status, status, "{path}");
        assert!(
            reply.json()["error"]
                .as_str()
                .unwrap()
                .contains(expected_text),
            "{}",
            reply.text()
        );
    }
}

#[test]
fn unreachable_cluster_is_reported_as_down_instead_of_empty() {
    let kfresh = Kfresh::builder()
        .brokers(&find_free_address())
        .interval("500ms")
        .start();
    let cluster = &kfresh.get("/api/v1/clusters").json()["items"][0];
    assert!(
        cluster["up"] == false && cluster["problem"].is_string(),
        "{cluster}"
    );
    assert_eq!(kfresh.get("/api/v1/groups").json()["up"], false);
    assert_eq!(kfresh.get("/api/v1/openapi.json").json(), *DESCRIPTION);
    assert_eq!(kfresh.get("/api/v1/groups/billing").status, 503);
    let status = Kfresh::builder()
        .run(&["status", "--url", &kfresh.get_url("/")])
        .assert_exit_code(2);
    assert!(
        status.stderr.contains("no reading of cluster default"),
        "{status:?}"
    );
}
