//! A group's 24-hour history and timeline.

use kfresh::model::MonitorScope;
use kfresh::report::api::ApiError;
use serde_json::Value;

use crate::pipelines::cluster::Cluster;
use crate::routes::{get_json, list_field, send_request};
use crate::simulation::*;

const POLICY: &str = "defaults: {freshness: 2m}";

fn get_history(simulation: &Simulation) -> Value {
    get_json(&simulation.snapshot, "history?group=billing")
}

fn list_event_kinds(simulation: &Simulation) -> Vec<String> {
    list_field(&get_history(simulation)["events"], "kind")
}

/// Appends a record every 10 s, and commits it unless `is_stalled`.
fn simulate_traffic(simulation: &mut Simulation, duration: i64, is_stalled: bool) {
    simulation.simulate_duration(duration, |simulation, second| {
        simulation.produce_records(usize::from(second % 10 == 1));
        if !is_stalled {
            simulation.commit_end_offsets();
        }
    });
}

/// Returns `field` of the points that start within `start..end`.
fn list_values(history: &Value, field: &str, (start, end): (i64, i64)) -> Vec<Option<f64>> {
    let points = history["points"].as_array().unwrap().iter();
    points
        .filter(|point| (start..end).contains(&(point["at"].as_f64().unwrap() as i64 * SECOND)))
        .map(|point| point[field].as_f64())
        .collect()
}

#[test]
fn peak_and_outage_survive_for_a_day_and_then_expire() {
    let mut simulation = Simulation::new(1, POLICY);
    let start = simulation.now;
    simulate_traffic(&mut simulation, HOUR, false);
    simulate_traffic(&mut simulation, 7 * MINUTE, true);
    let peak = simulation.get_subscription().clone();
    simulate_traffic(&mut simulation, 53 * MINUTE, false);
    simulation.down = true;
    simulate_traffic(&mut simulation, HOUR, false);
    simulation.down = false;
    simulate_traffic(&mut simulation, 20 * HOUR, false);

    let history = get_history(&simulation);
    let incident = (start + HOUR, start + 75 * MINUTE);
    assert_eq!(list_values(&history, "lag", incident), [Some(42.0)]);
    let seconds = list_values(&history, "seconds", incident)[0].unwrap();
    assert!((seconds - peak.max_lag_seconds.unwrap()).abs() < 0.01);
    for field in ["seconds", "lag"] {
        let outage = (start + 2 * HOUR, start + 3 * HOUR);
        assert_eq!(list_values(&history, field, outage), [None; 4]);
        for healthy in [
            (start, start + HOUR),
            (incident.1, outage.0),
            (outage.1 + 15 * MINUTE, simulation.now),
        ] {
            let mut values = list_values(&history, field, healthy);
            values.dedup();
            assert_eq!(values, [Some(0.0)], "{field} in {healthy:?}");
        }
    }
    assert!(history["points"].as_array().unwrap().len() < 200);
    let mut kinds = list_event_kinds(&simulation);
    kinds.dedup();
    assert_eq!(kinds, ["late", "recovered"]);

    simulate_traffic(&mut simulation, 3 * HOUR, false);
    let history = get_history(&simulation);
    let oldest = history["points"][0]["at"].as_f64().unwrap() as i64 * SECOND;
    assert_eq!(oldest, simulation.now - 24 * HOUR);
    assert_eq!(list_event_kinds(&simulation), [""; 0]);
}

#[test]
fn time_without_polls_is_unknown() {
    let mut simulation = Simulation::new(1, POLICY);
    simulate_traffic(&mut simulation, MINUTE, false);
    let gap = (simulation.now + 5 * MINUTE, simulation.now + 30 * MINUTE);
    simulation.now = gap.1;
    simulation.run_poll();
    let values = list_values(&get_history(&simulation), "lag", gap);
    assert_eq!(values, [None; 25]);
}

#[test]
fn control_record_from_before_startup_is_no_peak() {
    let mut simulation = Simulation::new(1, POLICY);
    simulation.produce_records(1);
    simulation.logs[0].entries[0].deliverable = false;
    simulation.simulate_duration(5 * MINUTE, |_, _| {});
    let history = get_history(&simulation);
    let values = list_values(&history, "seconds", (0, i64::MAX));
    assert_eq!(values, [Some(0.0); 6]);
    assert_eq!(list_event_kinds(&simulation), [""; 0]);
}

