//! Share groups, whose stored start offset lags and whose lag is relative to an unknown high
//! watermark.

use kfresh::model::{GroupType, Reason, Status};

use crate::simulation::*;

/// A group that has finished 100 records, the last 10 of them in one acknowledgement.
fn build_caught_up_group() -> Simulation {
    let mut simulation = Simulation::new(1, "");
    simulation.group_type = GroupType::Share;
    simulation.produce_records(100);
    simulation.commit_end_offsets();
    simulation.logs[0].share_start_offset = 90;
    simulation
}

#[test]
fn trailing_start_offset_is_not_used_for_age() {
    let mut simulation = build_caught_up_group();
    assert_eq!(
        simulation.simulate_duration(2 * HOUR, |_, _| ()),
        [Status::Ok]
    );
    assert_eq!(
        (
            simulation.get_subscription().total_lag,
            simulation.get_subscription().max_lag_seconds
        ),
        (Some(0), Some(0.0))
    );
    assert_eq!(
        (simulation.probe_count, simulation.stable_offset_count),
        (0, 0)
    );

    simulation.now += SECOND;
    simulation.produce_records(25);
    simulation.simulate_duration(MINUTE - SECOND, |_, _| ());
    let age = simulation.get_subscription().partitions[0].age.unwrap();
    assert_eq!(simulation.get_subscription().total_lag, Some(25));
    assert!(
        (age.seconds - 59.0).abs() < 1.0 && age.at_most.is_some_and(|max| max < 61.0),
        "{age:?}"
    );
}

#[test]
fn age_bounds_include_an_unfinished_record_at_the_start_offset() {
    let mut simulation = build_caught_up_group();
    simulation.simulate_duration(MINUTE, |_, _| ());
    simulation.simulate_duration(2 * MINUTE, |simulation, _| {
        simulation.produce_records(1);
        // Every record after offset 100 is finished.
        simulation.logs[0].share_start_offset = 100;
        simulation.logs[0].commit = Some(simulation.logs[0].get_end_offset() - 1);
    });
    let age = simulation.get_subscription().partitions[0].age.unwrap();
    let true_age = simulation.logs[0].compute_age(100, simulation.now);
    assert!(
        age.seconds <= true_age && age.at_most.is_none_or(|max| max >= true_age),
        "{age:?}"
    );
    assert_eq!(simulation.get_subscription().total_lag, Some(1));
}

#[test]
fn records_that_arrive_during_a_poll_are_neither_progress_nor_a_rewind() {
    let mut simulation = build_caught_up_group();
    let mut random = fastrand::Rng::with_seed(1);
    for poll_index in 0..60 {
        simulation.now += INTERVAL;
        simulation.produce_records(random.usize(1..30));
        let broker_lag = simulation.logs[0].get_end_offset() - 100;
        simulation.poll_offsets(|simulation| simulation.produce_records(random.usize(..8)));
        simulation.execute_probes();
        assert_eq!(simulation.get_subscription().total_lag, Some(broker_lag));
        assert!(
            poll_index < 22 || simulation.get_subscription().status == Status::Stalled,
            "poll_index={poll_index}"
        );
    }
    assert_eq!(
        (
            simulation.get_subscription().totals.records,
            simulation.get_subscription().totals.rewinds
        ),
        (0, 0)
    );
}

#[test]
fn reset_to_the_stored_start_offset_is_one_rewind() {
    let mut simulation = build_caught_up_group();
    simulation.simulate_duration(MINUTE, |_, _| ());
    simulation.logs[0].commit = Some(90);
    simulation.simulate_duration(MINUTE, |_, _| ());
    assert_eq!(
        (
            simulation.get_subscription().total_lag,
            simulation.get_subscription().totals.rewinds
        ),
        (Some(10), 1)
    );
}

#[test]
fn only_unfinished_records_expire() {
    let mut simulation = build_caught_up_group();
    simulation.produce_records(50);
    simulation.simulate_duration(MINUTE, |_, _| ());
    simulation.logs[0].start = 100;
    simulation.simulate_duration(MINUTE, |_, _| ());
    assert_eq!(simulation.get_subscription().totals.expired, 0);
    simulation.logs[0].start = 120;
    simulation.simulate_duration(MINUTE, |_, _| ());
    assert_eq!(
        (
            simulation.get_subscription().total_lag,
            simulation.get_subscription().totals.expired
        ),
        (Some(30), 20)
    );
}

#[test]
fn failed_state_read_and_missing_lag_are_unknown() {
    for reason in [Reason::Uncommitted, Reason::Unsupported] {
        let mut simulation = build_caught_up_group();
        simulation.simulate_duration(MINUTE, |_, _| ());
        simulation.logs[0].share_error = Some(reason);
        assert_eq!(
            simulation.simulate_duration(10 * MINUTE, |_, _| ()),
            [Status::Ok, Status::Unknown]
        );
        assert_eq!(
            (
                simulation.get_subscription().total_lag,
                simulation.get_subscription().uncommitted
            ),
            (None, 0)
        );
    }
}
