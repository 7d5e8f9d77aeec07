//! Property test: compares estimated and true ages under random logs, commits, clock skew and poll
//! failures.

use fastrand::Rng;
use kfresh::model::{AgeMethod, GroupPartitionSnapshot, Status};

use crate::simulation::*;

/// One partition's producer and consumer.
struct PartitionWorkload {
    /// The producer's clock skew, added to every timestamp.
    clock_skew: i64,
    /// The probability of a batch per second, and the maximum batch size.
    traffic: (f64, usize),
    transactional: bool,
    /// True only if every append was observed, since an outlier in an older record is undetectable.
    has_timestamp_outliers: bool,
    /// The probability of a commit per second, and the consumer's delay.
    commits: (f64, i64),
    /// The true age, and whether the commit was at a deliverable record, at the last successful
    /// poll.
    true_age: (f64, bool),
}

fn choose_random_element<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl PartitionWorkload {
    fn randomize_rates(&mut self, rng: &mut Rng) {
        self.traffic = choose_random_element(
            rng,
            &[(0.0, 1), (0.003, 200), (0.02, 1), (0.3, 4), (1.0, 2)],
        );
        self.commits = (
            choose_random_element(rng, &[0.0, 0.01, 0.2, 0.2]),
            choose_random_element(rng, &[0, 0, 40 * SECOND, 10 * MINUTE, HOUR]),
        );
    }

    fn simulate_second(&self, rng: &mut Rng, log: &mut Log, second_ending: i64) {
        let arrival = second_ending - rng.i64(1..SECOND - 100);
        let entry = |timestamp, deliverable| Entry {
            arrival,
            timestamp,
            deliverable,
        };
        let (batch_probability, max_batch_size) = self.traffic;
        let (commit_probability, commit_delay) = self.commits;
        if rng.f64() < batch_probability {
            let accurate_timestamp = Some(arrival + self.clock_skew);
            let timestamp = if self.has_timestamp_outliers && rng.f64() < 0.05 {
                choose_random_element(rng, &[None, Some(0), Some(arrival + HOUR)])
            } else {
                accurate_timestamp
            };
            let aborted = self.transactional && rng.f64() < 0.3;
            if self.transactional
                && !aborted
                && log.open_transaction_offset.is_none()
                && rng.f64() < 0.02
            {
                log.open_transaction_offset = Some(log.get_end_offset());
            }
            log.entries.extend(std::iter::repeat_n(
                entry(timestamp, !aborted),
                rng.usize(1..=max_batch_size),
            ));
            log.entries
                .extend(self.transactional.then(|| entry(accurate_timestamp, false)));
        }
        if rng.f64() < 0.005 {
            log.open_transaction_offset = None;
        }
        if rng.f64() < commit_probability {
            let due = log
                .entries
                .partition_point(|entry| entry.arrival <= arrival - commit_delay)
                as i64;
            let mut commit = due.min(log.open_transaction_offset.unwrap_or(due));
            // Like Kafka's Java consumer, set `commit` to the offset after the last record.
            while commit > 0 && !log.entries[commit as usize - 1].deliverable {
                commit -= 1;
            }
            log.commit = log.commit.max(Some(commit));
        }
        if !self.has_timestamp_outliers && rng.f64() < 0.0005 {
            log.commit = log.commit.map(|commit| rng.i64(0..=commit));
        }
    }
}

fn check_bounds(
    partition: &GroupPartitionSnapshot,
    (true_age, is_at_record): (f64, bool),
    context: &str,
) {
    assert!(
        partition.lag.is_none_or(|lag| lag >= 0),
        "{context}: {partition:?}"
    );
    let Some(age) = partition.age else { return };
    let at_most = age.at_most.unwrap_or(f64::MAX);
    assert!(
        0.0 <= age.at_least && age.at_least <= age.seconds && age.seconds <= at_most,
        "{context}: {partition:?}"
    );
    assert!(
        true_age <= at_most,
        "{context}: true_age={true_age}: {partition:?}"
    );
    assert!(
        true_age >= age.at_least || !(age.verified || is_at_record),
        "{context}: true_age={true_age}: {partition:?}"
    );
}

