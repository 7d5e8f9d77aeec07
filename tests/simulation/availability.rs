//! The metrics of unavailable partitions and of other external causes.

use kfresh::model::Unavailability;
use kfresh::report::exposition::ExpositionOptions;

use crate::exposition::render_scrape;
use crate::simulation::*;

/// Returns the samples whose name contains `name`, without the `kafka_cluster` label.
fn list_samples(simulation: &Simulation, name: &str) -> Vec<String> {
    render_scrape(simulation, &ExpositionOptions::default())
        .lines()
        .filter(|line| !line.starts_with('#') && line.contains(name))
        .map(|line| {
            line.replace("kafka_cluster=\"default\"", "")
                .replace("{,", "{")
        })
        .collect()
}

#[test]
fn unavailable_partitions_are_counted_by_topic_and_reason() {
    let mut simulation = Simulation::new(4, "");
    simulation.logs[0].out_of_sync_replica_count = 1;
    simulation.simulate_duration(INTERVAL, |_, _| ());
    assert_eq!(
        list_samples(&simulation, "unavailable_partitions"),
        ["kfresh_unavailable_partitions{} 0"]
    );

    simulation.logs[1].out_of_sync_replica_count = 2;
    simulation.logs[2].out_of_sync_replica_count = 2;
    simulation.logs[3].leaderless = true;
    simulation.offsets_partition_outage = Some(Unavailability::NoLeader);
    simulation.simulate_duration(INTERVAL, |_, _| ());
    assert_eq!(
        list_samples(&simulation, "unavailable_partitions"),
        [
            r#"kfresh_topic_unavailable_partitions{topic="__consumer_offsets",reason="no_leader"} 1"#,
            r#"kfresh_topic_unavailable_partitions{topic="orders",reason="no_leader"} 1"#,
            r#"kfresh_topic_unavailable_partitions{topic="orders",reason="under_min_isr"} 2"#,
            "kfresh_unavailable_partitions{} 4",
        ]
    );
}

#[test]
fn unavailable_partition_count_expires_on_third_failed_poll() {
    let mut simulation = Simulation::new(1, "");
    simulation.logs[0].leaderless = true;
    simulation.run_poll();
    simulation.down = true;
    simulation.simulate_duration(2 * INTERVAL, |_, _| ());
    assert_eq!(list_samples(&simulation, "unavailable_partitions").len(), 2);
    simulation.simulate_duration(INTERVAL, |_, _| ());
    assert_eq!(list_samples(&simulation, "unavailable_partitions"), [""; 0]);
}

#[test]
fn external_cause_is_served_only_when_true() {
    let mut simulation = Simulation::new(1, "");
    simulation.run_poll();
    assert_eq!(list_samples(&simulation, "external_cause"), [""; 0]);
    simulation.snapshot.groups[0].subscriptions[0].has_external_cause = true;
    assert_eq!(
        list_samples(&simulation, "external_cause"),
        [r#"kfresh_consumer_external_cause{consumer_group="billing",topic="orders"} 1"#]
    );
}

#[test]
fn transaction_that_blocks_two_groups_is_one_series() {
    let mut simulation = Simulation::new(1, "");
    simulation.produce_records(5);
    simulation.logs[0].open_transaction_offset = Some(0);
    simulation.other_commits = vec![0];
    simulation.simulate_duration(12 * MINUTE, |_, _| ());
    let samples = list_samples(&simulation, "blocking_transaction_info");
    assert!(
        matches!(&samples[..], [only] if only.contains(r#"partition="0""#)),
        "{samples:?}"
    );
}
