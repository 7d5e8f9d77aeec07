//! Topics that Kafka Streams partitions by something other than the whole key.

use kfresh::model::keys::Partitioner::{Crc32, Murmur2};
use kfresh::model::keys::{PartitionHashes, SkewCause};
use kfresh::model::{Partition, Snapshot};

use crate::key_analysis::analyze_keys;
use crate::simulation::{KeyGenerator, POLLS_PER_WINDOW, Simulation};

fn format_timestamp(offset: usize) -> Vec<u8> {
    (1_800_000_000_000 + offset as u64 / 3 * 1000)
        .to_be_bytes()
        .into()
}

/// The suffixes of a time window, a window store and a session.
const SUFFIX_BUILDERS: [fn(usize) -> Vec<u8>; 3] = [
    format_timestamp,
    |offset| {
        [
            format_timestamp(offset),
            (offset as u32).to_be_bytes().into(),
        ]
        .concat()
    },
    |offset| [format_timestamp(offset), format_timestamp(offset / 2)].concat(),
];

#[test]
fn hot_base_key_is_the_cause_for_each_window_format() {
    let keys = KeyGenerator::with_hot_key(0.6, 1000);
    for build_key_suffix in SUFFIX_BUILDERS {
        for (partitions, partitioner) in [(3, Murmur2), (12, Murmur2), (12, Crc32)] {
            let mut simulation = Simulation::new(partitions, 1);
            simulation.build_key_suffix = build_key_suffix;
            let continuous = simulation.run_polls(POLLS_PER_WINDOW, |simulation| {
                simulation.send_records(500, partitioner, |random| keys.sample_key(random))
            });
            let one_shot = analyze_keys(&simulation).build_snapshot(&Snapshot::default());
            let hot = Partition(simulation.compute_partition(0, partitioner) as u32);
            for snapshot in [continuous, one_shot] {
                assert_eq!(snapshot.hot, [(hot, SkewCause::HotKey)]);
                assert_eq!(snapshot.hot_keys[0].hash, simulation.hash_key(0));
                let used =
                    Vec::from_iter(snapshot.partitioners.iter().map(|used| used.partitioner));
                assert_eq!((used, snapshot.split), (vec![partitioner], None));
            }
        }
    }
}

#[test]
fn timestamp_suffix_is_retained_if_the_whole_key_is_hashed() {
    let mut simulation = Simulation::new(6, 2);
    simulation.build_key_suffix = |_| format_timestamp(0);
    let snapshot = simulation.run_polls(8, |simulation| {
        for _ in 0..500 {
            let key = simulation.random.u32(..1000);
            let bytes = [&simulation.format_key(key)[..], &format_timestamp(0)].concat();
            let partition = PartitionHashes::from_key(&bytes).compute_partition(Murmur2, 6);
            simulation.log[partition.unwrap().as_index()].push(Some(key));
        }
    });
    let used = Vec::from_iter(snapshot.partitioners.iter().map(|used| used.partitioner));
    assert_eq!((used, snapshot.split), (vec![Murmur2], None));
}

#[test]
fn changelog_with_unhashed_keys_is_not_attributed_to_a_partitioner() {
    for (topic, expected) in [
        ("orders", SkewCause::Partitioner),
        ("app-store-changelog", SkewCause::Unknown),
    ] {
        let mut simulation = Simulation::new(6, 3);
        simulation.topic = topic;
        simulation.log[0].extend((0..4000).map(Some));
        let snapshot = analyze_keys(&simulation).build_snapshot(&Snapshot::default());
        assert_eq!(snapshot.hot, [(Partition(0), expected)]);
    }
}
