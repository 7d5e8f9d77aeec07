//! Ages under outlier timestamps and log truncation.

use fastrand::Rng;
use kfresh::model::{FindingKind, Offset, Reason};

use crate::simulation::*;

const MONTH: i64 = 30 * 24 * HOUR;

/// Returns a simulation whose log has one record for each timestamp age, committed at `commit`.
fn build_backlog(timestamp_ages: &[i64], commit: i64) -> Simulation {
    let mut simulation = Simulation::new(1, "");
    timestamp_ages
        .iter()
        .for_each(|&age| append_record(&mut simulation, age));
    simulation.logs[0].commit = Some(commit);
    simulation
}

fn append_record(simulation: &mut Simulation, timestamp_age: i64) {
    simulation.logs[0].entries.push(Entry {
        arrival: simulation.now,
        timestamp: Some(simulation.now - timestamp_age),
        deliverable: true,
    });
}

/// Asserts the accuracy target: one poll interval or 1%.
#[track_caller]
fn assert_age(simulation: &Simulation, expected_ms: i64, context: &str) {
    let actual = simulation.get_subscription().max_lag_seconds;
    let expected = expected_ms as f64 / 1000.0;
    assert!(
        actual.is_some_and(|actual| (actual - expected).abs() <= (expected / 100.0).max(15.1)),
        "{context}: expected={expected}, actual={actual:?}"
    );
}

#[test]
fn timestamp_is_raised_to_highest_earlier_timestamp() {
    let backfill = [&[HOUR, 10 * MINUTE][..], &[MONTH; 5_000]].concat();
    for (timestamp_ages, commit, expected) in [
        (&[0, 0, 0, MONTH][..], 3, 0),
        (&[0, MONTH], 1, 0),
        (&[0, MONTH, 0], 1, 0),
        (&[48 * HOUR, 24 * HOUR, MINUTE, MONTH], 3, MINUTE),
        (&[48 * HOUR, MINUTE, MONTH, MONTH], 1, MINUTE),
        (&backfill, 2_500, 10 * MINUTE),
        (&[MONTH, 0, 0], 0, MONTH),
    ] {
        let mut simulation = build_backlog(timestamp_ages, commit);
        simulation.run_poll();
        assert_age(
            &simulation,
            expected,
            &format!("{:?} at {commit}", &timestamp_ages[..2]),
        );
    }
}

#[test]
fn one_outlier_at_any_offset_changes_no_age() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut ages = Vec::from_iter((0..240).map(|index| 20 * MINUTE - index * 5 * SECOND));
        let commit = rng.usize(3..200);
        let (expected, index) = (ages[commit], rng.usize(commit - 3..commit + 4));
        ages[index] = [MONTH, 2 * HOUR, 0, -30 * MINUTE, 1_800_000_000 * SECOND][rng.usize(..5)];
        let mut simulation = build_backlog(&ages, commit as i64);
        simulation.run_poll();
        assert_age(&simulation, expected, &format!("seed {seed}"));
    }
}

#[test]
fn records_of_fast_clock_do_not_hide_backlog() {
    let get_age = |index: i64| 20 * MINUTE - index * 5 * SECOND - index / 5 % 2 * 15 * MINUTE;
    let ages = Vec::from_iter((0..240).map(get_age));
    let mut simulation = build_backlog(&ages, 20);
    simulation.run_poll();
    assert_age(&simulation, ages[20], "interleaved producers");
}

#[test]
fn ordered_backlog_needs_one_lookup() {
    let mut simulation = build_backlog(&[3 * HOUR, 2 * HOUR, HOUR], 1);
    simulation.simulate_duration(2 * MINUTE, |_, _| ());
    assert_eq!(
        (simulation.probe_count, simulation.timestamp_lookup_count),
        (1, 1)
    );
}

#[test]
fn trailing_group_needs_one_probe_for_each_response() {
    for rate in [1, 80] {
        let ages = Vec::from_iter((0..600 * rate).map(|index| 10 * MINUTE - index * SECOND / rate));
        let mut simulation = build_backlog(&ages, 300 * rate);
        simulation.logs[0].response_records = Some(60 * rate as usize);
        for poll in 0..20 {
            simulation.logs[0].commit = Some((300 + poll * 15) * rate);
            simulation.run_poll();
            assert_age(
                &simulation,
                5 * MINUTE,
                &format!("rate {rate}, poll {poll}"),
            );
            simulation.now += INTERVAL;
        }
        assert_eq!(simulation.probe_count, 5, "rate {rate}");
    }
}

#[test]
fn groups_in_one_response_share_one_lookup() {
    let ages = Vec::from_iter((0..100).map(|index| HOUR - index * 5 * SECOND));
    let mut simulation = build_backlog(&ages, 30);
    simulation.other_commits = Vec::from_iter(0..30);
    simulation.run_poll();
    assert_age(&simulation, ages[30], "the last of 31 groups");
    assert_eq!(simulation.timestamp_lookup_count, 1);
}

#[test]
fn records_of_another_group_hide_no_outlier() {
    for outlier_age in [MONTH, 0, -30 * MINUTE] {
        for (outlier_index, commit) in [(20, 20), (20, 21), (39, 39), (38, 38), (0, 1)] {
            let mut ages = Vec::from_iter((0..100).map(|index| HOUR - index * SECOND));
            let expected = std::mem::replace(&mut ages[outlier_index], outlier_age);
            let mut simulation = build_backlog(&ages, commit);
            simulation.other_commits = vec![0];
            simulation.run_poll();
            let context = format!("age {outlier_age} at {outlier_index}, commit {commit}");
            assert_age(&simulation, expected, &context);
        }
    }
}

