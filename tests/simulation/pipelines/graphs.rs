//! Cycles, unknown stages, restarts, reloads and Kafka Streams edges.

use kfresh::analysis::policy_draft::PolicyDraft;
use kfresh::model::{NameFilter, Pattern, Subtopology, Topology};
use serde_json::json;

use super::*;
use crate::routes::get_json;

const LAG: &str = "kfresh_consumer_end_to_end_lag_seconds";

#[test]
fn idle_source_has_age_0() {
    let mut cluster = start_cluster(&CHAIN, OBJECTIVE);
    cluster.sources.clear();
    cluster.simulate_duration(3600);
    assert_eq!(cluster.get_stage(2).age.get_measured_seconds(), Some(0.0));
    assert_eq!(list_samples(cluster.get_snapshot(), &[LAG]).len(), 2);
    let mut histories = cluster.get_snapshot().pipelines.histories.values();
    assert!(histories.all(|history| history.points.len() <= 21));
}

#[test]
fn cycle_counts_each_stage_once() {
    let stages = [
        "main orders again out",
        "retry again again orders",
        "sink out",
    ];
    let mut cluster = Cluster::new(&stages);
    let policy = cluster.format_policy("groups: {main: {retryTopics: [again]}}");
    cluster.start_instance(&policy, MonitorScope::default());
    // The edges stay declared, but no record is retried twice.
    cluster.stages[1].outputs.clear();
    (
        cluster.stages[0].delay,
        cluster.stages[1].delay,
        cluster.stages[2].delay,
    ) = (60, 100, 40);
    cluster.simulate_duration(3600);
    (0..3).for_each(|index| assert_true_age(&cluster, index));
    assert_eq!(cluster.get_snapshot().pipelines.pipelines.len(), 1);
}

#[test]
fn unknown_stage_leaves_only_a_lower_bound() {
    let mut cluster = start_cluster(&["left a c", "right a c", "sink c"], OBJECTIVE);
    cluster.stages[0].is_denied = true;
    cluster.simulate_duration(60);
    assert_eq!(list_samples(cluster.get_snapshot(), &[LAG]), [""; 0]);

    cluster.stages[1].capacity = 0;
    cluster.simulate_duration(180);
    assert_eq!(list_samples(cluster.get_snapshot(), &[LAG]), [""; 0]);
    let group = get_json(cluster.get_snapshot(), "groups/sink");
    let end_to_end = &group["topics"][0]["end_to_end"];
    assert_eq!(end_to_end["seconds"], json!(null));
    assert!(end_to_end["at_least_seconds"].as_f64() > Some(165.0));
    assert_eq!(end_to_end["unknown_stage"]["group"], "left");
    assert_eq!(list_blamed_groups(&cluster), ["right"]);

    cluster.stages[0].is_denied = false;
    cluster.simulate_duration(2 * INTERVAL);
    assert_true_age(&cluster, 2);
}

#[test]
fn missing_or_filtered_writer_is_unknown() {
    let exclude = |name: &str| NameFilter {
        exclude: vec![Pattern::Exact(name.into())],
        ..NameFilter::default()
    };
    let default_scope = MonitorScope::default;
    for (extra_policy, scope) in [
        ("groups: {absent: {outputTopics: c}}", default_scope()),
        (
            "",
            MonitorScope {
                groups: exclude("left"),
                ..default_scope()
            },
        ),
        (
            "",
            MonitorScope {
                topics: exclude("a"),
                ..default_scope()
            },
        ),
    ] {
        let mut cluster = Cluster::new(&["left a c", "right b c", "sink c"]);
        cluster.start_instance(&cluster.format_policy(extra_policy), scope);
        cluster.simulate_duration(120);
        assert!(cluster.get_stage(2).unknown_stage.is_some());
        assert_eq!(list_samples(cluster.get_snapshot(), &[LAG]), [""; 0]);
    }
}

