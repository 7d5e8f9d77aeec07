//! Partitioners, split keys and resizes.

use kfresh::analysis::skew::KeyAccess;
use kfresh::model::keys::Partitioner::{
    self, Crc32, Fnv1a, Fnv1aReference, Fnv1aUnsigned, Murmur2,
};
use kfresh::model::keys::{SplitCause, TrafficSnapshot};
use kfresh::model::{FindingKind, Snapshot};

use crate::key_analysis::analyze_keys;
use crate::simulation::{KeyGenerator, POLLS_PER_WINDOW, Simulation};

fn sample_uniform_key(random: &mut fastrand::Rng) -> u32 {
    random.u32(..1000)
}

fn list_partitioners(snapshot: &TrafficSnapshot) -> Vec<Partitioner> {
    let mut used: Vec<_> = snapshot
        .partitioners
        .iter()
        .map(|used| used.partitioner)
        .collect();
    used.sort();
    used
}

#[test]
fn single_partitioner_is_identified_without_split_keys() {
    for partitioner in [Murmur2, Crc32, Fnv1a] {
        for partitions in [2, 7, 64] {
            let mut simulation = Simulation::new(partitions, 1);
            let snapshot = simulation.run_polls(8, |simulation| {
                simulation.send_records(500, partitioner, sample_uniform_key)
            });
            assert_eq!(list_partitioners(&snapshot), [partitioner]);
            assert_eq!(
                (snapshot.split, snapshot.resize, snapshot.split_keys),
                (None, None, Some(0))
            );
        }
    }
}

#[test]
fn fnv1a_variants_are_identified_as_one_partitioner() {
    // All variants are equivalent for 2 partitions, and the last two for any power of two.
    for (partitioner, partitions, expected) in [
        (Fnv1aReference, 7, Fnv1aReference),
        (Fnv1aReference, 12, Fnv1aReference),
        (Fnv1aReference, 2, Fnv1a),
        (Fnv1aUnsigned, 7, Fnv1aUnsigned),
        (Fnv1aUnsigned, 64, Fnv1aReference),
    ] {
        let snapshot = Simulation::new(partitions, 1).run_polls(8, |simulation| {
            simulation.send_records(500, partitioner, sample_uniform_key)
        });
        assert_eq!(list_partitioners(&snapshot), [expected], "{partitions}");
        assert_eq!((snapshot.split, snapshot.resize), (None, None));
    }
}

#[test]
fn single_partition_or_key_identifies_no_partitioner() {
    let one_partition = Simulation::new(1, 2).run_polls(8, |simulation| {
        simulation.send_records(500, Murmur2, sample_uniform_key)
    });
    let one_key = Simulation::new(10, 2)
        .run_polls(8, |simulation| simulation.send_records(500, Murmur2, |_| 1));
    assert_eq!(
        (one_partition.partitioners, one_key.partitioners),
        (vec![], vec![])
    );
}

#[test]
fn mixed_partitioners_are_reported_as_split_cause() {
    let mut simulation = Simulation::new(10, 3);
    simulation.access = KeyAccess::Declared(Some(true));
    let snapshot = simulation.run_polls(POLLS_PER_WINDOW, |simulation| {
        for _ in 0..350 {
            simulation.send_records(1, Murmur2, sample_uniform_key);
            simulation.send_records(1, Crc32, sample_uniform_key);
        }
    });
    assert_eq!(list_partitioners(&snapshot), [Murmur2, Crc32]);
    let split = snapshot.split.unwrap();
    assert!((split.share - 0.9).abs() < 0.04, "{split:?}");
    assert_eq!(split.cause, SplitCause::MixedPartitioners);
    assert!(
        snapshot.split_keys <= Some(1000) && snapshot.resize.is_none(),
        "{snapshot:?}"
    );
    let finding = &simulation.skew.take_findings()[0];
    let key =
        simulation.log[finding.partition.unwrap().as_index()][finding.offset.unwrap().0 as usize];
    assert_eq!(
        (finding.kind, finding.key_hash),
        (
            FindingKind::KeySplit,
            key.map(|key| simulation.hash_key(key))
        )
    );
}

