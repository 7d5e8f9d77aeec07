//! A time series of peak freshness and lag, whose resolution decreases with age.

use super::HISTORY_DURATION;
use crate::model::Time;

const MINUTE_MS: i64 = 60_000;
const HISTORY_MINUTES: i32 = (HISTORY_DURATION.as_secs() / 60) as i32;

/// Pairs of a minimum age and the bucket width from that age, in minutes. Each width divides the
/// previous one.
type Resolution = [(i32, i32); 2];
const FULL_RESOLUTION: Resolution = [(360, 15), (60, 5)];
/// For consecutive buckets without a backlog, which are all that most groups have.
const QUIET_RESOLUTION: Resolution = [(60, 120), (10, 10)];

fn to_minute(time: Time) -> i32 {
    time.0.div_euclid(MINUTE_MS) as i32
}

fn to_time(minute: i32) -> Time {
    Time(i64::from(minute) * MINUTE_MS)
}

/// Returns the exclusive end of the aligned interval that contains `minute`.
fn compute_interval_end(resolution: Resolution, minute: i32, now: i32) -> i32 {
    let mut tiers = resolution.into_iter();
    let tier = tiers.find(|&(min_age, _)| now - minute >= min_age);
    let width = tier.map_or(1, |(_, width)| width);
    (minute.div_euclid(width) + 1) * width
}

/// Divides the retained time from `start` to `now` into intervals at full resolution.
pub fn iter_intervals(start: Time, now: Time) -> impl Iterator<Item = (Time, Time)> {
    let now = to_minute(now);
    let mut next = to_minute(start).max(now - HISTORY_MINUTES);
    std::iter::from_fn(move || {
        let start = next;
        next = compute_interval_end(FULL_RESOLUTION, start, now);
        (start <= now).then(|| (to_time(start), to_time(next)))
    })
}

/// An age in seconds and a lag. NaN represents an unknown value, which halves the size.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    seconds: f32,
    lag: f32,
}

impl Sample {
    pub const UNKNOWN: Self = Self {
        seconds: f32::NAN,
        lag: f32::NAN,
    };

    pub fn new(seconds: Option<f64>, lag: Option<i64>) -> Self {
        Self {
            seconds: seconds.map_or(f32::NAN, |seconds| seconds as f32),
            lag: lag.map_or(f32::NAN, |lag| lag as f32),
        }
    }

    pub fn get_seconds(self) -> Option<f32> {
        Some(self.seconds).filter(|seconds| !seconds.is_nan())
    }

    pub fn get_lag(self) -> Option<i64> {
        (!self.lag.is_nan()).then_some(self.lag as i64)
    }

    /// Returns the peaks of two samples of one subscription.
    fn merge_peaks(self, other: Self) -> Self {
        Self {
            seconds: combine_values(self.seconds, other.seconds, f32::max),
            lag: combine_values(self.lag, other.lag, f32::max),
        }
    }

    /// Returns the maximum age and the total lag of two subscriptions.
    pub fn add_subscription(self, other: Self) -> Self {
        Self {
            seconds: combine_values(self.seconds, other.seconds, f32::max),
            lag: combine_values(self.lag, other.lag, |a, b| a + b),
        }
    }
}

/// If one value is unknown, the other is a lower bound, which is kept unless it is 0.
fn combine_values(a: f32, b: f32, combine: fn(f32, f32) -> f32) -> f32 {
    if a.is_nan() || b.is_nan() {
        // `f32::max` ignores a NaN operand.
        return Some(a.max(b))
            .filter(|known| *known > 0.0)
            .unwrap_or(f32::NAN);
    }
    combine(a, b)
}

/// The peaks from `start_minute` until the start of the next bucket.
#[derive(Debug, Clone, Copy)]
struct Bucket {
    start_minute: i32,
    peak: Sample,
}

#[derive(Debug, Default)]
pub struct Series {
    /// Oldest first.
    buckets: Vec<Bucket>,
}

impl Series {
    /// `at` must not decrease. Ages up to `quiet_seconds` are retained at `QUIET_RESOLUTION`.
    pub fn add_sample(&mut self, at: Time, sample: Sample, quiet_seconds: f32) {
        let minute = to_minute(at);
        match self.buckets.last_mut() {
            Some(last) if last.start_minute >= minute => last.peak = last.peak.merge_peaks(sample),
            _ => {
                self.downsample_buckets(minute, quiet_seconds);
                // Amortized growth would double the memory of every series.
                self.buckets.shrink_to(self.buckets.len() + 4);
                self.buckets.reserve_exact(1);
                self.buckets.push(Bucket {
                    start_minute: minute,
                    peak: sample,
                });
            }
        }
    }