#[test]
fn timeline_has_members_causes_rewinds_expiry_and_resizes_in_order() {
    let mut simulation = Simulation::new(1, POLICY);
    simulate_traffic(&mut simulation, 10 * MINUTE, false);
    simulation.has_member = false;
    simulate_traffic(&mut simulation, 10 * MINUTE, true);
    simulation.logs[0].start = 70;
    simulate_traffic(&mut simulation, MINUTE, true);
    simulation.has_member = true;
    simulate_traffic(&mut simulation, 10 * MINUTE, false);
    simulation.logs[0].commit = Some(simulation.logs[0].get_end_offset() - 2);
    simulate_traffic(&mut simulation, 30 * SECOND, true);
    simulation.logs.push(Log::default());
    simulate_traffic(&mut simulation, MINUTE, false);

    let events = &get_history(&simulation)["events"];
    assert_eq!(
        list_field(events, "kind"),
        [
            "left",
            "late",
            "expired",
            "joined",
            "recovered",
            "rewind",
            "resize"
        ],
        "{events:#}"
    );
    assert_eq!(events[0]["summary"], "app on 127.0.0.1 left.");
    assert_eq!(events[1]["cause"], "no_members");
    assert_eq!(events[1]["topic"], "orders");
    assert_eq!(
        events[2]["summary"],
        "10 offsets were deleted before the group committed them."
    );
}

#[test]
fn flood_of_membership_events_evicts_no_other_kind() {
    let mut simulation = Simulation::new(1, POLICY);
    simulate_traffic(&mut simulation, 10 * MINUTE, false);
    simulation.logs[0].commit = Some(58);
    simulate_traffic(&mut simulation, 30 * SECOND, true);
    for generation in 0..100 {
        simulation.member_id = format!("member-{generation}");
        simulate_traffic(&mut simulation, INTERVAL, false);
    }
    let kinds = list_event_kinds(&simulation);
    let count = |kind| kinds.iter().filter(|other| *other == kind).count();
    assert_eq!(
        [count("rewind"), count("left"), count("joined")],
        [1, 16, 16]
    );
    assert_eq!(get_history(&simulation)["dropped_events"], 2 * (100 - 16));
}

#[test]
fn outage_is_not_a_recovery() {
    let mut simulation = Simulation::new(1, POLICY);
    simulation.has_member = false;
    simulate_traffic(&mut simulation, 10 * MINUTE, true);
    simulation.down = true;
    simulate_traffic(&mut simulation, 10 * MINUTE, true);
    simulation.down = false;
    simulate_traffic(&mut simulation, MINUTE, true);
    assert_eq!(list_event_kinds(&simulation), ["late"]);
}

#[test]
fn history_is_released_with_its_group_and_filters_apply() {
    let mut simulation = Simulation::new(1, POLICY);
    simulation.other_commits = vec![0];
    simulation.run_poll();
    assert_eq!(simulation.snapshot.history.lock_for_read().len(), 2);
    simulation.other_commits.clear();
    simulation.simulate_duration(10 * MINUTE, |_, _| {});
    assert_eq!(simulation.snapshot.history.lock_for_read().len(), 1);

    let snapshot = &simulation.snapshot;
    let filtered = get_json(snapshot, "history?group=billing&topic=orders");
    assert_eq!(filtered, get_history(&simulation));
    for query in ["other-000", "billing&topic=refunds", "billing&owner=data"] {
        let result = send_request(snapshot, &format!("history?group={query}"));
        assert!(matches!(result, Err(ApiError::NotFound(_))), "{query}");
    }
}

#[test]
fn group_history_combines_topics_and_a_filter_selects_one() {
    let mut cluster = Cluster::new(&["app a", "app b"]);
    cluster.sources.push("b".into());
    cluster.start_instance(POLICY, MonitorScope::default());
    cluster.simulate_duration(60);
    cluster.stages[0].capacity = 0;
    cluster.simulate_duration(240);
    cluster.stages[1].delay = 1000;
    cluster.simulate_duration(60);

    for (filter, expected_lag, expected_event_topics) in [
        ("", 362, &["a"][..]),
        ("&topic=a", 301, &["a"]),
        ("&topic=b", 61, &[]),
    ] {
        let history = get_json(
            cluster.get_snapshot(),
            &format!("history?group=app{filter}"),
        );
        let latest = history["points"].as_array().unwrap().last().unwrap();
        let group = get_json(cluster.get_snapshot(), &format!("group?id=app{filter}"));
        assert_eq!(latest["lag"], expected_lag, "{filter}");
        let age_error =
            latest["seconds"].as_f64().unwrap() - group["lag_seconds"].as_f64().unwrap();
        assert!(age_error.abs() < 0.01, "{filter}");
        let mut topics = list_field(&history["events"], "topic");
        topics.dedup();
        assert_eq!(topics, expected_event_topics, "{filter}");
    }
}
