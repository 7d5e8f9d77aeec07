//! The record that a `key_split` finding names.

use std::collections::BTreeSet;

use serde_json::Value;

use super::*;

/// Returns the id, partition and offset of each finding of `kind`.
fn list_positions(findings: &Value, kind: &str) -> BTreeSet<(String, i64, i64)> {
    let findings = findings.as_array().unwrap().iter();
    let get_position = |finding: &Value| {
        let [partition, offset] = ["partition", "offset"].map(|name| finding[name].as_i64());
        (
            finding["id"].to_string(),
            partition.unwrap(),
            offset.unwrap(),
        )
    };
    let matching = findings.filter(|finding| finding["kind"] == kind);
    matching.map(get_position).collect()
}

#[test]
fn split_names_the_first_null_key_record_live_after_restart_and_in_the_command() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 2);
    let settings = configure_audit(&scenario);
    let mut kfresh = settings.clone().start();
    // Each partition has ten entities with valid keys, then null keys for those of the other, so
    // either read order meets half of the misrouted records first.
    topic.send((0..20).map(|n| build_event(&format!("case-{n}"), 1).partition(n % 2)));
    wait_for_audit(&kfresh, &topic, 20);
    topic.send((0..40).map(|n| {
        let payload = json!({"caseId": format!("case-{}", n % 20), "aggregateVersion": 2 + n / 20});
        Record::keyless().json(payload).partition(1 - n % 2)
    }));
    let list_splits = |kfresh: &Kfresh| {
        let scrape = wait_for_audit(kfresh, &topic, 60);
        assert_eq!(get_sequence_counts(&scrape, &topic), [0; 4]);
        list_positions(&kfresh.get("/api/v1/findings").json()["items"], "key_split")
    };
    let live = list_splits(&kfresh);
    assert_eq!(live.len(), 20);
    assert!(
        live.iter().all(|(_, _, offset)| (10..20).contains(offset)),
        "{live:?}"
    );

    kfresh.restart();
    assert_eq!(list_splits(&kfresh), live);
    let report = settings.run(&["audit", "--json", &topic.name]);
    let report = report.assert_exit_code(1).json();
    assert_eq!(list_positions(&report["findings"], "key_split"), live);
}