#[test]
fn job_checks_at_most_16_offsets_of_partition() {
    let ages = Vec::from_iter((0..1000).map(|index| HOUR - index * SECOND));
    let mut simulation = build_backlog(&ages, 0);
    simulation.other_commits = Vec::from_iter((1..20).map(|index| index * 50));
    simulation.run_poll();
    assert_eq!(simulation.timestamp_lookup_count, 16);
}

#[test]
fn delay_of_mirror_is_known_after_one_poll_of_arrivals() {
    for rate in [1, 200] {
        let mut simulation = build_backlog(&[3 * HOUR + MINUTE], 0);
        simulation.run_poll();
        for step in 0..15 * rate {
            simulation.now += SECOND / rate;
            // Records arrive in batches that have one timestamp.
            append_record(&mut simulation, 3 * HOUR + step % 4 * SECOND / rate);
        }
        simulation.run_poll();
        assert_age(&simulation, MINUTE + INTERVAL, &format!("rate {rate}"));
    }
}

#[test]
fn replay_in_one_poll_is_not_producer_delay() {
    for (event_count, step) in [(2, 8 * SECOND), (30, 10 * SECOND), (30, 10)] {
        let mut simulation = build_backlog(&[20 * MINUTE], 0);
        simulation.run_poll();
        simulation.now += INTERVAL;
        for index in 0..event_count {
            append_record(&mut simulation, 1_150 * SECOND - index * step);
        }
        simulation.run_poll();
        let context = format!("{event_count} events {step} ms apart");
        assert_age(&simulation, 20 * MINUTE + INTERVAL, &context);
    }
}

#[test]
fn late_batch_at_pace_of_clock_is_not_producer_delay_after_idle_poll() {
    let mut simulation = build_backlog(&[3 * HOUR], 0);
    simulation.run_poll();
    simulation.now += INTERVAL;
    for age in [HOUR + 12 * SECOND, HOUR + 9 * SECOND, HOUR] {
        append_record(&mut simulation, age);
    }
    simulation.run_poll();
    simulation.now += INTERVAL;
    simulation.run_poll();
    assert_age(&simulation, 3 * HOUR + 2 * INTERVAL, "after an idle poll");
}

#[test]
fn late_events_are_not_producer_delay() {
    let continuous = Vec::from_iter((0..240).map(|index| 20 * MINUTE - index * 5 * SECOND));
    for (backlog, event_count, event_age) in [
        (&[20 * MINUTE][..], 1, 1_150 * SECOND),
        (&[20 * MINUTE], 50, 1_150 * SECOND),
        (&[20 * MINUTE], 1, -30 * MINUTE),
        (&continuous, 1, 1_150 * SECOND),
    ] {
        let mut simulation = build_backlog(backlog, 0);
        simulation.run_poll();
        simulation.simulate_duration(10 * MINUTE, |simulation, second| {
            if second == 20 {
                (0..event_count).for_each(|_| append_record(simulation, event_age));
            }
        });
        assert_age(
            &simulation,
            30 * MINUTE,
            &format!("{event_count} of age {event_age}"),
        );
    }
}

#[test]
fn one_current_timestamp_does_not_cancel_delay_of_mirror() {
    for outlier_second in [1, 20, 50] {
        let mut simulation = build_backlog(&[3 * HOUR], 0);
        simulation.run_poll();
        simulation.simulate_duration(2 * MINUTE, |simulation, second| {
            append_record(
                simulation,
                if second == outlier_second {
                    0
                } else {
                    3 * HOUR
                },
            );
        });
        assert_age(
            &simulation,
            2 * MINUTE,
            &format!("outlier at {outlier_second} s"),
        );
    }
}

/// Returns a group that is stuck at offset 60 of 100 records, which are an hour old.
fn build_stuck_group() -> Simulation {
    let mut simulation = build_backlog(&[HOUR; 100], 60);
    simulation.simulate_duration(MINUTE, |_, _| ());
    simulation
}

fn list_truncation_offsets(simulation: &Simulation) -> Vec<Option<Offset>> {
    let findings = simulation.snapshot.findings.iter();
    let truncations = findings.filter(|finding| finding.kind == FindingKind::Truncation);
    truncations.map(|finding| finding.offset).collect()
}

#[test]
fn truncation_with_reused_offsets_is_reported_and_resets_age() {
    for new_record_count in [20, 50, 80] {
        let mut simulation = build_stuck_group();
        simulation.logs[0].elect_leader(50);
        simulation.produce_records(new_record_count);
        simulation.simulate_duration(INTERVAL, |_, _| ());
        assert_age(
            &simulation,
            INTERVAL,
            &format!("{new_record_count} new records"),
        );
        simulation.simulate_duration(MINUTE, |_, _| ());
        assert_eq!(list_truncation_offsets(&simulation), [Some(Offset(50))]);
    }
}

#[test]
fn clean_leader_election_is_not_truncation() {
    let mut simulation = build_stuck_group();
    simulation.logs[0].elect_leader(100);
    simulation.produce_records(10);
    simulation.simulate_duration(MINUTE, |_, _| ());
    assert_age(&simulation, HOUR + 2 * MINUTE, "after the election");
    assert_eq!(list_truncation_offsets(&simulation), []);
}

#[test]
fn failed_epoch_query_is_repeated() {
    let mut simulation = build_stuck_group();
    simulation.logs[0].elect_leader(50);
    simulation.produce_records(80);
    simulation.logs[0].epoch_error = Some(Reason::Timeout);
    simulation.simulate_duration(INTERVAL, |_, _| ());
    simulation.logs[0].epoch_error = None;
    simulation.simulate_duration(INTERVAL, |_, _| ());
    assert_eq!(list_truncation_offsets(&simulation), [Some(Offset(50))]);
    assert_age(&simulation, 2 * INTERVAL, "after the retry");
}
