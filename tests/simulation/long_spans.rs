//! Scenarios that take too long to run on a real broker.

use std::time::Duration;

use kfresh::model::Status::*;
use kfresh::model::{AgeMethod, Reason};

use crate::simulation::*;

/// Produces 10 records per second and commits every `period` seconds.
fn build_periodic_commit_workload(period: i64) -> impl FnMut(&mut Simulation, i64) {
    move |simulation, second| {
        simulation.produce_records(10);
        if second % period == 0 {
            simulation.commit_end_offsets();
        }
    }
}

fn produce_without_commit(simulation: &mut Simulation, _second: i64) {
    simulation.produce_records(10);
}

#[test]
fn declared_ten_minute_commit_interval_stays_ok() {
    let mut simulation = Simulation::new(1, "groups: {billing: {commitInterval: 10m}}");
    simulation.has_member = false;
    assert_eq!(
        simulation.simulate_duration(3 * HOUR, build_periodic_commit_workload(600)),
        [Ok]
    );
    assert_eq!(
        simulation.get_subscription().freshness_objective_seconds,
        900.0
    );
    assert_eq!(
        simulation.simulate_duration(21 * MINUTE, produce_without_commit),
        [Ok, FallingBehind, Stopped]
    );
}

#[test]
fn undeclared_long_commit_interval_stays_ok_without_further_probes() {
    let mut simulation = Simulation::new(1, "");
    simulation.has_member = false;
    assert_eq!(
        simulation.simulate_duration(10 * MINUTE, build_periodic_commit_workload(200)),
        [Ok]
    );
    let probes = simulation.probe_count;
    assert_eq!(
        simulation.simulate_duration(HOUR, build_periodic_commit_workload(200)),
        [Ok]
    );
    assert_eq!(simulation.probe_count, probes);
}

#[test]
fn second_stall_is_detected_after_recovery() {
    let mut simulation = Simulation::new(1, "");
    assert_eq!(
        simulation
            .simulate_duration(HOUR, produce_without_commit)
            .last(),
        Some(&Stalled)
    );
    assert_eq!(
        simulation.simulate_duration(MINUTE, build_periodic_commit_workload(5)),
        [Ok]
    );
    assert_eq!(
        simulation
            .simulate_duration(6 * MINUTE, produce_without_commit)
            .last(),
        Some(&Stalled)
    );
}

#[test]
fn stall_timer_starts_at_first_unconsumed_record() {
    let mut simulation = Simulation::new(1, "");
    assert_eq!(simulation.simulate_duration(6 * HOUR, |_, _| ()), [Ok]);
    simulation.produce_records(1);
    assert_eq!(simulation.simulate_duration(285 * SECOND, |_, _| ()), [Ok]);
    assert_eq!(
        simulation.simulate_duration(30 * SECOND, |_, _| ()),
        [Stalled]
    );
    assert_eq!(simulation.get_subscription().max_lag_seconds, Some(315.0));
}

#[test]
fn constant_lag_with_periodic_commits_stays_ok() {
    let mut simulation = Simulation::new(1, "");
    let mut trail = |simulation: &mut Simulation, second| {
        simulation.produce_records(10);
        if second % 7 == 0 {
            simulation.logs[0].commit = Some((simulation.logs[0].get_end_offset() - 1_200).max(0));
        }
    };
    simulation.simulate_duration(5 * MINUTE, &mut trail);
    assert_eq!(simulation.simulate_duration(HOUR, trail), [Ok]);
    assert!((simulation.get_subscription().max_lag_seconds.unwrap() - 123.0).abs() < 5.0);
}

#[test]
fn catch_up_time_uses_latest_consumption_rate() {
    let mut simulation = Simulation::new(1, "");
    let consume_at = |rate| {
        move |simulation: &mut Simulation, _| {
            simulation.produce_records(10);
            simulation.logs[0].commit = simulation.logs[0].commit.map(|commit| commit + rate);
        }
    };
    assert_eq!(
        simulation.simulate_duration(20 * MINUTE, consume_at(5)),
        [Ok, FallingBehind]
    );
    assert_eq!(simulation.get_subscription().catch_up_seconds, None);
    assert_eq!(
        simulation.simulate_duration(MINUTE, consume_at(20)).last(),
        Some(&CatchingUp)
    );
    assert_eq!(simulation.get_subscription().catch_up_seconds, Some(540.0));
}

#[test]
fn slowly_decreasing_lag_is_catching_up() {
    let mut simulation = Simulation::new(1, "");
    simulation.produce_records(10_000);
    let mut drain = |simulation: &mut Simulation, second| {
        simulation.produce_records(10);
        if second % 7 == 0 {
            simulation.logs[0].commit = simulation.logs[0].commit.map(|commit| commit + 77);
        }
    };
    simulation.simulate_duration(7 * MINUTE, &mut drain);
    assert_eq!(
        simulation.simulate_duration(30 * MINUTE, drain),
        [CatchingUp]
    );
}

