//! The time since a topic's last append.

use crate::simulation::*;

fn build_simulation() -> Simulation {
    Simulation::new(1, "topics: {orders: {producer: {maxSilence: 10m}}}")
}

fn get_silence_seconds(simulation: &Simulation) -> Option<f64> {
    simulation.snapshot.topics[0].silence_seconds
}

fn append_entry(simulation: &mut Simulation, timestamp_age: i64, deliverable: bool) {
    let entry = Entry {
        arrival: simulation.now,
        timestamp: Some(simulation.now - timestamp_age),
        deliverable,
    };
    simulation.logs[0].entries.push(entry);
}

#[test]
fn mirror_with_old_timestamps_is_not_reported_silent() {
    let mut simulation = build_simulation();
    append_entry(&mut simulation, 3 * HOUR, true);
    simulation.simulate_duration(HOUR, |simulation, second| {
        if second % 240 == 0 {
            append_entry(simulation, 3 * HOUR, true);
        }
        assert!(
            second < 20 || get_silence_seconds(simulation).is_none_or(|seconds| seconds < 600.0)
        );
    });
    assert_eq!(get_silence_seconds(&simulation), Some(0.0));
}

#[test]
fn silence_before_startup_is_measured_from_last_data_record() {
    let mut simulation = build_simulation();
    append_entry(&mut simulation, 24 * HOUR, true);
    append_entry(&mut simulation, HOUR, true);
    (0..3).for_each(|_| append_entry(&mut simulation, 0, false));
    simulation.simulate_duration(6 * MINUTE, |_, _| ());
    assert_eq!(get_silence_seconds(&simulation), Some(3_960.0));
}

#[test]
fn new_partition_does_not_reset_silence() {
    let mut simulation = build_simulation();
    simulation.run_poll();
    append_entry(&mut simulation, 0, true);
    simulation.simulate_duration(20 * MINUTE, |_, _| ());
    simulation.logs.push(Log::default());
    simulation.simulate_duration(MINUTE, |_, _| ());
    assert_eq!(get_silence_seconds(&simulation), Some(1_245.0));
}
