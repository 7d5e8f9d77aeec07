//! Hot partition detection and cause attribution.

use kfresh::analysis::skew::KeyAccess;
use kfresh::model::keys::Partitioner::Murmur2;
use kfresh::model::keys::{SkewCause, TrafficSnapshot};
use kfresh::model::{Partition, Reason, Snapshot};

use crate::simulation::{BATCH_RECORDS, KeyGenerator, POLLS_PER_WINDOW, Simulation};
use crate::trials::{self, UniformTraffic};

fn list_hot_partitions(snapshot: &TrafficSnapshot) -> Vec<(usize, SkewCause)> {
    snapshot
        .hot
        .iter()
        .map(|(partition, cause)| (partition.as_index(), *cause))
        .collect()
}

fn send_hot_key(simulation: &mut Simulation) {
    let key = |random: &mut fastrand::Rng| {
        if random.f64() < 0.6 {
            0
        } else {
            random.u32(1..=10_000)
        }
    };
    simulation.send_records(1500, Murmur2, key);
}

/// Appends `counts[i]` records with random keys to partition `i`.
fn produce_partition_records(counts: &[usize]) -> impl FnMut(&mut Simulation) {
    move |simulation| {
        for (log, count) in simulation.log.iter_mut().zip(counts) {
            log.extend((0..*count).map(|_| Some(simulation.random.u32(..))));
        }
    }
}

#[test]
fn hot_key_cause_is_reported_for_any_partition_count() {
    for partitions in [2, 12, 3000] {
        let mut simulation = Simulation::new(partitions, 1);
        let snapshot = simulation.run_polls(POLLS_PER_WINDOW, send_hot_key);
        assert_eq!(
            list_hot_partitions(&snapshot),
            [(simulation.compute_partition(0, Murmur2), SkewCause::HotKey)]
        );
        let [key] = &snapshot.hot_keys[..] else {
            panic!("{:?}", snapshot.hot_keys);
        };
        assert_eq!(key.hash, simulation.hash_key(0));
        assert!((key.share - 0.6).abs() < 0.02, "{key:?}");
        assert_eq!(
            simulation.log[key.partition.as_index()][key.offset.0 as usize],
            Some(0)
        );
    }
}

#[test]
fn one_percent_key_is_reported_if_it_dominates_its_partition() {
    let mut simulation = Simulation::new(1000, 2);
    let keys = KeyGenerator::with_hot_key(0.01, 100_000);
    let snapshot = simulation.run_polls(POLLS_PER_WINDOW, |simulation| {
        simulation.send_records(5000, Murmur2, |random| keys.sample_key(random))
    });
    assert_eq!(
        list_hot_partitions(&snapshot),
        [(simulation.compute_partition(0, Murmur2), SkewCause::HotKey)]
    );
    assert_eq!(snapshot.hot_keys[0].hash, simulation.hash_key(0));
}

#[test]
fn three_uniform_keys_report_few_keys_cause() {
    for seed in 0..10 {
        let mut simulation = Simulation::new(24, seed);
        let snapshot = simulation.run_polls(POLLS_PER_WINDOW, |simulation| {
            simulation.send_records(300, Murmur2, |random| random.u32(..3))
        });
        assert!(!snapshot.hot.is_empty());
        assert!(
            snapshot
                .hot
                .iter()
                .all(|(_, cause)| *cause == SkewCause::FewKeys),
            "{snapshot:?}"
        );
        assert_eq!(snapshot.distinct_keys, Some(3.0));
    }
}

#[test]
fn multiple_hot_partitions_with_uniform_keys_report_partitioner_cause() {
    let snapshot = Simulation::new(6, 3).run_polls(
        POLLS_PER_WINDOW,
        produce_partition_records(&[500, 50, 50, 500, 50, 50]),
    );
    assert_eq!(
        list_hot_partitions(&snapshot),
        [(0, SkewCause::Partitioner), (3, SkewCause::Partitioner)]
    );
    assert_eq!(snapshot.hot_keys, []);
}

#[test]
fn null_keys_on_one_partition_report_null_keys_cause() {
    let snapshot = Simulation::new(6, 4).run_polls(POLLS_PER_WINDOW, |simulation| {
        produce_partition_records(&[100; 6])(simulation);
        simulation.log[2].extend([None; 400]);
    });
    assert_eq!(list_hot_partitions(&snapshot), [(2, SkewCause::NullKeys)]);
    assert!(
        (snapshot.null_key_ratio.unwrap() - 0.4).abs() < 0.04,
        "{snapshot:?}"
    );
}

#[test]
fn sticky_producer_skipping_odd_partitions_reports_no_hot_key() {
    for partitions in [4, 12, 100] {
        let snapshot =
            Simulation::new(partitions, 5).run_polls(2 * POLLS_PER_WINDOW, |simulation| {
                for _ in 0..2 * partitions {
                    let even = simulation.random.usize(..partitions / 2) * 2;
                    simulation.log[even].extend([None; BATCH_RECORDS]);
                }
            });
        let even: Vec<_> = (0..partitions)
            .step_by(2)
            .map(|partition| (partition, SkewCause::NullKeys))
            .collect();
        assert_eq!(list_hot_partitions(&snapshot), even);
        assert_eq!(snapshot.hot_keys, []);
    }
}

