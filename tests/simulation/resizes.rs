//! The groups that a resize puts at risk.

use serde_json::{Value, json};

use crate::routes::{get_json, list_field};
use crate::simulation::*;

fn get_resize(simulation: &Simulation) -> Value {
    get_json(&simulation.snapshot, "topics/orders")["resize"].clone()
}

/// Grows the topic to `partition_count`, and simulates two windows.
fn resize_topic(simulation: &mut Simulation, partition_count: usize) {
    simulation.logs.resize_with(partition_count, Log::default);
    simulation.simulate_duration(10 * MINUTE, |_, _| {});
}

#[test]
fn resizes_count_from_the_first_that_puts_a_group_at_risk_and_expire_with_the_risk() {
    let mut simulation = Simulation::new(4, "");
    simulation.produce_records(30);
    simulation.run_poll();
    resize_topic(&mut simulation, 5);
    simulation.produce_records(12);
    resize_topic(&mut simulation, 10);
    let resize = get_resize(&simulation);
    assert_eq!(
        json!([
            resize["from"],
            resize["to"],
            resize["moved_share"],
            resize["unread"]
        ]),
        json!([4, 10, 0.8, [["billing", 42]]])
    );
    let problems = &get_json(&simulation.snapshot, "topics/orders")["problems"];
    assert_eq!(list_field(problems, "kind"), ["resize"]);
    assert_eq!(problems[0]["remedy"], resize["remedy"]);
    let risk = resize["risk"].as_str().unwrap();
    assert!(risk.contains("80%") && risk.contains("1 group"), "{risk}");

    simulation.logs[0].commit = Some(30);
    simulation.simulate_duration(INTERVAL, |_, _| {});
    let resize = get_resize(&simulation);
    assert_eq!(
        json!([resize["from"], resize["moved_share"], resize["unread"]]),
        json!([5, 0.5, [["billing", 12]]])
    );

    simulation.commit_end_offsets();
    simulation.simulate_duration(INTERVAL, |_, _| {});
    assert_eq!(get_resize(&simulation), Value::Null);
}

#[test]
fn original_count_is_retained_over_many_resizes() {
    let mut simulation = Simulation::new(2, "");
    simulation.produce_records(1);
    simulation.run_poll();
    (3..=12).for_each(|partition_count| resize_topic(&mut simulation, partition_count));
    let resize = get_resize(&simulation);
    assert_eq!(json!([resize["from"], resize["to"]]), json!([2, 12]));
}
