//! The search for the highest timestamp before a probed record.

use std::iter::once;
use std::time::Duration;

use super::rules::TimestampRules;
use crate::model::{LogPosition, Offset, Probe, ProbeOutcome, Reason, RecordRun, Timestamp};

/// A probe with the records that it returned.
pub struct Candidate {
    pub probe: Probe,
    pub runs: Vec<RecordRun>,
    /// The first record's timestamp, or its successor's if that is invalid or may be an outlier.
    pub base: Timestamp,
    /// The index of the probe in the caller's order.
    pub priority: usize,
}

impl Candidate {
    /// Raises the first record to at least `timestamp`. The records from the first one that is out
    /// of order are kept only with `keeps_unordered`, since each may need a search of its own.
    pub fn correct_runs(
        &self,
        rules: TimestampRules,
        timestamp: Timestamp,
        keeps_unordered: bool,
    ) -> Vec<RecordRun> {
        let run_count = match keeps_unordered && self.probe.read_ahead {
            true => self.runs.len(),
            false => rules.count_ordered_runs(&self.runs),
        };
        rules.raise_runs(&self.runs, run_count, timestamp.max(self.base))
    }
}

pub struct Search {
    first: Candidate,
    /// The probes whose records follow those of `first` in order, and so share its result.
    followers: Vec<Candidate>,
    /// The end of the records of `first` that are in order.
    ordered_end: Offset,
    /// An earlier record has a timestamp at or after this one.
    pub lower_bound: Timestamp,
    /// No earlier record has a timestamp at or after this one.
    pub upper_bound: Timestamp,
    /// False once a timestamp in the future has shown that a producer's clock is fast.
    pub trusts_log_order: bool,
}

impl Search {
    /// Returns the searches for `candidates`, in order of priority.
    pub fn plan_searches(mut candidates: Vec<Candidate>, rules: TimestampRules) -> Vec<Self> {
        fn get_sort_key(candidate: &Candidate) -> (&str, u32, Offset) {
            let from = &candidate.probe.from;
            (&from.topic, from.partition.0, from.offset)
        }
        candidates.sort_unstable_by(|a, b| get_sort_key(a).cmp(&get_sort_key(b)));
        let mut searches = Vec::<Self>::new();
        for candidate in candidates {
            match searches.last_mut() {
                Some(search) if search.covers_candidate(&candidate) => {
                    search.followers.push(candidate)
                }
                _ => searches.push(Self {
                    ordered_end: candidate.runs[rules.count_ordered_runs(&candidate.runs) - 1]
                        .get_end(),
                    lower_bound: candidate.base + rules.get_tolerance(candidate.base),
                    upper_bound: rules.now + rules.poll_interval,
                    trusts_log_order: true,
                    first: candidate,
                    followers: Vec::new(),
                }),
            }
        }
        searches.sort_by_cached_key(|search| {
            let candidates = once(&search.first).chain(&search.followers);
            candidates.map(|candidate| candidate.priority).min()
        });
        searches
    }

    fn covers_candidate(&self, candidate: &Candidate) -> bool {
        let (own, other) = (self.get_position(), &candidate.probe.from);
        (&own.topic, own.partition) == (&other.topic, other.partition)
            && candidate.runs[0].first < self.ordered_end
    }

    pub fn get_probe(&self) -> &Probe {
        &self.first.probe
    }

    pub fn get_position(&self) -> &LogPosition {
        &self.first.probe.from
    }

    /// True if a lookup's result is a record before the probed one.
    pub fn is_preceded_by(&self, offset: Offset) -> bool {
        offset < self.first.runs[0].first
    }

    /// Returns the timestamp whose age is the geometric mean of the bounds' ages, unless the bounds
    /// are within the tolerance.
    pub fn find_midpoint(&self, rules: TimestampRules) -> Option<Timestamp> {
        let origin = rules.now + 2 * rules.poll_interval;
        let [oldest, newest] =
            [self.lower_bound, self.upper_bound].map(|bound| (origin - bound).as_secs_f64());
        (self.upper_bound - self.lower_bound > rules.get_tolerance(self.upper_bound))
            .then(|| origin - Duration::from_secs_f64((oldest * newest).sqrt()))
            .filter(|midpoint| self.lower_bound < *midpoint && *midpoint < self.upper_bound)
    }

    /// Returns the probes' results. `highest` is the highest earlier timestamp, if that is newer.
    pub fn into_results(
        self,
        rules: TimestampRules,
        highest: Option<Timestamp>,
    ) -> impl Iterator<Item = (Probe, ProbeOutcome)> {
        let mut floor = highest.unwrap_or(self.first.base);
        let candidates = once(self.first).chain(self.followers);
        candidates.map(move |candidate| {
            floor = floor.max(candidate.base);
            let runs = candidate.correct_runs(rules, floor, self.trusts_log_order);
            (candidate.probe, ProbeOutcome::Records(runs))
        })
    }

    pub fn into_failures(self, reason: Reason) -> impl Iterator<Item = (Probe, ProbeOutcome)> {
        let candidates = once(self.first).chain(self.followers);
        candidates.map(move |candidate| (candidate.probe, ProbeOutcome::Failed(reason)))
    }
}