#[test]
fn old_commit_without_read_acl_is_unmeasured_with_increasing_lower_bound() {
    let mut simulation = Simulation::new(1, "");
    simulation.readable = false;
    simulation.produce_records(100);
    simulation.now += HOUR;
    assert_eq!(simulation.run_poll().max_lag_seconds, None);
    assert_eq!(
        simulation.simulate_duration(10 * MINUTE, |_, _| ()),
        [Unknown]
    );
    let (subscription, partition) = (
        simulation.get_subscription(),
        &simulation.get_subscription().partitions[0],
    );
    assert_eq!(
        (
            subscription.max_lag,
            subscription.unmeasured,
            partition.reason
        ),
        (Some(100), 1, Some(Reason::Denied))
    );
    assert_eq!(
        (
            partition.age.unwrap().method,
            subscription.max_lag_seconds.unwrap().round()
        ),
        (AgeMethod::LowerBound, 600.0)
    );
}

#[test]
fn stall_on_active_partition_is_detected_without_read_acl() {
    let mut simulation = Simulation::new(1, "");
    simulation.readable = false;
    simulation.run_poll();
    assert_eq!(
        simulation.simulate_duration(6 * MINUTE, produce_without_commit),
        [Ok, Stalled]
    );
    assert_eq!(simulation.get_subscription().unmeasured, 0);
}

#[test]
fn empty_group_with_one_day_lag_is_abandoned_until_next_commit() {
    let mut simulation = Simulation::new(1, "");
    simulation.has_member = false;
    simulation.produce_records(10);
    simulation.now += 25 * HOUR;
    assert!(simulation.run_poll().abandoned);
    simulation.logs[0].commit = Some(1);
    simulation.now += INTERVAL;
    assert!(!simulation.run_poll().abandoned);
}

#[test]
fn retention_headroom_is_absent_until_consumer_stalls() {
    let mut simulation = Simulation::new(1, "");
    simulation.retention.by_time = Some(Duration::from_secs(1_800));
    simulation.simulate_duration(10 * MINUTE, build_periodic_commit_workload(60));
    assert_eq!(
        simulation.get_subscription().retention_headroom_seconds,
        None
    );
    simulation.simulate_duration(10 * MINUTE, produce_without_commit);
    assert_eq!(
        simulation
            .get_subscription()
            .retention_headroom_seconds
            .map(f64::round),
        Some(1_201.0)
    );
}

#[test]
fn backlog_stays_measured_and_reuses_probes_across_polls() {
    let mut simulation = Simulation::new(1, "");
    for _ in 0..3_600 {
        simulation.now += SECOND;
        simulation.produce_records(1);
    }
    simulation.run_poll();
    for _ in 0..100 {
        simulation.now += INTERVAL;
        simulation.logs[0].commit = simulation.logs[0].commit.map(|commit| commit + 15);
        simulation.poll_offsets(|_| ());
        assert_eq!(simulation.get_subscription().unmeasured, 0);
        simulation.execute_probes();
        assert_eq!(simulation.get_subscription().max_lag_seconds, Some(3_599.0));
    }
    assert!(
        simulation.probe_count <= 35,
        "{} probes",
        simulation.probe_count
    );
}

#[test]
fn group_stays_stalled_when_one_of_two_partitions_recovers() {
    let mut simulation = Simulation::new(2, "");
    simulation.produce_records(10);
    simulation.logs[1].entries = simulation.logs[0].entries.clone();
    assert_eq!(
        simulation.simulate_duration(2 * HOUR, |_, _| ()).last(),
        Some(&Stalled)
    );
    simulation.logs[0].commit = Some(10);
    assert_eq!(simulation.simulate_duration(HOUR, |_, _| ()), [Stalled]);
}

#[test]
fn possible_control_record_without_read_acl_makes_staleness_uncertain() {
    let mut simulation = Simulation::new(1, "");
    simulation.readable = false;
    simulation.run_poll();
    simulation.produce_records(1);
    assert_eq!(
        simulation.simulate_duration(10 * MINUTE, |_, _| ()),
        [Ok, Unknown]
    );
    assert!(simulation.get_subscription().is_staleness_uncertain());
    assert_eq!(
        simulation.simulate_duration(MINUTE, produce_without_commit),
        [Stalled]
    );
    assert!(!simulation.get_subscription().is_staleness_uncertain());
}

#[test]
fn probes_are_deduplicated_by_offset_without_starving_other_groups() {
    let mut simulation = Simulation::new(1_000, "");
    simulation.produce_records(3);
    let entries = simulation.logs[0].entries.clone();
    for log in &mut simulation.logs {
        log.entries.clone_from(&entries);
    }
    simulation.other_commits = [vec![1; 40], vec![2]].concat();
    simulation.run_poll();
    assert_eq!(simulation.probe_count, 3_000);
}