    /// Merges buckets within one interval, and evicts those that ended before the retained time.
    fn downsample_buckets(&mut self, now: i32, quiet_seconds: f32) {
        let is_quiet = |sample: Sample| sample.seconds <= quiet_seconds;
        let is_unknown = |sample: Sample| sample.seconds.is_nan() && sample.lag.is_nan();
        let mut last_kept = 0;
        for index in 1..self.buckets.len() {
            let end = (self.buckets.get(index + 1)).map_or(now, |next| next.start_minute);
            let (previous, mut bucket) = (self.buckets[last_kept], self.buckets[index]);
            let peaks = [previous.peak, bucket.peak];
            let resolution =
                match peaks.into_iter().all(is_quiet) || peaks.into_iter().all(is_unknown) {
                    true => QUIET_RESOLUTION,
                    false => FULL_RESOLUTION,
                };
            let interval_end = compute_interval_end(resolution, bucket.start_minute, now);
            // The bucket's age selects the width, so `previous` is evaluated at the same age.
            let distance = bucket.start_minute - previous.start_minute;
            if compute_interval_end(resolution, previous.start_minute, now - distance)
                == interval_end
            {
                self.buckets[last_kept].peak = previous.peak.merge_peaks(bucket.peak);
                if end <= interval_end {
                    continue;
                }
                // The remainder keeps its own value, so that a peak does not spread.
                bucket.start_minute = interval_end;
            }
            last_kept += 1;
            self.buckets[last_kept] = bucket;
        }
        self.buckets.truncate(last_kept + 1);
        let expired_count = self.find_bucket_index(now - HISTORY_MINUTES);
        self.buckets.drain(..expired_count);
    }

    /// Returns the index of the bucket that contains `minute`, or 0 if `minute` precedes them all.
    fn find_bucket_index(&self, minute: i32) -> usize {
        (self
            .buckets
            .partition_point(|bucket| bucket.start_minute <= minute))
        .saturating_sub(1)
    }

    pub fn get_start_time(&self) -> Option<Time> {
        Some(to_time(self.buckets.first()?.start_minute))
    }

    /// Returns the start of the latest bucket.
    pub fn get_latest_time(&self) -> Option<Time> {
        Some(to_time(self.buckets.last()?.start_minute))
    }

    /// Returns the peaks within `start..end`, or `None` if the series starts after that.
    pub fn find_peak(&self, (start, end): (Time, Time)) -> Option<Sample> {
        self.buckets[self.find_bucket_index(to_minute(start))..]
            .iter()
            .take_while(|bucket| bucket.start_minute < to_minute(end))
            .map(|bucket| bucket.peak)
            .reduce(Sample::merge_peaks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START_MINUTE: i32 = 30_000_007;

    /// Adds one sample a minute for three days, and returns the largest allocation in bytes.
    fn fill_series(series: &mut Series, mut get_age: impl FnMut(i32) -> Option<f64>) -> usize {
        let sizes = (0..3 * HISTORY_MINUTES).map(|minute| {
            let age = get_age(minute);
            let sample = Sample::new(age, age.map(|age| age as i64));
            series.add_sample(to_time(START_MINUTE + minute), sample, 15.0);
            series.buckets.capacity() * size_of::<Bucket>()
        });
        sizes.max().unwrap()
    }

    #[test]
    fn memory_is_bounded_for_quiet_and_for_changing_values() {
        let mut random = fastrand::Rng::with_seed(1);
        let quiet_bytes = fill_series(&mut Series::default(), |_| Some(random.f64() * 15.0));
        assert!(quiet_bytes <= 400, "{quiet_bytes}");
        let unknown_bytes = fill_series(&mut Series::default(), |_| None);
        assert!(unknown_bytes <= 400, "{unknown_bytes}");
        let changing_bytes = fill_series(&mut Series::default(), |_| {
            [None, Some(0.0), Some(600.0)][random.usize(..3)]
        });
        assert!(changing_bytes <= 2500, "{changing_bytes}");
    }

    #[test]
    fn every_peak_survives_and_stays_near_its_time() {
        for seed in 0..10 {
            let mut random = fastrand::Rng::with_seed(seed);
            let ages = Vec::from_iter((0..3 * HISTORY_MINUTES).map(|_| match random.u8(..100) {
                0 => f64::from(random.u16(100..)),
                _ => f64::from(random.u8(..15)),
            }));
            let mut series = Series::default();
            fill_series(&mut series, |minute| Some(ages[minute as usize]));
            let now = series.get_latest_time().unwrap();
            let compute_true_peak = |(start, end): (Time, Time), margin: i32| {
                let first = (to_minute(start) - START_MINUTE - margin) as usize;
                let last = (to_minute(end) - START_MINUTE + margin) as usize;
                let values = ages[first..last.min(ages.len())].iter();
                values.copied().fold(0.0, f64::max) as f32
            };
            for interval in iter_intervals(Time(0), now) {
                let actual = series.find_peak(interval).unwrap().seconds;
                assert!(actual >= compute_true_peak(interval, 0), "seed {seed}");
                assert!(
                    actual <= compute_true_peak(interval, 15).max(15.0),
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn unknown_value_merged_with_zero_is_unknown() {
        let merge = |age| Sample::new(Some(age), Some(0)).merge_peaks(Sample::UNKNOWN);
        assert_eq!(
            (merge(0.0).get_seconds(), merge(0.0).get_lag()),
            (None, None)
        );
        assert_eq!(merge(90.0).get_seconds(), Some(90.0));
    }
}