#[test]
fn round_robin_matches_no_hash_partitioner() {
    for partitions in [2, 10] {
        let snapshot = Simulation::new(partitions, 4).run_polls(8, |simulation| {
            for record in 0..500 {
                simulation.log[record % partitions].push(Some(simulation.random.u32(..300)));
            }
        });
        assert_eq!(list_partitioners(&snapshot), [Partitioner::None]);
        assert_eq!(snapshot.split.unwrap().cause, SplitCause::KeyIgnored);
        assert_eq!(snapshot.resize, None);
    }
}

#[test]
fn resize_is_not_reported_as_mixed_partitioners() {
    for (from, to, moved) in [(3, 6, 0.5), (1, 4, 0.75), (10, 12, 5.0 / 6.0)] {
        let mut simulation = Simulation::new(from, 5);
        simulation.run_polls(8, |simulation| {
            simulation.send_records(1000, Murmur2, sample_uniform_key)
        });
        simulation.log.resize(to, Vec::new());
        let snapshot = simulation.run_polls(8, |simulation| {
            simulation.send_records(1000, Murmur2, sample_uniform_key)
        });
        assert_eq!(list_partitioners(&snapshot), [Murmur2]);
        assert_eq!(snapshot.split.unwrap().cause, SplitCause::Resize);
        let resize = snapshot.resize.unwrap();
        assert!(
            resize.at.is_some() && (resize.moved_share - moved).abs() < 0.05,
            "{resize:?}"
        );
        let findings = simulation.skew.take_findings();
        assert_eq!(
            findings
                .iter()
                .filter(|actual| actual.kind == FindingKind::Resize)
                .count(),
            1
        );
    }
}

#[test]
fn unobserved_resize_is_inferred_from_older_records() {
    for (from, to) in [(3, 6), (6, 24), (10, 12)] {
        let mut simulation = Simulation::new(from, 6);
        simulation.send_records(5000, Crc32, sample_uniform_key);
        simulation.log.resize(to, Vec::new());
        simulation.send_records(2000, Crc32, sample_uniform_key);
        let snapshot = analyze_keys(&simulation).build_snapshot(&Snapshot::default());
        assert_eq!(list_partitioners(&snapshot), [Crc32]);
        assert_eq!(snapshot.hot, []);
        let resize = snapshot.resize.unwrap();
        assert_eq!(
            (resize.from, resize.to, resize.at),
            (from as u32, to as u32, None)
        );
    }
}

#[test]
fn resize_prediction_matches_simulated_distribution() {
    for keys in [
        KeyGenerator::with_hot_key(0.6, 10_000),
        KeyGenerator::from_zipf_distribution(5000, 1.1),
        KeyGenerator::from_zipf_distribution(5, 0.0),
        KeyGenerator::from_zipf_distribution(50_000, 0.0),
    ] {
        let build_simulation = |partitions| {
            let mut simulation = Simulation::new(partitions, 7);
            simulation.send_records(30_000, Crc32, |random| keys.sample_key(random));
            simulation
        };
        let predicted = analyze_keys(&build_simulation(24))
            .predict_resize(40)
            .unwrap();
        let busiest =
            build_simulation(40).log.iter().map(Vec::len).max().unwrap() as f64 / 30_000.0;
        assert!(
            (predicted.busiest_share - busiest).abs() < 0.02,
            "{predicted:?} for {busiest}"
        );
    }
}

#[test]
fn resize_prediction_requires_hash_partitioner() {
    let mut simulation = Simulation::new(12, 8);
    simulation.log[0].extend((0..4000).map(|n| Some(n % 80)));
    assert_eq!(analyze_keys(&simulation).predict_resize(24), None);
}