/// Returns the number of estimates checked against the accuracy target, and the number that failed.
fn run_simulation(seed: u64) -> (u32, u32) {
    let rng = &mut Rng::with_seed(seed);
    let mut simulation = Simulation::new(2, "");
    simulation.readable = rng.f64() < 0.8;
    let (history_duration, failure_probability) = (
        choose_random_element(rng, &[0, 10 * MINUTE, 2 * HOUR]),
        choose_random_element(rng, &[0.0, 0.0, 0.15]),
    );
    let mut workload = [(); 2].map(|()| PartitionWorkload {
        clock_skew: choose_random_element(rng, &[0, 0, -3 * HOUR, 5 * MINUTE, -4 * SECOND]),
        traffic: (0.0, 1),
        transactional: rng.f64() < 0.4,
        has_timestamp_outliers: history_duration == 0 && rng.bool(),
        commits: (0.0, 0),
        true_age: (0.0, true),
    });
    let (started_at, mut checked_count, mut failed_count) =
        (simulation.now + history_duration, 0, 0);
    while simulation.now < started_at + 40 * MINUTE {
        if simulation.now >= started_at && simulation.now % INTERVAL == 0 {
            simulation.down = simulation.now > started_at && rng.f64() < failure_probability;
            for (workload, log) in workload.iter_mut().zip(&mut simulation.logs) {
                log.leaderless = simulation.now > started_at && rng.f64() < failure_probability;
                let commit = log.commit.unwrap();
                if !(simulation.down || log.leaderless) {
                    let is_at_record = log
                        .entries
                        .get(commit as usize)
                        .is_none_or(|entry| entry.deliverable);
                    workload.true_age = (log.compute_age(commit, simulation.now), is_at_record);
                }
            }
            let context = format!(
                "seed {seed}, {} s in",
                (simulation.now - started_at) / SECOND
            );
            simulation.poll_offsets(|_| ());
            for probed in [false, true] {
                if probed {
                    simulation.execute_probes();
                }
                let subscription = simulation.get_subscription();
                assert!(
                    subscription.max_lag_seconds != Some(0.0) || subscription.unmeasured == 0,
                    "{context}: {subscription:?}"
                );
                assert!(
                    subscription.status != Status::Unknown || subscription.unmeasured > 0,
                    "{context}: {subscription:?}"
                );
                let durations = [
                    subscription.max_lag_seconds,
                    subscription.catch_up_seconds,
                    subscription.retention_headroom_seconds,
                ];
                assert!(
                    durations
                        .into_iter()
                        .flatten()
                        .all(|duration| duration.is_finite() && duration >= 0.0),
                    "{context}: {subscription:?}"
                );
                for (partition, workload) in subscription.partitions.iter().zip(&workload) {
                    check_bounds(partition, workload.true_age, &context);
                    let (true_age, is_at_record) = workload.true_age;
                    let final_age = partition.age.filter(|age| {
                        !matches!(age.method, AgeMethod::LowerBound | AgeMethod::Provisional)
                    });
                    if let Some(age) = final_age.filter(|_| {
                        probed
                            && failure_probability == 0.0
                            && (simulation.readable || is_at_record)
                    }) {
                        checked_count += 1;
                        let is_inaccurate =
                            (age.seconds - true_age).abs() > (true_age / 100.0).max(15.1);
                        assert!(
                            !is_inaccurate || !(age.verified || is_at_record),
                            "{context}: true_age={true_age}: {partition:?}"
                        );
                        failed_count += u32::from(is_inaccurate);
                    }
                }
            }
        }
        simulation.now += SECOND;
        for (workload, log) in workload.iter_mut().zip(&mut simulation.logs) {
            if simulation.now % (7 * MINUTE) == SECOND || log.entries.is_empty() {
                workload.randomize_rates(rng);
            }
            workload.simulate_second(rng, log, simulation.now);
        }
    }
    (checked_count, failed_count)
}

#[test]
fn true_age_is_within_bounds_and_one_interval_of_estimate() {
    let (checked_count, failed_count) = (0..300).map(run_simulation).fold(
        (0, 0),
        |(checked, failed), (checked_count, failed_count)| {
            (checked + checked_count, failed + failed_count)
        },
    );
    assert!(
        checked_count > 30_000,
        "only {checked_count} estimates were checked"
    );
    assert_eq!(failed_count, 0, "of {checked_count} estimates");
}
