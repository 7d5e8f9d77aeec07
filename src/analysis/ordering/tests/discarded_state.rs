//! Compares each finding with a brute-force oracle across truncation, restart and eviction.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::oracle::{generate_faulty_stream, interleave_queues};
use super::*;
use crate::model::FindingKind::{self, Duplicate, GapClosed, OutOfOrder, SequenceGap};

const ENTITY_COUNT: usize = 60;

/// The entity, and its version or `None` for a tombstone.
type Write = (usize, Option<i64>);

struct Record {
    write: Write,
    offset: i64,
    /// Whether the auditor's state of the entity was discarded since its previous record.
    is_resumed: bool,
    reported: Vec<FindingKind>,
}

/// An auditor, and the records that remain in its log.
struct Audit {
    log: Log,
    records: Vec<Record>,
    discarded_entities: BTreeSet<usize>,
}

impl Audit {
    fn new() -> Self {
        Self {
            log: Log::new(),
            records: Vec::new(),
            discarded_entities: BTreeSet::new(),
        }
    }

    fn append_records(&mut self, writes: &[Write]) {
        for &write @ (entity, version) in writes {
            let offset = self.log.high_watermarks[entity % 4];
            let id = self
                .log
                .auditor
                .hash_entity_id(entity.to_string().as_bytes());
            let is_evicted = self.log.auditor.eviction.last_eviction_at.is_some()
                && self.log.auditor.table.find_index(id).is_none();
            let body = version.map_or(Body::Tombstone, Body::Version);
            (self.log).add_record(entity % 4, &entity.to_string(), "Updated", body);
            self.log.auditor.flush_deferred_findings();
            let kinds = self
                .log
                .auditor
                .take_findings()
                .into_iter()
                .map(|finding| finding.kind);
            self.records.push(Record {
                write,
                offset,
                is_resumed: self.discarded_entities.remove(&entity) || is_evicted,
                reported: kinds.filter(|&kind| kind != GapClosed).collect(),
            });
        }
    }

    /// Fails on a false finding, and on a missed one unless state was discarded. For each finding
    /// that the remaining state proves, returns whether it was reported.
    fn compare_with_oracle(&self, allows_replayed_steps: bool, seed: u64) -> Vec<bool> {
        let mut histories = BTreeMap::<usize, History>::new();
        let mut outcomes = Vec::new();
        for record in &self.records {
            let (entity, Some(version)) = record.write else {
                assert_eq!(record.reported, [], "seed {seed}");
                let history = histories.entry(record.write.0).or_default();
                *history = History {
                    deleted_highest: history
                        .deleted_highest
                        .max(history.versions.iter().max().copied()),
                    ..History::default()
                };
                continue;
            };
            let history = histories.entry(entity).or_default();
            if record.is_resumed {
                (history.resumed_at, history.is_verified) = (Some(history.versions.len()), false);
            }
            let (valid, required) = history.classify_version(version);
            let context = format!("seed {seed}: {version} after {history:?}");
            let is_valid = record.reported.iter().all(|kind| valid.contains(kind));
            let is_undecidable = allows_replayed_steps && history.has_replayed_step;
            assert!(
                is_valid || is_undecidable,
                "{:?} is false; {context}",
                record.reported
            );
            if let Some(kind) = required.filter(|_| !is_undecidable) {
                match history.resumed_at {
                    Some(_) => outcomes.push(record.reported == [kind]),
                    None => assert_eq!(record.reported, [kind], "{context}"),
                }
            }
            history.add_version(version);
        }
        outcomes
    }
}

/// An entity's versions since its last tombstone, in log order.
#[derive(Debug, Default)]
struct History {
    versions: Vec<i64>,
    /// The highest version before a tombstone, with which the entity may have been evicted.
    deleted_highest: Option<i64>,
    /// The index in `versions` from which the auditor has state, if not from the start.
    resumed_at: Option<usize>,
    /// Whether the retained versions have a step of one.
    is_verified: bool,
    /// Whether such a step was below the highest discarded version. A later jump is then
    /// indistinguishable from a gap.
    has_replayed_step: bool,
}

impl History {
    fn get_retained(&self) -> &[i64] {
        &self.versions[self.resumed_at.unwrap_or(0)..]
    }