#[test]
fn skew_without_read_acl_has_unknown_cause() {
    let mut simulation = Simulation::new(12, 6);
    simulation.access = KeyAccess::Restricted(Reason::Denied);
    let snapshot = simulation.run_polls(POLLS_PER_WINDOW, send_hot_key);
    assert_eq!(
        list_hot_partitions(&snapshot),
        [(simulation.compute_partition(0, Murmur2), SkewCause::Unknown)]
    );
    assert_eq!(snapshot.sample_problem, Some(Reason::Denied));
    assert_eq!(
        (
            snapshot.null_key_ratio,
            snapshot.distinct_keys,
            snapshot.null_keys
        ),
        (None, None, None)
    );
}

#[test]
fn ratio_oscillating_at_threshold_is_one_episode() {
    let mut simulation = Simulation::new(4, 7);
    simulation.run_polls(
        POLLS_PER_WINDOW,
        produce_partition_records(&[300, 100, 100, 100]),
    );
    for record_count in [170, 230, 170, 230] {
        let snapshot = simulation.run_polls(
            POLLS_PER_WINDOW,
            produce_partition_records(&[record_count, 100, 100, 100]),
        );
        assert_eq!(snapshot.hot.len(), 1);
    }
    let snapshot = simulation.run_polls(POLLS_PER_WINDOW, produce_partition_records(&[100; 4]));
    assert_eq!(
        (snapshot.hot, snapshot.episodes),
        (vec![], vec![(Partition(0), 1)])
    );
}

#[test]
fn single_burst_is_not_reported_hot() {
    let mut simulation = Simulation::new(4, 8);
    simulation.run_polls(POLLS_PER_WINDOW, produce_partition_records(&[100; 4]));
    simulation.run_polls(3, produce_partition_records(&[20_000, 100, 100, 100]));
    assert_eq!(
        simulation
            .run_polls(POLLS_PER_WINDOW, produce_partition_records(&[100; 4]))
            .episodes,
        []
    );
}

#[test]
fn unknown_high_watermark_has_no_rate_and_preserves_hot_state() {
    let mut simulation = Simulation::new(3, 9);
    simulation.run_polls(
        POLLS_PER_WINDOW,
        produce_partition_records(&[900, 100, 100]),
    );
    for _ in 0..2 * POLLS_PER_WINDOW {
        produce_partition_records(&[900, 100, 100])(&mut simulation);
        let mut metadata = simulation.build_metadata();
        metadata.partitions[0].high_watermark = Err(Reason::NoLeader);
        simulation.apply_poll(vec![metadata]);
    }
    let snapshot = simulation.build_snapshot();
    assert_eq!(
        (snapshot.rates[0], snapshot.episodes),
        (None, vec![(Partition(0), 1)])
    );
    assert_eq!(snapshot.hot.len(), 1);
}

#[test]
fn internal_topics_are_neither_evaluated_nor_sampled() {
    let mut simulation = Simulation::new(12, 10);
    for _ in 0..POLLS_PER_WINDOW {
        send_hot_key(&mut simulation);
        let mut metadata = simulation.build_metadata();
        metadata.name = "__consumer_offsets".into();
        assert!(simulation.apply_poll(vec![metadata]).is_empty());
    }
    let snapshot = simulation
        .skew
        .build_snapshot("__consumer_offsets", &Snapshot::default());
    assert_eq!((snapshot.rates.len(), snapshot.hot), (12, vec![]));
}

#[test]
fn recreated_topic_resets_state() {
    let mut simulation = Simulation::new(12, 11);
    assert!(
        !simulation
            .run_polls(POLLS_PER_WINDOW, send_hot_key)
            .hot_keys
            .is_empty()
    );
    simulation.id.0 += 1;
    simulation.log = vec![Vec::new(); 12];
    let snapshot = simulation.run_poll();
    assert_eq!(
        (snapshot.episodes, snapshot.hot_keys, snapshot.distinct_keys),
        (vec![], vec![], None)
    );
}

#[test]
fn uniform_traffic_is_not_reported_hot() {
    for kind in UniformTraffic::ALL {
        let alarms: Vec<_> = (0..25)
            .filter(|seed| kind.reports_hot_partition(*seed, 4))
            .collect();
        assert_eq!(alarms, [0; 0], "{kind:?}");
    }
}

#[test]
fn triple_rate_partition_is_detected_once_within_two_windows() {
    for seed in 0..10 {
        let (polls, episodes) = trials::measure_detection(seed);
        assert!(
            polls.is_some_and(|polls| polls <= 2 * POLLS_PER_WINDOW),
            "seed {seed}: {polls:?}"
        );
        assert_eq!(episodes, 1, "seed {seed}");
    }
}

#[test]
fn dominant_or_only_key_is_reported_hot() {
    for others in [0, 3] {
        let mut simulation = Simulation::new(12, 8);
        let snapshot = simulation.run_polls(POLLS_PER_WINDOW, |simulation| {
            simulation.send_records(1000, Murmur2, |random| {
                Some(random.u32(..10))
                    .filter(|key| *key <= others)
                    .unwrap_or(0)
            })
        });
        let expected = (simulation.compute_partition(0, Murmur2), SkewCause::HotKey);
        assert!(
            list_hot_partitions(&snapshot).contains(&expected),
            "{snapshot:?}"
        );
    }
}

#[test]
fn uniform_keys_on_one_partition_report_partitioner_cause() {
    for (pinned, hashed) in [(80, 0), (30, 60)] {
        let snapshot = Simulation::new(12, 9).run_polls(POLLS_PER_WINDOW, |simulation| {
            simulation.send_records(10 * hashed, Murmur2, |random| random.u32(100..160));
            for _ in 0..10 * pinned {
                simulation.log[0].push(Some(simulation.random.u32(..pinned)));
            }
        });
        assert!(
            list_hot_partitions(&snapshot).contains(&(0, SkewCause::Partitioner)),
            "{snapshot:?}"
        );
    }
}
