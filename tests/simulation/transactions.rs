//! The cost of detecting open transactions.

use kfresh::model::Status;

use crate::simulation::*;

#[test]
fn blocking_transaction_is_fetched_once_and_described_once_a_window() {
    let mut simulation = Simulation::new(1, "");
    simulation.produce_records(5);
    simulation.logs[0].open_transaction_offset = Some(0);
    assert_eq!(
        simulation.simulate_duration(12 * MINUTE, |_, _| ()).last(),
        Some(&Status::Blocked)
    );
    assert_eq!(
        (simulation.probe_count, simulation.producer_lookup_count),
        (1, 3)
    );

    simulation.logs[0].open_transaction_offset = None;
    simulation.logs[0]
        .entries
        .iter_mut()
        .for_each(|entry| entry.deliverable = false);
    simulation.now += INTERVAL;
    assert_eq!(simulation.run_poll().max_lag_seconds, Some(0.0));
}

#[test]
fn commit_inside_a_transaction_is_not_blocked_and_is_fetched_once() {
    let mut simulation = Simulation::new(1, "");
    simulation.produce_records(5);
    simulation.logs[0].open_transaction_offset = Some(0);
    simulation.other_commits = vec![3];
    simulation.simulate_duration(12 * MINUTE, |_, _| ());
    let statuses = simulation
        .snapshot
        .groups
        .iter()
        .map(|group| group.subscriptions[0].status);
    assert_eq!(Vec::from_iter(statuses), [Status::Blocked, Status::Stalled]);
    assert_eq!(simulation.probe_count, 2);
}

#[test]
fn advancing_commit_needs_no_last_stable_offset() {
    let mut simulation = Simulation::new(1, "");
    simulation.run_poll();
    simulation.simulate_duration(10 * MINUTE, |simulation, second| {
        simulation.produce_records(2);
        simulation.logs[0].commit = Some(second);
    });
    assert_eq!(simulation.stable_offset_count, 0);
}
