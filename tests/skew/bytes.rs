//! Skew in bytes.

use kfresh::analysis::skew::KeyAccess;
use kfresh::model::keys::SkewCause;
use kfresh::model::{Partition, Reason};

use crate::simulation::{POLLS_PER_WINDOW, Simulation};
use crate::trials::SizeDistribution;

const LARGE_RECORDS: [(Partition, SkewCause); 1] = [(Partition(2), SkewCause::LargeRecords)];

/// Appends `count` records with random keys to each partition.
fn produce_records(count: usize) -> impl FnMut(&mut Simulation) {
    move |simulation| {
        for log in &mut simulation.log {
            log.extend((0..count).map(|_| Some(simulation.random.u32(..))));
        }
    }
}

/// Partition 2 of 6 has 99% of the bytes.
fn create_skewed_simulation() -> Simulation {
    let mut simulation = Simulation::new(6, 1);
    simulation.get_payload_size = Box::new(|partition, _| if partition == 2 { 49_492 } else { 92 });
    simulation
}

#[test]
fn partition_with_most_bytes_and_a_sixth_of_the_records_is_hot_until_its_records_shrink() {
    for access in [KeyAccess::Undeclared, KeyAccess::Declared(None)] {
        let mut simulation = create_skewed_simulation();
        simulation.access = access;
        let snapshot = simulation.run_polls(POLLS_PER_WINDOW, produce_records(150));
        assert_eq!(snapshot.hot, LARGE_RECORDS);
        assert!(snapshot.is_skewed_in_bytes());
        assert!((snapshot.byte_shares[2].unwrap() - 0.99).abs() < 1e-3);

        simulation.get_payload_size = Box::new(|_, _| 92);
        let snapshot = simulation.run_polls(2 * POLLS_PER_WINDOW, produce_records(150));
        assert_eq!(snapshot.hot, []);
        assert!(!snapshot.is_skewed_in_bytes());
        assert_eq!(snapshot.episodes, [(Partition(2), 1)]);
    }
}

#[test]
fn minority_of_large_records_makes_its_partition_hot() {
    let mut simulation = Simulation::new(6, 1);
    simulation.get_payload_size = Box::new(|partition, offset| match (partition, offset % 20) {
        (2, 0) => 50_000,
        _ => 92,
    });
    let snapshot = simulation.run_polls(2 * POLLS_PER_WINDOW, produce_records(150));
    assert_eq!(snapshot.hot, LARGE_RECORDS);
}

#[test]
fn one_burst_of_large_records_is_not_hot() {
    let mut simulation = Simulation::new(6, 1);
    simulation.access = KeyAccess::Declared(None);
    simulation.get_payload_size = Box::new(|partition, offset| match (partition, offset) {
        (2, 1500..2100) => 5_000,
        _ => 92,
    });
    let snapshot = simulation.run_polls(2 * POLLS_PER_WINDOW, produce_records(150));
    assert_eq!(snapshot.episodes, []);
}

#[test]
fn idle_or_unreadable_topic_has_no_skew_in_bytes() {
    for (access, count) in [
        (KeyAccess::Undeclared, 0),
        (KeyAccess::Restricted(Reason::Denied), 150),
    ] {
        let mut simulation = create_skewed_simulation();
        let snapshot = simulation.run_polls(POLLS_PER_WINDOW, produce_records(150));
        assert_eq!(snapshot.hot, LARGE_RECORDS);
        simulation.access = access;
        let snapshot = simulation.run_polls(2 * POLLS_PER_WINDOW, produce_records(count));
        assert_eq!((snapshot.hot, snapshot.byte_shares), (vec![], vec![]));
    }
}

#[test]
fn heavy_tailed_sizes_are_hot_only_on_a_partition_whose_records_are_larger() {
    // At a low rate, one of `LargeRuns` lasts for over half a window, and is then hot by definition.
    for distribution in &SizeDistribution::ALL[..3] {
        for seed in 1..=2 {
            let hot = distribution.list_hot_partitions(seed, 1.0, 3);
            assert_eq!(hot, [], "{distribution:?}, seed {seed}");
        }
    }
    for seed in 1..=2 {
        let hot = SizeDistribution::LogNormal.list_hot_partitions(seed, 20.0, 3);
        assert_eq!(hot, [Partition(0)], "seed {seed}");
    }
}