    /// Returns the kinds that are true of `version`, and the one that the retained versions prove.
    fn classify_version(&self, version: i64) -> (Vec<FindingKind>, Option<FindingKind>) {
        let Some(&highest) = self.versions.iter().max() else {
            return (Vec::new(), None);
        };
        let (retained, is_complete) = (self.get_retained(), self.resumed_at.is_none());
        let is_repeated = self.versions.contains(&version);
        if version > highest + 1 {
            let is_proven = is_complete
                || (self.is_verified
                    && retained.contains(&highest)
                    && Some(highest) >= self.deleted_highest);
            (vec![SequenceGap], is_proven.then_some(SequenceGap))
        } else if is_repeated && version >= self.versions[0] {
            let is_proven = retained.contains(&version) && version >= retained[0];
            (vec![Duplicate], is_proven.then_some(Duplicate))
        } else if version < highest {
            let kinds = [OutOfOrder]
                .into_iter()
                .chain(is_repeated.then_some(Duplicate));
            (kinds.collect(), is_complete.then_some(OutOfOrder))
        } else {
            (Vec::new(), None)
        }
    }

    fn add_version(&mut self, version: i64) {
        if self.get_retained().iter().max() == Some(&(version - 1)) {
            self.is_verified = true;
            self.has_replayed_step |= self.versions.iter().max() > Some(&version);
        }
        self.versions.push(version);
    }
}

fn compute_missed_ratio(outcomes: &[bool]) -> f64 {
    assert!(outcomes.len() > 500);
    let missed_count = outcomes.iter().filter(|&&is_reported| !is_reported).count();
    missed_count as f64 / outcomes.len() as f64
}

fn generate_writes(random: &mut Rng) -> Vec<Write> {
    let streams = (0..ENTITY_COUNT).map(|_| generate_faulty_stream(random));
    interleave_queues(streams.collect(), random)
}

#[test]
fn truncation_causes_no_false_finding_and_retains_surviving_state() {
    let mut outcomes = Vec::new();
    for seed in 0..40 {
        let (mut random, mut audit) = (Rng::with_seed(seed), Audit::new());
        for writes in generate_writes(&mut random).chunks(300) {
            audit.append_records(writes);
            let partition = random.usize(..4);
            let offset = (audit.log.high_watermarks[partition] - random.i64(0..30)).max(0);
            let is_lost =
                |record: &mut Record| record.write.0 % 4 == partition && record.offset >= offset;
            let mut lost = Vec::new();
            for record in audit.records.extract_if(.., is_lost) {
                audit.discarded_entities.insert(record.write.0);
                lost.push(record.write);
            }
            (audit.log.auditor).truncate_partition(Partition(partition as u32), Offset(offset));
            audit.log.high_watermarks[partition] = offset;
            // Producers send the unacknowledged records again.
            audit.append_records(&lost[random.usize(..=lost.len())..]);
        }
        outcomes.extend(audit.compare_with_oracle(true, seed));
    }
    assert_eq!(compute_missed_ratio(&outcomes), 0.0);
}

#[test]
fn restart_causes_no_false_finding_and_finds_those_in_the_lookback() {
    let mut outcomes = Vec::new();
    for seed in 0..40 {
        let (mut random, mut audit) = (Rng::with_seed(seed), Audit::new());
        let writes = generate_writes(&mut random);
        let (unread, lookback) = writes.split_at(random.usize(..writes.len()));
        audit.append_records(unread);
        audit.log.auditor = Log::new().auditor;
        audit.log.advance_time(0);
        for partition in (0..4).map(Partition) {
            (audit.log.auditor).set_start_boundary(partition, StartBoundary::At(audit.log.now));
        }
        audit.discarded_entities.extend(0..ENTITY_COUNT);
        audit.append_records(lookback);
        outcomes.extend(audit.compare_with_oracle(true, seed));
    }
    assert_eq!(compute_missed_ratio(&outcomes), 0.0);
}

#[test]
fn eviction_causes_no_false_finding_and_retains_active_entities() {
    let mut outcomes = Vec::new();
    for seed in 0..40 {
        let (mut random, mut audit) = (Rng::with_seed(seed), Audit::new());
        audit.log.auditor.limit_memory(8 << 10);
        audit.log.auditor.max_gaps = usize::MAX;
        for (round, writes) in generate_writes(&mut random).chunks(200).enumerate() {
            audit.append_records(writes);
            for index in 0..random.usize(..400) {
                (audit.log).add_versions(index % 4, &format!("idle-{round}-{index}"), &[1]);
            }
        }
        outcomes.extend(audit.compare_with_oracle(false, seed));
    }
    // A false positive of the filter of evicted entities hides a gap.
    assert!(compute_missed_ratio(&outcomes) < 0.005);
}
