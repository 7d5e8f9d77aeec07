//! Caches a partition's probe results. It stores timestamps and offset ranges, not ages, so entries
//! do not expire.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use crate::model::{Offset, ProbeOutcome, RecordRun, Timestamp};

/// The first offset at or after a commit that is not known to be undeliverable.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NextRecord {
    pub offset: Offset,
    /// True if a record was fetched at `offset`.
    pub is_fetched: bool,
    pub timestamp: Option<Timestamp>,
    /// The largest error of an interpolated `timestamp`.
    pub max_error_ms: u16,
}

#[derive(Debug, Default)]
pub struct ProbeCache {
    /// Deliverable records, sorted and disjoint. An entry outlives compaction of its record, so that
    /// a stalled group's age does not decrease.
    runs: Vec<RecordRun>,
    /// Ranges of control records, aborted records and compacted offsets. Sorted and non-adjacent.
    holes: Vec<Range<Offset>>,
    /// Records at or above the last stable offset.
    pub uncommitted_records: BTreeMap<Offset, Option<Timestamp>>,
}

impl ProbeCache {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.holes.is_empty() && self.uncommitted_records.is_empty()
    }

    pub fn has_holes(&self) -> bool {
        !self.holes.is_empty()
    }

    pub fn apply_probe(&mut self, from: Offset, outcome: &ProbeOutcome) {
        match *outcome {
            ProbeOutcome::Records(ref runs) => {
                let mut next_offset = from;
                self.runs.reserve_exact(runs.len());
                for run in runs {
                    self.add_hole(next_offset..run.first);
                    self.add_run(run);
                    next_offset = run.get_end();
                }
            }
            ProbeOutcome::Drained(end) => self.add_hole(from..end),
            ProbeOutcome::Blocked(offset, timestamp) => {
                self.add_hole(from..offset);
                self.uncommitted_records.insert(offset, timestamp);
            }
            ProbeOutcome::Failed(_) => {}
        }
    }

    /// Inserts the parts of `run` that are not cached yet.
    fn add_run(&mut self, run: &RecordRun) {
        let mut index = (self.runs).partition_point(|cached| cached.get_end() <= run.first);
        let mut offset = run.first;
        while offset < run.get_end() {
            let gap_end = self
                .runs
                .get(index)
                .map_or(run.get_end(), |next| next.first);
            if let Some(part) = run.slice_offsets(offset..gap_end) {
                self.runs.insert(index, part);
            }
            offset = self.runs[index].get_end();
            index += 1;
        }
    }

    fn add_hole(&mut self, mut hole: Range<Offset>) {
        if hole.is_empty() {
            return;
        }
        let first = self.holes.partition_point(|other| other.end < hole.start);
        let last = self.holes.partition_point(|other| other.start <= hole.end);
        for other in self.holes.drain(first..last) {
            hole = hole.start.min(other.start)..hole.end.max(other.end);
        }
        self.holes.insert(first, hole);
    }

    pub fn find_next_record(&self, from: Offset) -> NextRecord {
        let hole = self
            .holes
            .get(self.holes.partition_point(|hole| hole.end <= from));
        let offset = hole
            .filter(|hole| hole.start <= from)
            .map_or(from, |hole| hole.end);
        let run = (self.runs).get(self.runs.partition_point(|run| run.get_end() <= from));
        let run = (run.copied().filter(|run| run.first <= offset)).or_else(|| {
            Some(RecordRun::from_record(
                offset,
                *self.uncommitted_records.get(&offset)?,
            ))
        });
        let offset = run.map_or(offset, |run| run.first.max(from));
        NextRecord {
            offset,
            is_fetched: run.is_some(),
            timestamp: run.and_then(|run| run.estimate_timestamp(offset)),
            max_error_ms: run.map_or(0, |run| run.max_error_ms),
        }
    }

    /// Returns the number of offsets in `range` that are not known to be undeliverable.
    pub fn count_outside_holes(&self, range: Range<Offset>) -> i64 {
        let overlap =
            |hole: &Range<Offset>| (hole.end.min(range.end) - hole.start.max(range.start)).max(0);
        (range.end - range.start).max(0) - self.holes.iter().map(overlap).sum::<i64>()
    }

    /// Evicts the entries outside `ranges`.
    pub fn retain_ranges(&mut self, mut ranges: Vec<RangeInclusive<Offset>>) {
        ranges.sort_unstable_by_key(|range| *range.start());
        ranges.dedup_by(|next, merged| {
            let overlaps = next.start() <= merged.end();
            if overlaps {
                *merged = *merged.start()..=*merged.end().max(next.end());
            }
            overlaps
        });
        let is_retained = |from: Offset, end: Offset| {
            ranges
                .get(ranges.partition_point(|range| *range.end() < from))
                .is_some_and(|range| *range.start() < end)
        };
        self.runs
            .retain(|run| is_retained(run.first, run.get_end()));
        self.uncommitted_records
            .retain(|&offset, _| is_retained(offset, offset + 1));
        self.holes.retain(|hole| is_retained(hole.start, hole.end));
        self.runs.shrink_to_fit();
        self.holes.shrink_to_fit();
    }
}
