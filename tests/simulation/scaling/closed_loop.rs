//! The scaling benchmark in simulated time.

use std::env;

use super::group::ConsumerGroup;
use super::shared::autoscaler::*;
use super::shared::score::{Results, Score};
use super::shared::workload::*;
use crate::simulation::*;

fn simulate_run(scaler: Scaler, workload: &Workload) -> Score {
    let policy = format!("groups: {{billing: {{freshness: {OBJECTIVE_SECONDS}s}}}}");
    let simulation = Simulation::new(PARTITION_COUNT as usize, &policy);
    let mut group = ConsumerGroup::new(
        simulation,
        INITIAL_MEMBER_COUNT,
        workload.capacity,
        workload.seed,
    );
    let (mut autoscaler, mut late_seconds) = (Autoscaler::new(), 0);
    let poll_seconds = (INTERVAL / SECOND) as u32;
    let scrape_phase = (workload.seed >> 32) as u32 % poll_seconds;
    let mut scraped_count = None;
    for second in 0..RUN_SECONDS {
        let time = f64::from(second);
        if let Some(deadline) = workload.find_blocking_deadline(time) {
            group.inject_stuck_record((deadline - time) as i64 * SECOND);
        }
        group.produce_records(workload.compute_rate(time), None);
        group.produce_records(workload.compute_hot_key_rate(time), Some(0));
        group.consume_one_second();
        let simulation = &mut group.simulation;
        if scaler == Scaler::Kfresh && second % poll_seconds == 0 {
            simulation.run_poll();
        }
        if second % poll_seconds == scrape_phase {
            let snapshot = simulation.snapshot.groups.first();
            scraped_count = snapshot.and_then(|snapshot| snapshot.get_desired_members());
        }
        if is_sync_due(workload, second) {
            let get_lag = |log: &Log| log.get_end_offset() - log.commit.unwrap();
            let replicas = match scaler {
                Scaler::Kfresh => scraped_count.map(f64::from),
                Scaler::LagThreshold(threshold) => Some(compute_lag_replicas(
                    simulation.logs.iter().map(get_lag).sum(),
                    threshold,
                )),
            };
            autoscaler.reconcile_replicas(replicas, second);
            if env::var("SCALING_TIMELINE") == Ok(format!("{}-{scaler}", workload.shape.as_str())) {
                print_timeline_row(&group, second, autoscaler.replica_count);
            }
        }
        group.set_member_count(autoscaler.advance_one_second());
        late_seconds += u32::from(group.compute_max_age() > OBJECTIVE_SECONDS.into());
    }
    Score {
        late_seconds,
        ..autoscaler.score
    }
}

fn print_timeline_row(group: &ConsumerGroup, second: u32, replica_count: u32) {
    let snapshot = group.simulation.snapshot.groups.first();
    let assessment = snapshot.and_then(|snapshot| snapshot.subscriptions.first()?.assessment);
    println!(
        "{second} s: replicas={replica_count} age={:.0} capacity={:.1} {:?} {:.1?}",
        group.compute_max_age(),
        group.capacity,
        assessment.map(|assessment| assessment.symptom),
        snapshot.map(|snapshot| snapshot.scaling),
    );
}

#[test]
fn no_lag_threshold_is_both_fresher_and_cheaper_than_the_desired_count() {
    let workloads = (1..=4).flat_map(generate_workloads);
    let results = Results(Vec::from_iter(workloads.flat_map(|workload| {
        Scaler::ALL.map(|scaler| (scaler, workload.shape, simulate_run(scaler, &workload)))
    })));
    let table = results.format_table();
    println!("{table}");
    let [kfresh, thresholds @ ..] =
        Scaler::ALL.map(|scaler| results.sum_scores(scaler, &Shape::ALL));
    for threshold in thresholds {
        if threshold.late_seconds <= kfresh.late_seconds {
            assert!(
                kfresh.replica_seconds < threshold.replica_seconds,
                "{table}"
            );
            assert!(kfresh.change_count < threshold.change_count, "{table}");
        }
    }
    let burst = results.sum_scores(Scaler::Kfresh, &[Shape::Burst]);
    for threshold in [300, 1000, 3000] {
        let other = results.sum_scores(Scaler::LagThreshold(threshold), &[Shape::Burst]);
        assert!(burst.late_seconds < other.late_seconds, "{table}");
    }
    let best = results.sum_scores(results.find_best_threshold(), &Shape::ALL);
    assert!(2 * kfresh.replica_seconds < best.replica_seconds, "{table}");
}
