//! The seconds spent within and past the freshness objective.

use kfresh::model::FreshnessState;
use kfresh::policy::Policy;

use crate::simulation::*;

fn build_policy(target: &str) -> String {
    format!("groups:\n  billing:\n    freshness: 1m\n    freshnessTarget: {target}\n")
}

fn start_simulation() -> Simulation {
    let mut simulation = Simulation::new(1, &build_policy("99.9"));
    simulation.run_poll();
    simulation
}

fn consume_continuously(simulation: &mut Simulation, _second: i64) {
    simulation.produce_records(1);
    simulation.commit_end_offsets();
}

/// `expected` is the seconds within, exceeded and unknown. Each may differ by one poll interval.
#[track_caller]
fn assert_seconds(simulation: &Simulation, expected: [f64; 3]) {
    let slo = simulation.get_subscription().slo.as_ref().unwrap();
    let actual = slo.list_seconds().map(|(_, seconds)| seconds);
    let difference = actual.iter().sum::<f64>() - expected.iter().sum::<f64>();
    assert!(difference.abs() < 0.1, "{actual:?}");
    for (actual_seconds, expected_seconds) in actual.iter().zip(expected) {
        assert!(
            (actual_seconds - expected_seconds).abs() <= 15.1,
            "{actual:?}"
        );
    }
}

#[test]
fn each_second_is_counted_in_one_state() {
    let mut simulation = start_simulation();
    simulation.simulate_duration(10 * MINUTE, consume_continuously);
    simulation.simulate_duration(6 * MINUTE, |simulation, _| simulation.produce_records(1));
    let slo = simulation.get_subscription().slo.clone().unwrap();
    assert_eq!((slo.target, slo.state), (0.999, FreshnessState::Exceeded));
    simulation.simulate_duration(4 * MINUTE, consume_continuously);
    assert_seconds(&simulation, [900.0, 300.0, 0.0]);
}

#[test]
fn failed_polls_and_unavailable_partitions_are_unknown_time() {
    let faults: [fn(&mut Simulation, bool); 3] = [
        |simulation, is_active| simulation.down = is_active,
        |simulation, is_active| simulation.logs[0].leaderless = is_active,
        |simulation, is_active| {
            simulation.logs[0].out_of_sync_replica_count = 2 * u16::from(is_active)
        },
    ];
    for set_fault in faults {
        let mut simulation = start_simulation();
        for is_active in [false, true, false] {
            set_fault(&mut simulation, is_active);
            simulation.simulate_duration(5 * MINUTE, consume_continuously);
        }
        assert_seconds(&simulation, [600.0, 0.0, 300.0]);
    }
}

#[test]
fn time_without_polls_is_unknown() {
    let mut simulation = start_simulation();
    simulation.now += HOUR;
    simulation.run_poll();
    assert_seconds(&simulation, [45.0, 0.0, 3_555.0]);
}

#[test]
fn backlog_of_unknown_age_is_not_within_objective() {
    let mut simulation = Simulation::new(1, &build_policy("99"));
    simulation.readable = false;
    simulation.produce_records(1);
    simulation.run_poll();
    simulation.simulate_duration(MINUTE, |simulation, _| simulation.produce_records(1));
    assert_seconds(&simulation, [0.0, 0.0, 60.0]);
}

#[test]
fn assigned_topic_without_records_is_within_objective() {
    let mut simulation = Simulation::new(1, &build_policy("99"));
    simulation.logs[0].commit = None;
    simulation.run_poll();
    simulation.simulate_duration(10 * MINUTE, |_, _| ());
    assert_seconds(&simulation, [600.0, 0.0, 0.0]);
}

#[test]
fn group_without_target_has_no_slo() {
    assert_eq!(Simulation::new(1, "").run_poll().slo, None);
}

#[test]
fn target_must_be_percentage() {
    for target in ["99", "99.95%", "'99.9 %'"] {
        Policy::parse("policy.yaml", &build_policy(target)).unwrap();
    }
    for target in ["0.999", "100", "-5", "99,9", "NaN", "high"] {
        let error = Policy::parse("policy.yaml", &build_policy(target))
            .err()
            .unwrap();
        assert!(
            format!("{error:#}").contains("a percentage above 1"),
            "{error:#}"
        );
    }
}
