//! The routes and commands for understanding an incident, with no Kafka credentials.

use serde_json::{Value, json};

use super::wait_for_json_response;
use crate::harness::kfresh::Kfresh;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;

fn find_item<'a>(items: &'a Value, kind: &str) -> Option<&'a Value> {
    items.as_array()?.iter().find(|item| item["kind"] == kind)
}

#[test]
fn team_finds_its_problems_violations_and_timeline() {
    let scenario = Scenario::new();
    let (orders, refunds) = (
        scenario.create_topic("orders", 1),
        scenario.create_topic("refunds", 1),
    );
    let billing = scenario.register_group("billing");
    billing.commit(&orders, 0, 0);
    billing.commit(&refunds, 0, 0);
    let policy = format!(
        "
defaults: {{freshness: 2s}}
topics:
  {orders}: {{owner: shop, partitions: {{count: 3}}}}
  {refunds}: {{owner: support}}
"
    );
    let configuration = scenario.configure_kfresh().policy(policy);
    let daemon = configuration.clone().start();
    let wait_for = |route: &str, condition: &dyn Fn(&Value) -> bool| {
        wait_for_json_response(&daemon, &format!("/api/v1/{route}"), condition)
    };
    orders.append_records(0, 10);
    let history_route = format!("history?group={billing}");
    let history = wait_for(&history_route, &|reply| {
        find_item(&reply["events"], "late").is_some()
    });
    let points = history["points"].as_array().unwrap();
    assert_eq!(points.last().unwrap()["lag"], 10);

    let problems = wait_for("problems?owner=shop", &|reply| {
        reply["items"][0]["cause"] == "no_members"
    });
    assert_eq!(problems["items"][0]["group"], billing.name);
    let row = &wait_for("groups?owner=support", &|_| true)["items"][0];
    assert_eq!(
        json!([
            row["worst"]["topic"],
            row["worst"]["total_lag"],
            row["late"]
        ]),
        json!([refunds.name, 0, false])
    );
    let owner = &wait_for("owners?q=shop", &|_| true)["items"][0];
    assert_eq!(
        json!([owner["late_groups"], owner["problems"]]),
        json!([1, 2])
    );

    let id = problems["items"][1]["id"].as_str().unwrap();
    let violation = wait_for(&format!("violations/{id}"), &|_| true);
    assert_eq!(violation["rule"], "partition_count");
    let check = configuration.run(&["check"]).assert_exit_code(1).stdout;
    assert!(
        check.contains(violation["remedy"].as_str().unwrap()),
        "{check}"
    );

    let _consumer = (billing.configure_consumer(&orders))
        .property("client.id", "billing-7")
        .start();
    wait_for(&history_route, &|reply| {
        find_item(&reply["events"], "recovered").is_some()
    });
    let arguments = [
        "explain",
        "--url",
        &daemon.address,
        "--topic",
        &orders.name,
        &billing.name,
    ];
    let text = Kfresh::builder().run(&arguments).assert_success().stdout;
    let positions = [
        "late: no_members",
        "billing-7 on 127.0.0.1 joined.",
        "recovered",
    ]
    .map(|expected| {
        text.find(expected)
            .unwrap_or_else(|| panic!("{expected}: {text}"))
    });
    assert!(positions.is_sorted(), "{text}");
}

#[test]
fn keys_reads_the_daemons_sample_and_a_keyless_resize_moves_no_keys() {
    let scenario = Scenario::new();
    let (keyed, keyless) = (
        scenario.create_topic("orders", 6),
        scenario.create_topic("logs", 1),
    );
    scenario.register_group("archive").commit(&keyless, 0, 0);
    let _keyed_traffic = keyed.produce_at_rate(100.0, |_| Record::keyed("whale"));
    let _keyless_traffic = keyless.produce_at_rate(20.0, |_| Record::keyless());
    let daemon = scenario.configure_kfresh().window("10s").start();
    let path = format!("/api/v1/keys?topic={keyed}");
    let reply = wait_for_json_response(&daemon, &path, |reply| {
        reply["traffic"]["hot"][0][1] == "hot_key"
    });
    let client = Kfresh::builder().env("KFRESH_URL", &daemon.address);
    let text = client
        .run(&["keys", &keyed.name])
        .assert_exit_code(1)
        .stdout;
    let hash = reply["traffic"]["hot_keys"][0]["hash"].as_str().unwrap();
    assert!(
        text.contains(hash) && text.contains("hot: hot_key") && !text.contains("whale"),
        "{text}"
    );
    for (arguments, expected) in [
        (&["keys", "absent"][..], "no topic \"absent\""),
        (&["keys", "t", "--since", "1h"], "--brokers"),
        (
            &["keys", "t", "--partitions", "9", "--url", &daemon.address],
            "cannot be used with",
        ),
    ] {
        let error = client.run(arguments).assert_exit_code(2).stderr;
        assert!(error.contains(expected), "{error}");
    }

    let path = format!("/api/v1/topics/{keyless}");
    wait_for_json_response(&daemon, &path, |reply| reply["null_key_ratio"] == 1.0);
    keyless.add_partitions(4);
    let reply = wait_for_json_response(&daemon, &path, |reply| reply["resize"].is_object());
    let resize = &reply["resize"];
    assert_eq!(
        json!([resize["moved_share"], resize["unread"]]),
        json!([0.0, []])
    );
    assert_eq!(find_item(&reply["problems"], "resize"), None);
    let findings = daemon.get("/api/v1/findings?kind=resize").json();
    let detail = findings["items"][0]["detail"].as_str().unwrap();
    assert!(detail.contains("moves no keys"), "{detail}");
}
