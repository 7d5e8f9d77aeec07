//! The timestamps of fetched records, stored as a piecewise linear function of the offset.

use std::ops::Range;
use std::time::Duration;

use super::{Offset, Timestamp};

/// The limit on the runs that one probe returns.
const MAX_RUNS: usize = 128;
/// The largest difference between adjacent timestamps in a run, as a multiple of the resolution. An
/// outlier timestamp therefore has a run of its own.
const MAX_STEP_FACTOR: i64 = 8;
const NO_TIMESTAMP: i64 = i64::MIN;

/// Deliverable records at consecutive offsets, with evenly spaced timestamps. Never empty.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RecordRun {
    pub first: Offset,
    length: u16,
    /// The largest difference between a record's timestamp and its estimate.
    pub max_error_ms: u16,
    /// The last record's timestamp minus the first's.
    span_ms: u32,
    first_timestamp: i64,
}

impl RecordRun {
    pub fn from_record(offset: Offset, timestamp: Option<Timestamp>) -> Self {
        Self {
            first: offset,
            length: 1,
            max_error_ms: 0,
            span_ms: 0,
            first_timestamp: timestamp.map_or(NO_TIMESTAMP, |timestamp| timestamp.0),
        }
    }

    /// Returns the run with `timestamp` for every record.
    pub fn with_timestamp(self, timestamp: Timestamp) -> Self {
        Self {
            span_ms: 0,
            first_timestamp: timestamp.0,
            ..self
        }
    }

    /// Returns the offset after the last record.
    pub fn get_end(&self) -> Offset {
        self.first + self.length.into()
    }

    /// `offset` must be in the run.
    pub fn estimate_timestamp(&self, offset: Offset) -> Option<Timestamp> {
        let step_count = i64::from(self.length - 1).max(1);
        let elapsed_ms = i64::from(self.span_ms) * (offset - self.first) / step_count;
        (self.first_timestamp != NO_TIMESTAMP)
            .then(|| Timestamp(self.first_timestamp.saturating_add(elapsed_ms)))
    }

    pub fn get_first_timestamp(&self) -> Option<Timestamp> {
        self.estimate_timestamp(self.first)
    }

    pub fn get_last_timestamp(&self) -> Option<Timestamp> {
        self.estimate_timestamp(self.get_end() + -1)
    }

    pub fn iter_timestamps(&self) -> impl Iterator<Item = Option<Timestamp>> {
        (0..self.length).map(|index| self.estimate_timestamp(self.first + index.into()))
    }

    /// Iterates over the first and the last record, whose timestamps are not interpolated.
    pub fn iter_endpoints(&self) -> impl Iterator<Item = (Offset, Option<Timestamp>)> + Clone {
        let endpoints = [self.first, self.get_end() + -1].into_iter();
        (endpoints.take(self.length as usize))
            .map(|offset| (offset, self.estimate_timestamp(offset)))
    }

    /// Returns the part of the run that is in `offsets`, if there is one.
    pub fn slice_offsets(&self, offsets: Range<Offset>) -> Option<Self> {
        let (first, end) = (
            offsets.start.max(self.first),
            offsets.end.min(self.get_end()),
        );
        (first < end).then(|| {
            let timestamps = [first, end + -1].map(|offset| self.estimate_timestamp(offset));
            let span = timestamps[1].zip(timestamps[0]);
            Self {
                length: (end - first) as u16,
                max_error_ms: self.max_error_ms,
                span_ms: span.map_or(0, |(last, first)| (last.0 - first.0) as u32),
                ..Self::from_record(first, timestamps[0])
            }
        })
    }

    /// Returns the run in up to two parts, with every timestamp below `floor` raised to it.
    pub fn raise_timestamps(&self, floor: Timestamp) -> impl Iterator<Item = Self> + use<> {
        let lower_count = (self.iter_timestamps())
            .take_while(|&timestamp| timestamp < Some(floor))
            .count();
        let boundary = self.first + lower_count as i64;
        let raised = self.slice_offsets(self.first..boundary);
        (raised.map(|run| run.with_timestamp(floor)).into_iter())
            .chain(self.slice_offsets(boundary..self.get_end()))
    }
}

/// Merges records into runs in one pass.
#[derive(Clone)]
pub struct RunBuilder {
    runs: Vec<RecordRun>,
    resolution_ms: i64,
    /// The milliseconds per offset with which the last run is within the resolution of its records.
    slopes: (f64, f64),
    /// True once a record did not fit in `MAX_RUNS`. Later records are ignored.
    is_full: bool,
}

