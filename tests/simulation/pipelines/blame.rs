//! The stage that is blamed, and the causes of the others.

use kfresh::model::diagnosis::LateCause;
use kfresh::model::{Severity, Unavailability};
use kfresh::report::api::{self, Query};
use kfresh::report::terminal::explain::render_overview;
use serde_json::json;

use super::*;
use crate::routes::get_json;

fn list_causes(cluster: &Cluster) -> Vec<Option<LateCause>> {
    let subscriptions = (0..cluster.stages.len()).map(|index| cluster.get_subscription(index));
    subscriptions
        .map(|subscription| subscription.get_late_cause())
        .collect()
}

#[test]
fn dead_first_stage_is_blamed_within_its_own_objective() {
    let mut cluster = start_cluster(&CHAIN, OBJECTIVE);
    assert_eq!(list_causes(&cluster), [None; 3]);
    cluster.stages[0].capacity = 0;
    cluster.simulate_duration(180);

    assert_true_age(&cluster, 2);
    assert_eq!(cluster.get_subscription(2).max_lag_seconds, Some(0.0));
    assert_eq!(list_blamed_groups(&cluster), ["first"]);
    let expected = [Some(LateCause::NoMembers), None, Some(LateCause::Upstream)];
    assert_eq!(list_causes(&cluster), expected);

    let snapshot = cluster.get_snapshot();
    let seconds = cluster.get_stage(2).age.seconds;
    assert_eq!(
        get_json(snapshot, "groups/sink")["topics"][0]["end_to_end"],
        json!({
            "seconds": seconds,
            "at_least_seconds": null,
            "objective_seconds": 120.0,
            "path": [
                {"group": "first", "topic": "a", "seconds": seconds},
                {"group": "second", "topic": "b", "seconds": 0.0},
                {"group": "sink", "topic": "c", "seconds": 0.0},
            ],
            "late_stage": {"group": "first", "topic": "a", "owner": "first"},
            "unknown_stage": null,
        })
    );
    let pipeline = &get_json(snapshot, "pipelines?group=second")["items"][0];
    assert_eq!(
        (&pipeline["id"], &pipeline["late"]),
        (&json!("a/first"), &json!(true))
    );
    assert_eq!(pipeline["stages"][0]["blamed"], true);
    assert_eq!(pipeline["stages"][1]["output_topics"], json!(["c"]));
    for (query, expected) in [
        ("owner=sink", 1),
        ("owner=other", 0),
        ("q=SEC", 1),
        ("q=third", 0),
        ("late=false", 0),
    ] {
        assert_eq!(
            get_json(snapshot, &format!("pipelines?{query}"))["total"],
            expected,
            "{query}"
        );
    }
    let problems = &get_json(snapshot, "problems?group=sink")["items"];
    assert_eq!(problems[0]["group"], "first");
    assert_eq!(problems[1]["explained_by"], problems[0]["id"]);
    let group = api::get_group(snapshot, "sink", &Query::default()).unwrap();
    let text = render_overview(&group);
    for expected in [
        "upstream. An earlier stage is late: first on a.",
        "to blame (owner first)",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn shared_stall_is_counted_once() {
    let mut cluster = start_cluster(&CHAIN, OBJECTIVE);
    cluster
        .stages
        .iter_mut()
        .for_each(|stage| stage.capacity = 0);
    cluster.simulate_duration(600);
    for index in 0..3 {
        assert!(cluster.get_subscription(index).max_lag_seconds > Some(590.0));
        assert_true_age(&cluster, index);
    }
}

#[test]
fn dead_sink_is_blamed_itself() {
    let mut cluster = start_cluster(&CHAIN, OBJECTIVE);
    cluster.stages[2].capacity = 0;
    cluster.simulate_duration(180);
    assert_true_age(&cluster, 2);
    assert_eq!(list_blamed_groups(&cluster), ["sink"]);
    assert_eq!(
        list_causes(&cluster),
        [None, None, Some(LateCause::NoMembers)]
    );
}

#[test]
fn stages_that_drain_an_upstream_backlog_are_not_blamed() {
    let policy = "defaults: {freshness: 1m}\ngroups: {sink: {endToEndFreshness: 2m}}";
    let mut cluster = start_cluster(&CHAIN, policy);
    cluster.stages[0].capacity = 0;
    cluster.simulate_duration(1200);
    (cluster.stages[0].capacity, cluster.stages[1].capacity) = (usize::MAX, 5);
    let mut drain_poll_count = 0;
    for _ in 0..30 {
        cluster.simulate_duration(INTERVAL);
        let second = cluster.get_subscription(1);
        if second.late && cluster.get_stage(2).exceeds_objective() {
            assert_eq!(list_blamed_groups(&cluster), ["first"]);
            assert_eq!(second.get_late_cause(), Some(LateCause::Upstream));
            assert!(second.has_external_cause);
            drain_poll_count += 1;
        }
    }
    assert!(drain_poll_count >= 10, "{drain_poll_count}");
    assert_eq!(list_causes(&cluster), [None; 3]);
    assert_true_age(&cluster, 2);
}

#[test]
fn slow_drain_of_an_upstream_backlog_never_blames_the_draining_stage() {
    let mut cluster = start_cluster(&CHAIN, OBJECTIVE);
    cluster.stages[0].capacity = 0;
    cluster.simulate_duration(1200);
    (cluster.stages[0].capacity, cluster.stages[1].capacity) = (usize::MAX, 2);
    cluster.simulate_duration(2 * INTERVAL);
    while cluster.get_stage(2).exceeds_objective() {
        let second = (
            cluster.get_subscription(1).assessment,
            cluster.stages[1].commit,
        );
        assert_eq!(list_blamed_groups(&cluster), ["first"], "{second:?}");
        let problems = &get_json(cluster.get_snapshot(), "problems?owner=first")["items"];
        assert_eq!(problems[0]["group"], "first");
        cluster.simulate_duration(INTERVAL);
    }
    assert!(cluster.stages[1].commit > 2000);
}

#[test]
fn outage_remains_the_external_cause_until_its_backlog_has_passed_the_sink() {
    let mut cluster = start_cluster(&CHAIN, OBJECTIVE);
    cluster.stages[0].offsets_outage = Some(Unavailability::NoLeader);
    cluster.simulate_duration(600);
    (cluster.stages[0].offsets_outage, cluster.stages[1].capacity) = (None, 3);
    let mut late_poll_count = 0;
    while cluster.get_stage(2).exceeds_objective() {
        assert_eq!(list_blamed_groups(&cluster), ["first"]);
        assert!(
            cluster.get_subscription(0).has_external_cause,
            "now={}",
            cluster.now
        );
        late_poll_count += 1;
        cluster.simulate_duration(INTERVAL);
    }
    assert!(late_poll_count >= 10, "late_poll_count={late_poll_count}");
    cluster.simulate_duration(600);
    assert!(!cluster.get_subscription(0).has_external_cause);

    cluster.stages[0].capacity = 0;
    cluster.simulate_duration(180);
    assert_eq!(list_blamed_groups(&cluster), ["first"]);
    assert!(!cluster.get_subscription(0).has_external_cause);
}

#[test]
fn sink_that_dies_during_an_upstream_stall_keeps_the_age_and_takes_the_blame() {
    let mut cluster = start_cluster(&CHAIN, OBJECTIVE);
    cluster.stages[0].capacity = 0;
    cluster.simulate_duration(1800 + 12);
    (cluster.stages[0].capacity, cluster.stages[2].capacity) = (usize::MAX, 0);
    cluster.simulate_duration(3 + 360);
    let error = cluster.get_stage(2).age.seconds - cluster.compute_true_age(2) as f64;
    assert!(error.abs() <= 3.0 * INTERVAL as f64, "{error}");
    assert_eq!(list_blamed_groups(&cluster), ["sink"]);
}

#[test]
fn blame_does_not_alternate_between_equally_late_stages() {
    let stages = ["left a c", "right a c", "middle c d", "sink d"];
    let mut cluster = start_cluster(&stages, OBJECTIVE);
    let mut blamed = Vec::new();
    for poll in 0..80 {
        for (index, stage) in (0..).zip(&mut cluster.stages[..3]) {
            stage.delay = 200 + 5 * ((poll + index) % 2);
        }
        cluster.simulate_duration(INTERVAL);
        blamed.extend((poll >= 40).then(|| list_blamed_groups(&cluster).join(",")));
    }
    blamed.dedup();
    assert!(
        matches!(&blamed[..], [group] if !group.is_empty()),
        "{blamed:?}"
    );
}

#[test]
fn undeclared_stage_is_blamed_at_the_severity_of_the_sink() {
    let mut cluster = Cluster::new(&["app a app-x-repartition", "app app-x-repartition"]);
    let policy = "topics: {app-x-repartition: {consumers: {app: {endToEndFreshness: 1m}}}}";
    cluster.start_instance(policy, MonitorScope::default());
    cluster.simulate_duration(60);
    cluster.stages[0].capacity = 0;
    cluster.simulate_duration(120);
    let stage = cluster.get_stage(0);
    assert_eq!(stage.routing.severity, Severity::Warning);
    assert_eq!(stage.blame.as_ref().unwrap().severity, Severity::Critical);
}
