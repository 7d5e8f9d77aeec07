//! Races that resemble an incident for one poll, and values during poll failures.

use kfresh::model::Status::*;
use kfresh::model::{FindingKind, Reason};

use crate::simulation::*;

/// A caught-up group that has been polled once.
fn build_caught_up_group(records: usize) -> Simulation {
    let mut simulation = Simulation::new(1, "");
    simulation.produce_records(records);
    simulation.commit_end_offsets();
    simulation.run_poll();
    simulation
}

fn poll_at_commit(simulation: &mut Simulation, commit: i64) {
    simulation.now += INTERVAL;
    simulation.logs[0].commit = Some(commit);
    simulation.run_poll();
}

fn list_finding_kinds(simulation: &Simulation) -> Vec<FindingKind> {
    simulation
        .snapshot
        .findings
        .iter()
        .map(|finding| finding.kind)
        .collect()
}

#[test]
fn single_stale_commit_from_another_broker_is_neither_rewind_nor_progress() {
    let mut simulation = build_caught_up_group(1_000);
    for (coordinator, commit) in [(2, 200), (1, 1_000), (1, 1_000)] {
        simulation.coordinator = coordinator;
        poll_at_commit(&mut simulation, commit);
    }
    assert_eq!(
        (
            simulation.get_subscription().totals.rewinds,
            simulation.get_subscription().totals.records,
            list_finding_kinds(&simulation)
        ),
        (0, 0, vec![])
    );
}

#[test]
fn replay_seen_by_one_poll_counts_as_one_rewind() {
    let mut simulation = build_caught_up_group(100_000);
    for commit in [0, 100_000, 100_000] {
        poll_at_commit(&mut simulation, commit);
        assert_eq!(simulation.get_subscription().totals.rewinds, 1);
    }
    assert_eq!(list_finding_kinds(&simulation), [FindingKind::Rewind]);
}

#[test]
fn backward_commit_from_another_broker_is_rewind_in_second_poll() {
    let mut simulation = build_caught_up_group(1_000);
    simulation.coordinator = 2;
    for expected in [0, 1, 1] {
        poll_at_commit(&mut simulation, 200);
        assert_eq!(simulation.get_subscription().totals.rewinds, expected);
    }
}

#[test]
fn replay_across_polls_counts_as_one_rewind() {
    let mut simulation = build_caught_up_group(1_000);
    [200, 300, 400, 900]
        .into_iter()
        .for_each(|commit| poll_at_commit(&mut simulation, commit));
    assert_eq!(
        (
            simulation.get_subscription().totals.rewinds,
            list_finding_kinds(&simulation)
        ),
        (1, vec![FindingKind::Rewind])
    );
}

#[test]
fn rewind_below_log_start_does_not_expire_consumed_records() {
    let mut simulation = build_caught_up_group(1_000);
    simulation.logs[0].start = 600;
    [100, 100, 100]
        .into_iter()
        .for_each(|commit| poll_at_commit(&mut simulation, commit));
    assert_eq!(
        (
            simulation.get_subscription().max_lag,
            simulation.get_subscription().totals.expired
        ),
        (Some(400), 0)
    );
}

#[test]
fn commit_and_deletion_during_poll_expire_no_records() {
    let mut simulation = build_caught_up_group(10);
    simulation.produce_records(90);
    poll_at_commit(&mut simulation, 20);
    simulation.now += INTERVAL;
    simulation.poll_offsets(|simulation| {
        (simulation.logs[0].commit, simulation.logs[0].start) = (Some(100), 100)
    });
    assert_eq!(
        (
            simulation.get_subscription().totals.expired,
            list_finding_kinds(&simulation)
        ),
        (0, vec![])
    );
}

#[test]
fn expired_records_are_counted_once() {
    let mut simulation = build_caught_up_group(100);
    simulation.produce_records(900);
    for start in [0, 600, 600, 700] {
        simulation.logs[0].start = start;
        poll_at_commit(&mut simulation, 100);
    }
    assert_eq!(
        (
            simulation.get_subscription().totals.expired,
            list_finding_kinds(&simulation)
        ),
        (600, vec![FindingKind::Expired; 2])
    );
}

