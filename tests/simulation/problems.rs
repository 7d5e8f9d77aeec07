//! The list of problems, and policy violations.

use std::collections::BTreeSet;
use std::sync::Arc;

use kfresh::analysis::policy_checks::PolicyRule;
use kfresh::model::audit::AuditSnapshot;
use kfresh::model::keys::{SkewCause, SplitCause, SplitSnapshot};
use kfresh::model::{Check, Partition, Severity, Snapshot};
use serde_json::{Value, json};

use crate::routes::{get_json, list_field, send_request};
use crate::simulation::*;

const POLICY: &str = "
topics:
  orders: {owner: shop, consumers: {billing: {owner: finance, freshness: 2m}}}
";

/// Returns each problem as its kind and group, indented by one space for each explanation above it.
fn list_outline(snapshot: &Snapshot, query: &str) -> Vec<String> {
    let page = get_json(snapshot, &format!("problems?{query}"));
    let mut ancestors: Vec<&Value> = Vec::new();
    let lines = page["items"].as_array().unwrap().iter().map(|item| {
        while (ancestors.pop_if(|id| **id != item["explained_by"])).is_some() {}
        assert_eq!(
            ancestors.is_empty(),
            item["explained_by"].is_null(),
            "{page:#}"
        );
        let [kind, group] = ["kind", "group"].map(|name| item[name].as_str().unwrap_or_default());
        let line = format!("{}{kind} {group}", " ".repeat(ancestors.len()));
        ancestors.push(&item["id"]);
        line.trim_end().to_owned()
    });
    lines.collect()
}

#[test]
fn healthy_cluster_has_no_problem() {
    let mut simulation = Simulation::new(1, POLICY);
    simulation.simulate_duration(10 * MINUTE, |simulation, _| {
        simulation.produce_records(1);
        simulation.commit_end_offsets();
    });
    assert_eq!(list_outline(&simulation.snapshot, ""), [""; 0]);
}

#[test]
fn broker_outage_precedes_what_it_explains_also_under_a_filter() {
    let policy = format!("{POLICY}  refunds: {{owner: support}}\ngroups: {{absent: {{}}}}");
    let mut simulation = Simulation::new(1, &policy);
    simulation.run_poll();
    simulation.logs[0].out_of_sync_replica_count = 2;
    simulation.simulate_duration(10 * MINUTE, |_, _| {});
    let snapshot = &simulation.snapshot;
    assert_eq!(
        list_outline(snapshot, ""),
        [
            "partitions_unavailable",
            " late_group billing",
            " topic_unavailable",
            "late_group absent",
            "violation"
        ]
    );
    for query in ["owner=finance", "status=unavailable", "q=BILLING"] {
        let expected = ["partitions_unavailable", " late_group billing"];
        assert_eq!(list_outline(snapshot, query), expected, "{query}");
    }
    assert_eq!(
        list_outline(snapshot, "late=true"),
        [
            "partitions_unavailable",
            " late_group billing",
            "late_group absent"
        ]
    );
    assert_eq!(list_outline(snapshot, "owner=support"), ["violation"]);
    assert_eq!(
        get_json(snapshot, "problems?limit=1")["items"][0]["summary"],
        "Brokers cannot serve 1 partition: orders/0 (1 of 2 required replicas in sync)."
    );
}

#[test]
fn unreachable_cluster_explains_unknown_groups() {
    assert_eq!(
        list_outline(&Snapshot::default(), ""),
        ["cluster_unreachable"]
    );
    let mut simulation = Simulation::new(1, POLICY);
    simulation.run_poll();
    simulation.down = true;
    simulation.simulate_duration(2 * MINUTE, |_, _| {});
    assert_eq!(
        list_outline(&simulation.snapshot, ""),
        ["cluster_unreachable", " unknown_group billing"]
    );
}

#[test]
fn missing_acl_is_one_problem_for_all_its_groups() {
    let mut simulation = Simulation::new(1, POLICY);
    (simulation.readable, simulation.other_commits) = (false, vec![0]);
    simulation.produce_records(5);
    simulation.simulate_duration(MINUTE, |_, _| {});
    assert_eq!(
        list_outline(&simulation.snapshot, ""),
        [
            "unmeasured_groups",
            " unknown_group billing",
            " unknown_group other-000"
        ]
    );
    assert_eq!(
        get_json(&simulation.snapshot, "problems")["items"][0]["summary"],
        "kfresh cannot measure 2 groups, because kfresh lacks an ACL on the topic or group."
    );
}

