//! Detects invalid and outlier timestamps among the records of one probe.

use std::time::Duration;

use crate::analysis::log::MIN_VALID_TIMESTAMP;
use crate::model::{RecordRun, Timestamp};

#[derive(Clone, Copy)]
pub struct TimestampRules {
    pub now: Timestamp,
    pub poll_interval: Duration,
}

impl TimestampRules {
    /// Returns the difference from `timestamp` that is too small to affect an age: half of the
    /// accuracy target of one poll interval or 1%.
    pub fn get_tolerance(self, timestamp: Timestamp) -> Duration {
        self.poll_interval.max((self.now - timestamp) / 100) / 2
    }

    fn filter_valid(self, timestamp: Option<Timestamp>) -> Option<Timestamp> {
        timestamp.filter(|it| (MIN_VALID_TIMESTAMP..=self.now + self.poll_interval).contains(it))
    }

    fn is_in_order(self, timestamp: Timestamp, highest: Timestamp) -> bool {
        timestamp + self.get_tolerance(timestamp) >= highest
    }

    /// Returns the timestamp of the first record, or of the second if the first is invalid, or newer
    /// than both of its successors.
    pub fn select_timestamp(self, runs: &[RecordRun]) -> Option<Timestamp> {
        let mut timestamps = runs.iter().flat_map(RecordRun::iter_timestamps);
        match [(); 3].map(|()| self.filter_valid(timestamps.next().flatten())) {
            [Some(first), Some(second), Some(third)]
                if first > second.max(third) + self.get_tolerance(second) =>
            {
                Some(second)
            }
            [first, second, _] => first.or(second),
        }
    }

    /// Returns the number of leading `runs` that are valid and in order, at least 1. A single record
    /// at their end is excluded, since it may be an outlier.
    pub fn count_ordered_runs(self, runs: &[RecordRun]) -> usize {
        let mut highest = MIN_VALID_TIMESTAMP;
        let is_ordered = |run: &&RecordRun| {
            let first = self.filter_valid(run.get_first_timestamp());
            let is_ordered = first.is_some_and(|first| self.is_in_order(first, highest));
            highest = highest.max(run.get_last_timestamp().unwrap_or(highest));
            is_ordered
        };
        let ordered = &runs[..runs.iter().take_while(is_ordered).count()];
        let may_be_outlier = ordered
            .last()
            .is_some_and(|run| run.get_end() - run.first == 1);
        (ordered.len() - usize::from(may_be_outlier)).max(1)
    }

    /// Raises the first record to `timestamp`, and each later record to the one before it. Returns
    /// the result for the first `run_count` of `runs`.
    pub fn raise_runs(
        self,
        runs: &[RecordRun],
        run_count: usize,
        timestamp: Timestamp,
    ) -> Vec<RecordRun> {
        let (mut raised, mut highest) = (Vec::with_capacity(run_count), timestamp);
        for (index, &run) in runs[..run_count].iter().enumerate() {
            let own = self.filter_valid(run.get_first_timestamp());
            // A successor that is itself out of order does not make a record an outlier.
            let selected = (self.select_timestamp(&runs[index..]))
                .filter(|&selected| self.is_in_order(selected, highest));
            let run = match selected.or(own).or((index == 0).then_some(timestamp)) {
                None => {
                    raised.push(run);
                    continue;
                }
                valid if valid == own => run,
                Some(replacement) => run.with_timestamp(replacement),
            };
            raised.extend(run.raise_timestamps(highest));
            highest = highest.max(run.get_last_timestamp().unwrap_or(highest));
        }
        raised
    }
}
