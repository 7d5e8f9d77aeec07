//! Compares the auditor with a brute-force oracle on seeded loss, reordering and duplication.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

/// An entity's versions in log order; `None` is a tombstone.
type Stream = Vec<Option<i64>>;

pub fn generate_faulty_stream(random: &mut Rng) -> Stream {
    let mut stream = Stream::new();
    let mut version = random.i64(-3..50);
    for _ in 0..random.usize(1..40) {
        match random.u8(..40) {
            0..4 => version += random.i64(1..6),
            4..8 if !stream.is_empty() => stream.push(stream[random.usize(..stream.len())]),
            8 => {
                stream.push(None);
                version = random.i64(0..50);
            }
            9..15 => stream.insert(
                stream.len().saturating_sub(random.usize(..5)),
                Some(version),
            ),
            _ => stream.push(Some(version)),
        }
        version += 1;
    }
    stream
}

fn count_faults_by_brute_force(stream: &Stream) -> [u64; 4] {
    let [mut gaps, mut out_of_order, mut duplicates, mut open] = [0; 4];
    for versions in stream.split(Option::is_none) {
        let versions: Vec<i64> = versions.iter().flatten().copied().collect();
        open = 0;
        for (index, version) in versions.iter().enumerate().skip(1) {
            let highest = *versions[..index].iter().max().unwrap();
            if *version > highest + 1 {
                gaps += 1;
                open +=
                    u64::from((highest + 1..*version).any(|missing| !versions.contains(&missing)));
            } else if *version >= versions[0] && versions[..index].contains(version) {
                duplicates += 1;
            } else if *version < highest {
                out_of_order += 1;
            }
        }
    }
    [gaps, out_of_order, duplicates, open]
}

/// Merges queues at random, keeping the order within each.
pub fn interleave_queues<T>(queues: Vec<Vec<T>>, random: &mut Rng) -> Vec<(usize, T)> {
    let queue_indexes = queues
        .iter()
        .enumerate()
        .flat_map(|(index, queue)| vec![index; queue.len()]);
    let mut queue_indexes: Vec<_> = queue_indexes.collect();
    random.shuffle(&mut queue_indexes);
    let mut queues: Vec<_> = queues.into_iter().map(Vec::into_iter).collect();
    queue_indexes
        .into_iter()
        .map(|index| (index, queues[index].next().unwrap()))
        .collect()
}

#[test]
fn counts_match_brute_force_exactly() {
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let streams: Vec<_> = (0..random.usize(1..300))
            .map(|_| generate_faulty_stream(&mut random))
            .collect();
        let mut log = Log::new();
        for (entity, version) in interleave_queues(streams.clone(), &mut random) {
            let body = version.map_or(Body::Tombstone, Body::Version);
            log.add_record(entity % 4, &entity.to_string(), "Updated", body);
            // Simulate control records and polls.
            log.high_watermarks[entity % 4] += random.i64(0..2);
            if random.u8(..200) == 0 {
                log.advance_time(15);
            }
        }
        let expected: [u64; 4] = std::array::from_fn(|kind| {
            streams
                .iter()
                .map(|stream| count_faults_by_brute_force(stream)[kind])
                .sum()
        });
        assert_eq!(log.flush_and_count_faults(), expected, "seed {seed}");
    }
}

#[test]
fn split_entity_has_gap_only_if_version_is_missing() {
    for seed in 0..2000 {
        let mut random = Rng::with_seed(seed);
        let mut partitions = vec![vec![1], vec![2], Vec::new(), Vec::new()];
        for version in 3..random.i64(4..20) {
            if random.u8(..12) > 0 {
                partitions[random.usize(..4)].push(version);
            }
        }
        let present: BTreeSet<_> = partitions.concat().into_iter().collect();
        let missing = present.len() as i64 != *present.last().unwrap();
        let mut log = Log::new();
        for (partition, version) in interleave_queues(partitions, &mut random) {
            log.add_versions(partition, "a", &[version]);
        }
        let [gaps, out_of_order, duplicates, _] = log.flush_and_count_faults();
        assert_eq!(
            (gaps > 0, out_of_order, duplicates),
            (missing, 0, 0),
            "seed {seed}"
        );
    }
}

#[test]
fn unobserved_records_cause_no_false_gaps() {
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let [
            is_compacted,
            has_malformed,
            has_skips,
            has_splits,
            is_memory_limited,
        ] = [(); 5].map(|()| random.bool());
        let mut log = Log::new();
        log.auditor.set_compacted(is_compacted);
        if is_memory_limited {
            log.auditor.limit_memory(2000);
        }
        let mut versions = [0; 100];
        let mut partitions = vec![Vec::new(); 4];
        for step in 0..1500 {
            let entity = random.usize(..versions.len());
            versions[entity] += 1;
            let partition = if has_splits && random.u8(..20) == 0 {
                random.usize(..4)
            } else {
                entity % 4
            };
            partitions[partition].push((entity, versions[entity], Time(step * 1000)));
        }
        // A split leaves no evidence if all of its records are unobserved, so one is observed.
        if has_splits && (is_compacted || has_skips || is_memory_limited) {
            log.now = Time(0);
            (0..4).for_each(|partition| log.add_versions(partition, "split", &[1]));
        }
        let mut remaining_skips = [0; 4];
        for (partition, (entity, version, at)) in interleave_queues(partitions, &mut random) {
            log.now = at;
            let entity = entity.to_string();
            match random.u8(..100) {
                _ if remaining_skips[partition] > 0 => {
                    remaining_skips[partition] -= 1;
                    log.auditor.skip_records(&[Partition(partition as u32)], 1);
                }
                0..10 if is_compacted => log.high_watermarks[partition] += 1,
                10..13 if has_malformed => {
                    log.add_record(partition, &entity, "Updated", MALFORMED_BODY)
                }
                13 if has_malformed => log.add_record(partition, "", "Updated", MALFORMED_BODY),
                outcome => {
                    log.add_versions(partition, &entity, &[version]);
                    remaining_skips[partition] = u8::from(has_skips && outcome == 14) * 3;
                }
            }
        }
        // Compaction retains the last record of a partition.
        log.now = Time(1_500_000);
        (0..4)
            .for_each(|partition| log.add_versions(partition, &format!("last-{partition}"), &[1]));
        assert_eq!(
            log.flush_and_count_faults(),
            [0; 4],
            "seed {seed}: {:?}",
            [
                is_compacted,
                has_malformed,
                has_skips,
                has_splits,
                is_memory_limited
            ]
        );
    }
}
