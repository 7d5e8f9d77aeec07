use std::collections::BTreeSet;

use serde_json::json;

use super::{SPECIAL_GROUP_IDS, StuckPartition, wait_for_json_response};
use crate::harness::kfresh::Kfresh;
use crate::harness::process::{Process, find_free_address};
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::{now, to_timestamp, wait_until};

#[test]
fn status_detects_old_backlog_in_short_observation() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    topic.send((0..10).map(|_| Record::keyed("order").timestamp(to_timestamp(now() - 21_600.0))));
    let [healthy, empty, hung] =
        ["fine", "empty", "hung"].map(|name| scenario.register_group(name));
    healthy.commit(&topic, 0, 10);
    empty.commit(&topic, 0, 4);
    let _member = hung.configure_consumer(&topic).stall_at(0, 6).start();
    hung.wait_for_committed_offset(&topic, 0, 6);
    let kfresh = scenario
        .configure_kfresh()
        .without_env("KFRESH_WINDOW")
        .without_env("KFRESH_INTERVAL");

    let report = kfresh.run(&["status", "--json"]).assert_exit_code(1).json();
    let groups = report["groups"].as_array().unwrap();
    let row = |id: &str| groups.iter().find(|group| group["id"] == id).unwrap();
    for group in [&empty, &hung] {
        let row = row(&group.name);
        assert!(row["late"] == true && row["status"] != "ok", "{row}");
        assert!(
            (21_600.0..21_900.0).contains(&row["lag_seconds"].as_f64().unwrap()),
            "{row}"
        );
    }
    assert_eq!(row(&empty.name)["cause"], "no_members");
    assert_eq!(
        (&groups[2]["id"], &groups[2]["status"]),
        (&json!(healthy.name), &json!("ok"))
    );

    let text = kfresh
        .run(&["explain", "--observe", "2s", &hung.name])
        .assert_exit_code(1)
        .stdout;
    for expected_text in ["late", "offset 6", "waited 6h", "127.0.0.1", "Watched for"] {
        assert!(
            text.contains(expected_text),
            "no {expected_text:?} in:\n{text}"
        );
    }
    kfresh.run(&["explain", &healthy.name]).assert_exit_code(0);
    let absent = kfresh
        .run(&["explain", &scenario.qualify_name("nobody")])
        .assert_exit_code(2);
    assert!(absent.stderr.contains("no group"), "{absent:?}");
}

#[test]
fn status_and_explain_query_running_daemon() {
    let scenario = Scenario::new();
    let StuckPartition { topic, group, .. } = &StuckPartition::new(&scenario);
    let idle = scenario.create_topic("idle", 1);
    let special_groups = SPECIAL_GROUP_IDS.map(|name| scenario.register_group(name));
    special_groups
        .iter()
        .for_each(|group| group.commit(&idle, 0, 0));
    let daemon = scenario.configure_kfresh().start();
    wait_for_json_response(&daemon, &format!("/api/v1/groups/{group}"), |reply| {
        reply["status"] == "stalled"
    });
    let kfresh = Kfresh::builder().env("KFRESH_URL", daemon.get_url("/#/groups"));

    let table = kfresh.run(&["status"]).assert_exit_code(1).stdout;
    let first: Vec<_> = table.lines().nth(3).unwrap().split_whitespace().collect();
    assert_eq!(
        [first[0], first[1], first[2], first[8]],
        [&group.name, &topic.name, "stalled", "stuck_record"]
    );
    assert!(
        table.contains(r"esc\u{1b}[2J\nnext\u{202e}") && !table.contains('\x1b'),
        "{table}"
    );
    assert_eq!(
        kfresh
            .run(&["status", "--json", "idle"])
            .assert_exit_code(0)
            .json()["total"],
        6
    );

    let text = kfresh
        .run(&["explain", "--", &group.name])
        .assert_exit_code(1)
        .stdout;
    assert!(
        text.contains("Partition 7 is stuck at offset 500") && text.contains("Remedy"),
        "{text}"
    );
    for group in &special_groups {
        let report = kfresh
            .run(&["explain", "--json", &group.name])
            .assert_exit_code(0)
            .json();
        assert_eq!(report["group"]["id"], group.name);
    }
    let other = kfresh
        .run(&["status", "--cluster-name", "other"])
        .assert_exit_code(2);
    assert!(other.stderr.contains("watches default"), "{other:?}");
}

#[test]
fn stuck_record_is_diagnosed_within_window_if_other_partitions_commit() {
    let scenario = Scenario::new();
    let StuckPartition { group, .. } = &StuckPartition::new(&scenario);
    let daemon = scenario
        .configure_kfresh()
        .window("5m")
        .policy("defaults: {freshness: 3s}")
        .start();
    let reply = wait_for_json_response(&daemon, &format!("/api/v1/groups/{group}"), |reply| {
        reply["cause"] == "stuck_record" && reply["provisional_cause"].is_null()
    });
    assert_eq!(reply["status"], "falling_behind");
    assert!(
        reply.to_string().contains("committing other partitions"),
        "{reply}"
    );
}

