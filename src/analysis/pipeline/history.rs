//! Records and looks up the age that a topic's data had when it was written.

use std::time::Duration;

use crate::model::Time;
use crate::model::pipeline::{AgeHistory, DataAge, PipelineSet, StageSnapshot};

/// Above this count the oldest points are evicted, and a lookup before them gives a lower bound.
const MAX_POINTS: usize = 2048;
/// Points are merged up to this ratio of their age, as in the history of high watermarks.
const MERGE_RATIO: f64 = 0.01;

impl AgeHistory {
    /// Appends `age`, or replaces a point of the same time. The time since the previous point counts
    /// as unobserved if it exceeds `max_gap`.
    pub(super) fn record_age(&mut self, age: DataAge, max_gap: Duration) {
        self.points.pop_if(|last| last.at >= age.at);
        if let Some(last) = (self.points.last()).filter(|last| age.at - last.at > max_gap) {
            self.points.push(DataAge {
                at: last.at + Duration::from_millis(1),
                is_measured: false,
                ..last.clone()
            });
        }
        self.points.push(age);
    }

    /// Returns the age of the data that was written at time `at`. `points` must not be empty.
    pub(super) fn find_age(&self, at: Time) -> DataAge {
        let index = (self.points.partition_point(|point| point.at < at)).min(self.points.len() - 1);
        let next = &self.points[index];
        if next.at <= at {
            return next.clone();
        }
        let previous = (self.points[..index].last())
            .filter(|previous| previous.is_measured && next.is_measured);
        let (source, seconds) = match previous {
            // A writer may emit its whole backlog at any moment between two polls, so interpolating
            // a decrease would understate the age of the backlog's first record.
            Some(previous) if previous.seconds >= next.seconds => (previous, previous.seconds),
            Some(previous) => {
                let ratio = at.seconds_since(previous.at) / next.at.seconds_since(previous.at);
                let growth = next.seconds - previous.seconds;
                (next, previous.seconds + ratio * growth)
            }
            // A source record that was still pending at `next.at` was also pending at `at`.
            None => (next, (next.seconds - next.at.seconds_since(at)).max(0.0)),
        };
        DataAge {
            at,
            seconds,
            is_measured: previous.is_some(),
            stage_seconds: source.stage_seconds.min(seconds),
            bottleneck_seconds: source.bottleneck_seconds.min(seconds),
            ..source.clone()
        }
    }

    /// Evicts the points that no lookup from `retain_from` on needs, and merges similar old points.
    pub(super) fn compact_points(&mut self, retain_from: Time, now: Time) {
        let expired_count = self.points.partition_point(|point| point.at <= retain_from);
        let excess_count = self.points.len().saturating_sub(MAX_POINTS);
        self.points
            .drain(..expired_count.saturating_sub(1).max(excess_count));
        let mut retained_count = self.points.len().min(1);
        for index in 1..self.points.len() {
            let (previous, point) = (&self.points[retained_count - 1], &self.points[index]);
            let is_redundant = self.points.get(index + 1).is_some_and(|next| {
                let tolerance = MERGE_RATIO * now.seconds_since(next.at);
                let is_similar = |other: &DataAge| {
                    other.is_measured == point.is_measured
                        && (other.seconds - point.seconds).abs() <= tolerance
                };
                next.at.seconds_since(previous.at) <= tolerance
                    && is_similar(previous)
                    && is_similar(next)
            });
            if !is_redundant {
                self.points.swap(retained_count, index);
                retained_count += 1;
            }
        }
        self.points.truncate(retained_count);
    }
}

/// Returns the time at which a record arrived that has waited `seconds` at time `at`.
pub(super) fn compute_arrival(at: Time, seconds: f64) -> Time {
    Time(at.0.saturating_sub((seconds * 1000.0).round() as i64))
}

/// Returns the stages of the worst path to `stage`, from the source on, each with its part of the
/// age. The parts add up to the age.
pub fn trace_path<'a>(
    pipelines: &'a PipelineSet,
    stage: &StageSnapshot,
) -> Vec<(&'a StageSnapshot, f64)> {
    let mut path = Vec::new();
    let mut next = Some(stage.age.clone());
    while let Some(age) = next {
        let history = (age.stage.topic.as_ref()).and_then(|topic| pipelines.histories.get(topic));
        next = history.map(|history| {
            let upstream = history.find_age(compute_arrival(age.at, age.stage_seconds));
            DataAge {
                seconds: upstream.seconds.min(age.seconds),
                ..upstream
            }
        });
        let seconds = age.seconds - next.as_ref().map_or(0.0, |upstream| upstream.seconds);
        path.extend(
            pipelines
                .get_stage(&age.stage)
                .map(|stage| (stage, seconds)),
        );
    }
    path.reverse();
    path
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::pipeline::StageId;

    const INTERVAL_SECONDS: i64 = 15;
    const WEEK_SECONDS: i64 = 7 * 86_400;

    fn record_seconds(history: &mut AgeHistory, at_seconds: i64, seconds: f64) {
        let stage = Arc::new(StageId {
            group: "writer".into(),
            topic: None,
        });
        let age = DataAge {
            at: Time(at_seconds * 1000),
            seconds,
            is_measured: true,
            stage: stage.clone(),
            stage_seconds: seconds,
            bottleneck: stage,
            bottleneck_seconds: seconds,
        };
        history.record_age(age, Duration::from_secs(45));
    }

    #[test]
    fn lookup_interpolates_increases_only_and_bounds_unobserved_times() {
        let mut history = AgeHistory::default();
        for (at, seconds) in [(100, 40.0), (110, 50.0), (120, 0.0), (300, 30.0)] {
            record_seconds(&mut history, at, seconds);
        }
        for (at, expected) in [
            (50, (0.0, false)),
            (90, (30.0, false)),
            (105, (45.0, true)),
            (119, (50.0, true)),
            (120, (0.0, true)),
            (290, (20.0, false)),
            (300, (30.0, true)),
        ] {
            let age = history.find_age(Time(at * 1000));
            assert_eq!((age.seconds, age.is_measured), expected, "at={at}");
        }
    }

    #[test]
    fn week_long_stall_retains_bounded_history_with_two_percent_error() {
        let compute_true_age = |at: i64| (at % 7200) as f64;
        let mut history = AgeHistory::default();
        for at in (0..=WEEK_SECONDS).step_by(INTERVAL_SECONDS as usize) {
            record_seconds(&mut history, at, compute_true_age(at));
            if at % 600 == 0 {
                history.compact_points(Time(0), Time(at * 1000));
                assert!(history.points.len() < MAX_POINTS);
            }
        }
        for at in (0..WEEK_SECONDS).step_by(67 * INTERVAL_SECONDS as usize) {
            let age = history.find_age(Time(at * 1000));
            let error = (age.seconds - compute_true_age(at)).abs();
            assert!(age.is_measured, "at={at}");
            assert!(
                error <= 0.02 * (WEEK_SECONDS - at) as f64,
                "at={at} error={error}"
            );
        }
        let now = Time(WEEK_SECONDS * 1000);
        history.compact_points(now - Duration::from_secs(300), now);
        assert_eq!(history.points.len(), 21);
    }
}