#[test]
fn open_transaction_belongs_to_the_topics_owner() {
    let mut simulation = Simulation::new(1, POLICY);
    simulation.produce_records(5);
    simulation.logs[0].open_transaction_offset = Some(0);
    simulation.simulate_duration(10 * MINUTE, |_, _| {});
    let snapshot = &simulation.snapshot;
    assert_eq!(
        list_outline(snapshot, ""),
        ["open_transaction", " late_group billing"]
    );
    let page = get_json(snapshot, "problems");
    assert_eq!(list_field(&page["items"], "owner"), ["shop", "finance"]);
}

#[test]
fn each_topic_problem_has_its_own_cause_and_remedy_in_every_document() {
    let mut simulation = Simulation::new(8, POLICY);
    simulation.run_poll();
    let mut snapshot = simulation.snapshot;
    let topic = &mut snapshot.topics[0];
    topic.traffic.rates = [40.0, 1.0, 1.0, 54.0, 1.0, 1.0, 1.0, 1.0].map(Some).into();
    topic.traffic.hot = vec![
        (Partition(0), SkewCause::HotKey),
        (Partition(3), SkewCause::NullKeys),
    ];
    topic.traffic.split = Some(SplitSnapshot {
        share: 0.71,
        cause: SplitCause::MixedPartitioners,
    });
    topic.traffic.null_key_ratio = Some(0.001);
    (topic.silence_seconds, topic.silence_objective_seconds) = (Some(90.0), Some(60.0));
    let mut audit = AuditSnapshot::default();
    audit.checks.gaps = true;
    (audit.open_gaps, audit.coverage) = (2, Some(0.5));
    topic.audit = Some(Arc::new(audit));
    topic.checks = vec![
        (Check::Silence, Severity::Critical),
        (Check::HotPartition, Severity::Warning),
        (Check::NullKey, Severity::Warning),
        (Check::Audit, Severity::Warning),
    ];

    let problems = &get_json(&snapshot, "problems")["items"];
    assert_eq!(
        list_field(problems, "summary"),
        [
            "No record has arrived for 1m 30s, and producer.maxSilence is 1m.",
            "Partition 0 is hot, with 40% of the traffic, because of a hot key.",
            "Partition 3 is hot, with 54% of the traffic, because of records without a key.",
            "Under 1% of the records have a null or blank key.",
            "The ordering audit has no current result.",
            "The ordering audit checks only 50% of the topic.",
            "71% of the keys seen twice or more are on several partitions, so their order is not kept.",
            "2 open gaps: an entity skipped a version that has not arrived since.",
        ]
    );
    for field in ["id", "remedy"] {
        assert_eq!(BTreeSet::from_iter(list_field(problems, field)).len(), 8);
    }
    assert_eq!(get_json(&snapshot, "topics/orders")["problems"], *problems);
    assert_eq!(
        get_json(&snapshot, "topics")["items"][0]["problems"],
        *problems
    );
}

#[test]
fn violations_have_stable_ids_owners_and_filters() {
    let policy = "
topics:
  orders:
    owner: shop
    partitions: {count: 3}
    consumers: {billing: {owner: finance, maxInstances: 4}}
";
    let mut simulation = Simulation::new(1, policy);
    simulation.run_poll();
    let items = &get_json(&simulation.snapshot, "violations")["items"];
    assert_eq!(
        list_field(items, "rule"),
        ["partition_count", "instances_over_partitions"]
    );
    assert_eq!(list_field(items, "owner"), ["shop", "finance"]);
    for query in [
        "owner=finance",
        "group=billing",
        "rule=instances_over_partitions",
        "q=idle",
    ] {
        let page = get_json(&simulation.snapshot, &format!("violations?{query}"));
        assert_eq!(page["items"], json!([items[1]]), "{query}");
    }
    let problems = get_json(&simulation.snapshot, "problems");
    assert_eq!(
        list_field(&problems["items"], "id"),
        list_field(items, "id")
    );

    // Another process, with different details, serves the same id until it is resolved.
    let url = format!("violations/{}", items[0]["id"].as_str().unwrap());
    let mut restarted = Simulation::new(2, policy);
    restarted.run_poll();
    assert_eq!(
        get_json(&restarted.snapshot, &url)["rule"],
        "partition_count"
    );
    restarted.logs.push(Log::default());
    restarted.simulate_duration(INTERVAL, |_, _| {});
    assert!(send_request(&restarted.snapshot, &url).is_err());
}

#[test]
fn every_rule_has_its_own_remedy() {
    let remedies = BTreeSet::from_iter(PolicyRule::ALL.iter().map(|rule| rule.get_remedy()));
    assert_eq!(remedies.len(), PolicyRule::ALL.len());
}