#[test]
fn status_watch_prints_updates_and_continues_after_daemon_exit() {
    let scenario = Scenario::new();
    let (topic, group) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    group.commit(&topic, 0, 0);
    let mut daemon = scenario.configure_kfresh().start();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kfresh"));
    let mut watch =
        Process::spawn(command.args(["status", "--watch", "--json", "--url", &daemon.address]));
    wait_until("the first list", || {
        watch.read_logs().contains(r#""total_lag":0"#)
    });
    topic.append_records(0, 42);
    wait_until("the new lag", || {
        watch.read_logs().contains(r#""total_lag":42"#)
    });
    daemon.terminate();
    wait_until("the error", || {
        watch.read_logs().contains("no answer from kfresh")
    });
    watch.assert_running();
}

#[test]
fn unreachable_source_exits_2_without_printing_password() {
    let unused_address = find_free_address();
    let kfresh = Kfresh::builder();
    let cluster = kfresh
        .run(&["status", "--brokers", &unused_address])
        .assert_exit_code(2);
    assert!(
        cluster.stderr.contains("no reading of cluster"),
        "{cluster:?}"
    );
    for url in [
        format!("http://me:hunter2@{unused_address}"),
        "ftp://me:hunter2@ x".into(),
    ] {
        let daemon = kfresh
            .run(&["explain", "billing", "--url", &url])
            .assert_exit_code(2);
        assert!(!daemon.stderr.contains("hunter2"), "{daemon:?}");
    }
}

#[test]
fn missing_source_error_suggests_brokers_and_url() {
    let kfresh = Kfresh::builder().env("KFRESH_URL", "");
    for args in [
        &["status"][..],
        &["explain", "--", "shipping"],
        &["keys", "orders"],
    ] {
        let error = kfresh.run(args).assert_exit_code(2).stderr;
        for suggestion in ["--brokers", "KFRESH_BROKERS", "--url", "KFRESH_URL"] {
            assert!(error.contains(suggestion), "{error}");
        }
    }
    let error = kfresh
        .run(&["keys", "orders", "--from-beginning"])
        .assert_exit_code(2)
        .stderr;
    assert!(
        error.contains("--brokers") && !error.contains("--url"),
        "{error}"
    );
}

#[test]
fn cluster_flags_override_url_environment_variable() {
    let scenario = Scenario::new();
    let unused_address = find_free_address();
    let kfresh = scenario
        .configure_kfresh()
        .env("KFRESH_URL", &unused_address);
    for flag in [["--brokers", scenario.brokers()], ["--observe", "1s"]] {
        let kfresh = kfresh.clone().args(flag);
        let report = kfresh.run(&["status", "--json"]).assert_success().json();
        assert!(report["watched_seconds"].is_number(), "{report}");
        let both = kfresh
            .run(&["status", "--url", &unused_address])
            .assert_exit_code(2);
        assert!(both.stderr.contains("cannot be used with"), "{both:?}");
    }
    let output = kfresh.run(&["status"]).assert_exit_code(2);
    assert!(
        output.stderr.contains("no answer from kfresh"),
        "{output:?}"
    );
}

#[test]
fn status_fetches_all_pages_with_basic_auth() {
    let scenario = Scenario::new();
    let names: Vec<_> = (0..1100)
        .map(|n| scenario.qualify_name(&format!("declared-{n}")))
        .collect();
    let policy: String = names
        .iter()
        .map(|name| format!("  {name}: {{}}\n"))
        .collect();
    let users = format!(
        "basic_auth_users: {{ me: '{}' }}",
        bcrypt::hash("p@ss", 4).unwrap()
    );
    let daemon = (scenario
        .configure_kfresh()
        .interval("5s")
        .window("20s")
        .policy(format!("groups:\n{policy}")))
    .args(["--web-config-file", &scenario.write_file("web.yml", users)])
    .start();
    let kfresh = Kfresh::builder();
    let output = kfresh
        .run(&["status", "--url", &daemon.address])
        .assert_exit_code(2);
    assert!(
        output.stderr.contains("requires a user and password"),
        "{output:?}"
    );

    let url = format!("http://me:p%40ss@{}", daemon.address);
    let report = kfresh
        .run(&["status", "--json", "--url", &url])
        .assert_exit_code(1)
        .json();
    let listed = report["groups"].as_array().unwrap().iter();
    let listed: BTreeSet<_> = listed.map(|group| group["id"].as_str().unwrap()).collect();
    assert_eq!(listed, names.iter().map(String::as_str).collect());
}