#[test]
fn values_expire_on_third_failed_poll() {
    let mut simulation = build_caught_up_group(10);
    simulation.down = true;
    assert_eq!(simulation.simulate_duration(2 * INTERVAL, |_, _| ()), [Ok]);
    assert_eq!(
        (
            simulation.snapshot.up,
            simulation.get_subscription().max_lag
        ),
        (false, Some(0))
    );
    assert_eq!(simulation.simulate_duration(INTERVAL, |_, _| ()), [Unknown]);
    let subscription = simulation.get_subscription();
    assert_eq!(
        (
            subscription.max_lag,
            subscription.total_lag,
            subscription.max_lag_seconds,
            subscription.unmeasured
        ),
        (None, None, None, 1)
    );
    simulation.down = false;
    assert_eq!(simulation.simulate_duration(INTERVAL, |_, _| ()), [Ok]);
}

#[test]
fn aggregate_is_not_zero_with_unmeasured_partition() {
    let mut simulation = Simulation::new(2, "");
    simulation.logs[1].leaderless = true;
    let subscription = simulation.run_poll();
    assert_eq!(
        (
            subscription.max_lag,
            subscription.max_lag_seconds,
            subscription.unmeasured,
            subscription.status
        ),
        (None, None, 1, Unavailable)
    );
    assert_eq!(
        (
            subscription.partitions[0].lag,
            subscription.partitions[1].reason
        ),
        (Some(0), Some(Reason::NoLeader))
    );
}

#[test]
fn single_stale_high_watermark_does_not_reduce_age() {
    let mut simulation = build_caught_up_group(10);
    simulation.produce_records(10);
    simulation.simulate_duration(10 * MINUTE, |_, _| ());
    let truncated = simulation.logs[0].entries.split_off(10);
    simulation.simulate_duration(INTERVAL, |_, _| ());
    simulation.logs[0].entries.extend(truncated);
    simulation.simulate_duration(INTERVAL, |_, _| ());
    assert_eq!(simulation.get_subscription().max_lag_seconds, Some(630.0));
}

#[test]
fn recreated_topic_with_higher_offsets_resets_state() {
    let mut simulation = build_caught_up_group(10);
    simulation.produce_records(10);
    simulation.simulate_duration(HOUR, |_, _| ());
    (simulation.topic_id, simulation.logs[0].entries) = (2, Vec::new());
    simulation.produce_records(50);
    poll_at_commit(&mut simulation, 10);
    let age = simulation.get_subscription().partitions[0].age.unwrap();
    assert_eq!(
        (age.at_most, simulation.get_subscription().status),
        (Some(15.0), Ok)
    );
    assert_eq!(simulation.snapshot.topics[0].records, 50);
}

#[test]
fn undeclared_consumer_exiting_before_first_commit_is_stopped() {
    let mut simulation = Simulation::new(1, "");
    simulation.logs[0].commit = None;
    simulation.produce_records(100);
    assert_eq!(simulation.simulate_duration(10 * MINUTE, |_, _| ()), [Ok]);
    simulation.has_member = false;
    assert_eq!(
        simulation.simulate_duration(6 * MINUTE, |_, _| ()),
        [Ok, Stopped]
    );
    assert_eq!(
        (
            simulation.get_subscription().uncommitted,
            simulation.get_subscription().max_lag
        ),
        (1, None)
    );
}

#[test]
fn expiry_before_startup_creates_no_finding_after_leaderless_polls() {
    let mut simulation = Simulation::new(1, "");
    simulation.produce_records(100);
    (simulation.logs[0].start, simulation.logs[0].leaderless) = (60, true);
    simulation.simulate_duration(MINUTE, |_, _| ());
    simulation.logs[0].leaderless = false;
    simulation.simulate_duration(MINUTE, |_, _| ());
    assert_eq!(
        (
            simulation.get_subscription().totals.expired,
            list_finding_kinds(&simulation)
        ),
        (60, vec![])
    );
    simulation.logs[0].start = 70;
    simulation.simulate_duration(MINUTE, |_, _| ());
    assert_eq!(list_finding_kinds(&simulation), [FindingKind::Expired]);
}
