//! The record that a `key_split` finding names, in every order of reading the partitions.

use super::oracle::interleave_queues;
use super::*;
use crate::model::{Finding, FindingKind};

/// Reads two records with a valid key on partition 0 and two later ones with `key` on partition 1.
fn find_split(key: KeyState, build_body: fn(i64) -> Body, seed: u64) -> Finding {
    let mut log = Log::new();
    let mut random = fastrand::Rng::with_seed(seed);
    for (partition, version) in interleave_queues(vec![vec![1, 2], vec![3, 4]], &mut random) {
        log.now = Time(1000 * version);
        let event = Event {
            key: [KeyState::Valid, key][partition],
            entity: Some(b"a"),
            event_type: None,
            body: build_body(version),
            wide_position: None,
            change: Change::Update,
        };
        log.add_event(partition, event);
    }
    let mut findings = log.auditor.take_findings();
    findings.retain(|finding| finding.kind == FindingKind::KeySplit);
    assert_eq!(findings.len(), 1);
    findings.remove(0)
}

const BODIES: [fn(i64) -> Body; 3] = [
    Body::Version,
    |position| Body::Position(position, 0),
    |_| Body::Unversioned,
];

#[test]
fn split_names_the_first_record_with_an_invalid_key() {
    for key in [KeyState::Null, KeyState::Blank, KeyState::Mismatch] {
        for build_body in BODIES {
            let first = find_split(key, build_body, 0);
            assert_eq!(
                (first.partition, first.offset, first.at),
                (Some(Partition(1)), Some(Offset(0)), Time(3000))
            );
            (1..40).for_each(|seed| assert_eq!(find_split(key, build_body, seed), first));
        }
    }
}

#[test]
fn split_with_valid_keys_names_a_record_on_the_later_partition() {
    for build_body in BODIES {
        for seed in 0..40 {
            let split = find_split(KeyState::Valid, build_body, seed);
            assert_eq!(split.partition, Some(Partition(1)));
            assert_eq!(split.at, Time(3000 + 1000 * split.offset.unwrap().0));
        }
    }
}
