//! `kfresh audit`.

use super::*;
use crate::harness::time::{now, to_timestamp};

const FLAGS: [&str; 4] = [
    "--key-field",
    "caseId",
    "--sequence-field",
    "aggregateVersion",
];

#[test]
fn audit_accepts_flags_instead_of_policy_and_applies_time_range() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 4);
    let old = build_events("private-id", [1, 3]).into_iter();
    topic.send(old.map(|record| record.timestamp(to_timestamp(now() - 7200.0))));
    topic.send(build_events("recent", 1..=3));
    let kfresh = scenario.configure_kfresh().args(FLAGS);

    let recent = kfresh.run(&["audit", &topic.name]).assert_success();
    assert!(
        recent.stdout.contains("3 records") && recent.stdout.contains("No findings"),
        "{recent:?}"
    );
    assert_eq!(recent.stderr, "");

    let all = kfresh
        .run(&["audit", "--from-beginning", &topic.name])
        .assert_exit_code(1);
    assert!(
        all.stdout.contains("sequence_gap") && !all.stdout.contains("private-id"),
        "{all:?}"
    );
    let report = kfresh
        .run(&["audit", "--since", "3h", "--json", &topic.name])
        .assert_exit_code(1)
        .json();
    assert_eq!(
        [
            &report["totals"]["events"],
            &report["totals"]["gaps"],
            &report["entities"]
        ],
        [5, 1, 2]
    );
    assert_eq!(
        [
            &report["findings"][0]["expected"],
            &report["findings"][0]["seen"]
        ],
        [2, 3]
    );

    kfresh
        .run(&[
            "audit",
            "--from-beginning",
            "--sequence",
            "increasing",
            &topic.name,
        ])
        .assert_success();
}

#[test]
fn empty_topic_has_no_findings() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 3);
    let output = configure_audit(&scenario)
        .run(&["audit", &topic.name])
        .assert_success();
    assert!(output.stdout.contains("0 records"), "{output:?}");
}

#[test]
fn allowed_null_keys_are_counted_without_finding() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    topic.send([Record::keyless().json(json!({"caseId": "a"}))]);
    let kfresh = scenario.configure_kfresh().policy(build_policy(
        &scenario,
        "key: {field: caseId, nullKeyAllowed: true}",
    ));
    let report = kfresh
        .run(&["audit", "--json", &topic.name])
        .assert_success()
        .json();
    assert_eq!(report["totals"]["null_keys"], 1);
}

#[test]
fn invalid_audit_exits_2_with_error() {
    let scenario = Scenario::new();
    let (topic, framed) = (
        scenario.create_topic("cases", 1),
        scenario.create_topic("framed", 1),
    );
    topic.send([build_event("a", 1)]);
    framed.send([Record::keyed("a").value([0, 0, 0, 0, 1, 2, 97])]);
    let failures: [(&[&str], &str); 7] = [
        (&[&topic.name], "no ordering check is configured"),
        (
            &[&topic.name, "--key-field", "csaeId"],
            "no record has an entity id",
        ),
        (
            &[
                &topic.name,
                "--key-field",
                "caseId",
                "--read-records",
                "declared",
            ],
            "does not declare",
        ),
        (
            &[&scenario.qualify_name("absent"), "--key-field", "id"],
            "there is no topic",
        ),
        (
            &[&topic.name, "--sequence-field", "verison"],
            "no record has a version",
        ),
        (&[&topic.name, "--key-field", "a..b"], "--key-field"),
        (
            &[&framed.name, "--key-field", "id"],
            "--schema-registry-url",
        ),
    ];
    for (args, cause) in failures {
        let output = scenario
            .configure_kfresh()
            .args(args)
            .run(&["audit"])
            .assert_exit_code(2);
        assert!(output.stderr.contains(cause), "{output:?}");
        assert!(!output.stdout.contains("No findings"), "{output:?}");
    }
}

#[test]
fn since_after_start_of_open_transaction_reports_withheld_offsets() {
    let scenario = Scenario::new();
    let producer = scenario.create_transactional_producer(&[]);
    producer.begin_transaction();
    let two_hours_ago = to_timestamp(now() - 7200.0);
    let blocked = scenario.create_topic("blocked", 1);
    producer.send(&blocked, [build_event("b", 1).timestamp(two_hours_ago)]);
    blocked.send([build_event("a", 1)]);

    let args = [
        &["audit", "--json", "--since", "1h", &blocked.name][..],
        &FLAGS,
    ]
    .concat();
    let report = scenario.configure_kfresh().run(&args).json();
    // The transaction's own record is older than `--since`.
    assert_eq!(report["withheld_offsets"], 1);
}