impl RunBuilder {
    /// `resolution` is the largest error of an interpolated timestamp, under a minute. With zero, a run has only
    /// equal timestamps.
    pub fn new(resolution: Duration) -> Self {
        Self {
            runs: Vec::new(),
            resolution_ms: resolution.as_millis() as i64,
            slopes: (0.0, f64::INFINITY),
            is_full: false,
        }
    }

    /// `offset` must be above that of the previous call.
    pub fn add_record(&mut self, offset: Offset, timestamp: Option<Timestamp>) {
        if self.is_full || self.extend_last_run(offset, timestamp).is_some() {
            return;
        }
        self.is_full = self.runs.len() == MAX_RUNS;
        if !self.is_full {
            self.runs.push(RecordRun::from_record(offset, timestamp));
            self.slopes = (0.0, f64::INFINITY);
        }
    }

    /// Returns `None` if the record needs a new run.
    fn extend_last_run(&mut self, offset: Offset, timestamp: Option<Timestamp>) -> Option<()> {
        let run = self.runs.last_mut().filter(|run| run.get_end() == offset)?;
        let timestamp = timestamp.map_or(NO_TIMESTAMP, |timestamp| timestamp.0);
        let elapsed_ms = timestamp.checked_sub(run.first_timestamp)?;
        let step_ms = elapsed_ms.checked_sub(run.span_ms.into())?;
        if !(-self.resolution_ms..=MAX_STEP_FACTOR * self.resolution_ms).contains(&step_ms) {
            return None;
        }
        let span_ms = run.span_ms.max(u32::try_from(elapsed_ms.max(0)).ok()?);
        let compute_slope = |elapsed_ms: i64| elapsed_ms as f64 / f64::from(run.length);
        if !(self.slopes.0..=self.slopes.1).contains(&compute_slope(span_ms.into())) {
            return None;
        }
        self.slopes = (
            compute_slope(elapsed_ms - self.resolution_ms).max(self.slopes.0),
            compute_slope(elapsed_ms + self.resolution_ms).min(self.slopes.1),
        );
        (run.length, run.span_ms) = (run.length.checked_add(1)?, span_ms);
        if elapsed_ms != 0 {
            run.max_error_ms = self.resolution_ms as u16;
        }
        Some(())
    }

    pub fn take_runs(&mut self) -> Vec<RecordRun> {
        std::mem::take(&mut self.runs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESOLUTION_MS: i64 = 1_000;

    fn build_runs(timestamps: &[Option<i64>], resolution_ms: i64) -> Vec<RecordRun> {
        let mut builder = RunBuilder::new(Duration::from_millis(resolution_ms as u64));
        for (offset, timestamp) in (0..).zip(timestamps) {
            builder.add_record(Offset(offset), timestamp.map(Timestamp));
        }
        builder.take_runs()
    }

    #[test]
    fn interpolated_timestamps_are_within_resolution() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let resolution_ms = random.choice([0, 30, RESOLUTION_MS]).unwrap();
            let (max_step, mut time) = (random.choice([2, 200, 20_000]).unwrap(), 1 << 40);
            let timestamps = Vec::from_iter((0..1000).map(|_| {
                time += random.i64(-max_step / 4..max_step);
                let outliers = [None, Some(0), Some(i64::MAX)];
                *outliers.get(random.usize(..500)).unwrap_or(&Some(time))
            }));
            let runs = build_runs(&timestamps, resolution_ms);
            let estimates = Vec::from_iter(runs.iter().flat_map(RecordRun::iter_timestamps));
            assert!(estimates.len() >= MAX_RUNS, "seed {seed}");
            for (actual, expected) in estimates.into_iter().zip(timestamps) {
                assert_eq!(actual.is_some(), expected.is_some(), "seed {seed}");
                let error = actual.zip(expected).map_or(0, |(a, b)| (a.0 - b).abs());
                assert!(error <= resolution_ms, "seed {seed}: error={error}");
            }
        }
    }

    #[test]
    fn steady_traffic_is_one_run() {
        let timestamps = Vec::from_iter((0..4800).map(|index| Some(index * 25 / 2)));
        assert_eq!(build_runs(&timestamps, RESOLUTION_MS).len(), 1);
    }

    #[test]
    fn raising_keeps_timestamps_above_floor() {
        let runs = build_runs(&[0, 100, 200, 300].map(Some), RESOLUTION_MS);
        let parts = Vec::from_iter(runs[0].raise_timestamps(Timestamp(150)));
        assert_eq!(
            Vec::from_iter(parts.iter().flat_map(RecordRun::iter_timestamps)),
            [150, 150, 200, 300].map(|timestamp| Some(Timestamp(timestamp)))
        );
    }
}