#[test]
fn record_written_while_unobserved_gives_a_lower_bound() {
    for is_outage in [false, true] {
        let mut cluster = Cluster::new(&CHAIN);
        let policy = cluster.format_policy(OBJECTIVE);
        if is_outage {
            cluster.start_instance(&policy, MonitorScope::default());
        }
        cluster.simulate_duration(60);
        (
            cluster.is_down,
            cluster.stages[0].delay,
            cluster.stages[2].delay,
        ) = (true, 200, 300);
        cluster.simulate_duration(900);
        cluster.is_down = false;
        if !is_outage {
            cluster.start_instance(&policy, MonitorScope::default());
        }
        cluster.simulate_duration(60);
        let lower_bound = cluster.get_stage(2).age.get_lower_bound().unwrap();
        assert!(
            (290.0..=cluster.compute_true_age(2) as f64).contains(&lower_bound),
            "{lower_bound}"
        );
        let snapshot = cluster.get_snapshot();
        assert_eq!(
            list_samples(snapshot, &["kfresh_consumer_end_to_end_min_lag_seconds"]).len(),
            1
        );
        cluster.simulate_duration(300);
        assert_true_age(&cluster, 2);
    }
}

#[test]
fn reload_keeps_history_unless_upstream_edges_change() {
    let mut cluster = Cluster::new(&["first a b", "other a b", "second b c", "sink c"]);
    (cluster.stages[1].delay, cluster.stages[3].delay) = (200, 100);
    let policy = "groups: {first: {outputTopics: b}, second: {outputTopics: c}, other: {}}";
    cluster.start_instance(policy, MonitorScope::default());
    cluster.simulate_duration(600);

    cluster.reload_policy(&policy.replace("other: {}", "other: {owner: team}"));
    cluster.simulate_duration(INTERVAL);
    assert!(cluster.get_stage(3).age.is_measured);

    cluster.reload_policy(&policy.replace("other: {}", "other: {outputTopics: b}"));
    cluster.simulate_duration(INTERVAL);
    assert!(!cluster.get_stage(3).age.is_measured);
    cluster.simulate_duration(120);
    assert_true_age(&cluster, 3);

    cluster.reload_policy("groups: {other: {}}");
    cluster.simulate_duration(INTERVAL);
    let pipelines = &cluster.get_snapshot().pipelines;
    assert!(pipelines.stages.is_empty() && pipelines.histories.is_empty());
}

#[test]
fn streams_edges_come_from_topology_or_topic_names_and_are_drafted() {
    let stages = [
        "app a app-x-repartition",
        "app app-x-repartition out",
        "app app-store-changelog",
        "sink out",
    ];
    let topology = Topology {
        has_sink_topics: true,
        subtopologies: [("a", "app-x-repartition"), ("app-x-repartition", "out")]
            .map(|(input, output)| Subtopology {
                input_topics: vec![input.into()],
                output_topics: vec![output.into()],
            })
            .into(),
    };
    for (topology, expected) in [
        (None, json!({})),
        (Some(Arc::new(topology)), json!({"outputTopics": ["out"]})),
    ] {
        let mut cluster = Cluster::new(&stages);
        (cluster.stages.iter_mut().take(3)).for_each(|stage| stage.topology = topology.clone());
        cluster.start_instance("groups: {other: {}}", MonitorScope::default());
        cluster.simulate_duration(60);
        cluster.stages[0].capacity = 0;
        cluster.simulate_duration(120);
        assert_true_age(&cluster, if topology.is_some() { 3 } else { 1 });
        let snapshot = cluster.get_snapshot();
        assert!(
            !snapshot
                .pipelines
                .histories
                .contains_key("app-store-changelog")
        );
        let topics = &PolicyDraft::new(snapshot).to_json()["topics"];
        assert_eq!(
            topics["a"]["consumers"]["app"],
            json!({"outputTopics": ["app-x-repartition"]})
        );
        assert_eq!(topics["app-x-repartition"]["consumers"]["app"], expected);
    }
}

#[test]
fn chain_of_2000_stages_is_traced_to_its_source() {
    let stages = Vec::from_iter((0..2000).map(|index| format!("g{index} t{index} t{}", index + 1)));
    let mut cluster = Cluster::new(&stages);
    cluster.start_instance(&cluster.format_policy(""), MonitorScope::default());
    cluster.stages[0].capacity = 0;
    cluster.simulate_duration(2 * INTERVAL);
    let group = get_json(cluster.get_snapshot(), "groups/g1999");
    let end_to_end = &group["topics"][0]["end_to_end"];
    assert_eq!(end_to_end["seconds"], 29.0);
    assert_eq!(end_to_end["path"].as_array().unwrap().len(), 2000);
}
