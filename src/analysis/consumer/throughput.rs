//! Estimates a member's consume rate over whole commit cycles, and the produce rate of its
//! partitions.

use crate::model::diagnosis::{LagTrend, Throughput};
use crate::model::{GroupType, Time};

/// The number of commits retained.
const MAX_COMMITS: usize = 20;
/// The minimum number of commit cycles in a consume rate estimate, if that many are available.
const MIN_CYCLES: usize = 3;
/// The number of polls whose arrivals are retained.
const MAX_ARRIVALS: usize = 40;
/// The standard deviations by which recent arrivals must differ from the mean to replace it.
const MIN_DEVIATIONS: f64 = 4.0;
/// The largest relative difference between two rates that still counts as noise.
const MAX_NOISE_RATIO: f64 = 0.15;
/// The default `max.poll.records` of Kafka's Java consumer, which commits only between batches.
pub const DEFAULT_BATCH_RECORDS: f64 = 500.0;

/// A member's measured performance while it has a backlog. Rates are in offsets per second.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub rate: f64,
    /// The range of consume rates that is consistent with the member's commits.
    pub min_rate: f64,
    pub max_rate: f64,
    /// The duration of the measurement.
    pub span_seconds: f64,
    /// The longest recent time between commits.
    pub cycle_seconds: f64,
    /// The estimated offsets that the latest commit includes, and that were not processed yet.
    pub commit_lead: f64,
}

impl Capacity {
    pub fn scale_rate(self, factor: f64) -> Self {
        Self {
            rate: self.rate * factor,
            min_rate: self.min_rate * factor,
            max_rate: self.max_rate * factor,
            ..self
        }
    }

    /// Returns the mean of two measurements, weighted by their durations.
    pub fn merge(self, other: Self) -> Self {
        let span_seconds = self.span_seconds + other.span_seconds;
        Self {
            rate: (self.rate * self.span_seconds + other.rate * other.span_seconds) / span_seconds,
            min_rate: self.min_rate.min(other.min_rate),
            max_rate: self.max_rate.max(other.max_rate),
            span_seconds,
            cycle_seconds: self.cycle_seconds.max(other.cycle_seconds),
            commit_lead: self.commit_lead.max(other.commit_lead),
        }
    }

    /// A batch contains the records that arrived during the previous batch, so the cycle grows
    /// until batches are full.
    pub fn predict_cycle_seconds(self, produce_rate: f64) -> f64 {
        let grown_seconds = self.cycle_seconds * produce_rate / self.rate;
        (self.cycle_seconds).max(grown_seconds.min(DEFAULT_BATCH_RECORDS / self.min_rate))
    }
}

/// The cumulative offsets consumed at the poll that first observed a commit.
#[derive(Debug, Clone, Copy)]
struct CommitPoint {
    at: Time,
    consumed: f64,
    /// The part of `consumed` that is new since the previous point.
    advance: f64,
}

impl CommitPoint {
    /// With the consumer protocol, Java commits in the background, either before or after it returns
    /// the next batch. A commit that advances by two batches therefore includes the current one.
    fn estimate_lead(&self, group_type: Option<GroupType>) -> f64 {
        match group_type {
            Some(GroupType::Consumer) if self.advance > DEFAULT_BATCH_RECORDS => {
                DEFAULT_BATCH_RECORDS
            }
            Some(GroupType::Consumer) => self.advance / 2.0,
            _ => 0.0,
        }
    }
}

/// The offsets appended between two polls.
#[derive(Debug, Clone, Copy, Default)]
struct Arrivals {
    count: f64,
    seconds: f64,
}

impl Arrivals {
    fn sum<'a>(polls: impl Iterator<Item = &'a Self>) -> Self {
        polls.fold(Self::default(), |sum, poll| Self {
            count: sum.count + poll.count,
            seconds: sum.seconds + poll.seconds,
        })
    }

    fn compute_rate(self) -> f64 {
        self.count / self.seconds
    }
}

#[derive(Debug, Default)]
pub struct ThroughputEstimator {
    consumed: f64,
    commits: Vec<CommitPoint>,
    arrivals: Vec<Arrivals>,
}

impl ThroughputEstimator {
    pub fn record_poll(&mut self, consumed: f64, produced: f64, seconds: f64) {
        self.consumed += consumed;
        if seconds > 0.0 {
            self.arrivals
                .drain(..self.arrivals.len().saturating_sub(MAX_ARRIVALS - 1));
            self.arrivals.push(Arrivals {
                count: produced,
                seconds,
            });
        }
    }

    /// Marks the end of one commit cycle, and the start of the next.
    pub fn record_commit(&mut self, at: Time) {
        if self.commits.last().is_none_or(|last| last.at < at) {
            self.commits
                .drain(..self.commits.len().saturating_sub(MAX_COMMITS - 1));
            let consumed = self.consumed;
            let advance = consumed - self.commits.last().map_or(0.0, |last| last.consumed);
            self.commits.push(CommitPoint {
                at,
                consumed,
                advance,
            });
        }
    }

    /// Returns `None` before the first poll.
    pub fn estimate_throughput(
        &self,
        capacity: Capacity,
        poll_interval: f64,
        previous_trend: Option<LagTrend>,
    ) -> Option<Throughput> {
        let consume_rate = capacity.rate;
        let produce_rate = self.estimate_produce_rate(consume_rate)?;
        // A commit is observed up to one poll after it is made.
        let noise = consume_rate.min(produce_rate)
            * (poll_interval / capacity.span_seconds).min(MAX_NOISE_RATIO);
        let lag_trend = match consume_rate - produce_rate {
            net_rate if net_rate > noise => LagTrend::Draining,
            net_rate if net_rate < -noise => LagTrend::Growing,
            // Within the noise, the trend changes only with the sign of the net rate.
            net_rate => match previous_trend {
                Some(LagTrend::Draining) if net_rate > 0.0 => LagTrend::Draining,
                Some(LagTrend::Growing) if net_rate < 0.0 => LagTrend::Growing,
                _ => LagTrend::Steady,
            },
        };
        Some(Throughput {
            consume_rate,
            produce_rate,
            lag_trend,
        })
    }

    /// Returns `None` until the commits span more than one poll.
    pub fn estimate_capacity(
        &self,
        poll_interval: f64,
        group_type: Option<GroupType>,
    ) -> Option<Capacity> {
        let last = self.commits.last()?;
        let cycles = || self.commits.windows(2).rev().take(2 * MIN_CYCLES);
        let max_advance = cycles().map(|cycle| cycle[1].advance).reduce(f64::max)?;
        // With these protocols, a commit may differ from the processed records by one batch.
        let jitter = if matches!(group_type, Some(GroupType::Consumer | GroupType::Share)) {
            max_advance.min(DEFAULT_BATCH_RECORDS)
        } else {
            0.0
        };
        // Extend the span to earlier commits while one constant rate fits every commit.
        let earlier = self.commits.iter().rev().skip(1);
        let bounds = earlier.scan((0.0_f64, f64::INFINITY), |(min_rate, max_rate), first| {
            let (consumed, seconds) = (
                last.consumed - first.consumed,
                last.at.seconds_since(first.at),
            );
            *min_rate = min_rate.max((consumed - jitter) / (seconds + poll_interval));
            *max_rate = max_rate.min((consumed + jitter) / (seconds - poll_interval).max(0.0));
            (min_rate <= max_rate).then_some((*min_rate, *max_rate))
        });
        let bounds = Vec::from_iter(bounds);
        // A rate change is detected several cycles late, so the oldest cycles of the span are
        // excluded.
        let cycle_count = match bounds.len() {
            count if count == self.commits.len() - 1 => count,
            count => (count / 2).max(MIN_CYCLES).min(count),
        };
        let points = &self.commits[self.commits.len() - 1 - cycle_count..];
        let (rate, span_seconds) = (
            fit_least_squares_rate(points, group_type),
            last.at.seconds_since(points[0].at),
        );
        let &(min_rate, max_rate) = bounds.get(cycle_count.checked_sub(1)?)?;
        let cycle_seconds = cycles()
            .map(|cycle| cycle[1].at.seconds_since(cycle[0].at))
            .fold(0.0, f64::max);
        (rate > 0.0 && span_seconds > 1.5 * poll_interval).then_some(Capacity {
            rate,
            min_rate,
            max_rate,
            span_seconds,
            cycle_seconds,
            commit_lead: last.estimate_lead(group_type),
        })
    }

    /// Returns the mean produce rate, unless the rate has crossed `consume_rate` for longer than in
    /// any earlier run: a finished surge does not predict the future rate, but periodic surges do.
    fn estimate_produce_rate(&self, consume_rate: f64) -> Option<f64> {
        let mean = Arrivals::sum(self.arrivals.iter()).compute_rate();
        let is_overload = |poll: &Arrivals| poll.compute_rate() > consume_rate;
        let runs = Vec::from_iter(
            self.arrivals
                .chunk_by(|a, b| is_overload(a) == is_overload(b)),
        );
        let current = runs.last()?;
        // The first run has no known start, so it does not show a period.
        let earlier = runs[1..].iter().rev().skip(2).step_by(2);
        let longest_earlier = earlier.map(|run| run.len()).max();
        let recent = Arrivals::sum(current.iter());
        let expected = mean * recent.seconds;
        let has_changed = current.len() >= 2 * longest_earlier.unwrap_or(0).max(1)
            && (recent.count - expected).abs() > MIN_DEVIATIONS * expected.sqrt();
        Some(if has_changed {
            recent.compute_rate()
        } else {
            mean
        })
    }
}

/// Returns the slope of the least-squares line through `points`.
fn fit_least_squares_rate(points: &[CommitPoint], group_type: Option<GroupType>) -> f64 {
    let get_processed = |point: &CommitPoint| point.consumed - point.estimate_lead(group_type);
    let get_seconds = |point: &CommitPoint| point.at.seconds_since(points[0].at);
    let mean_seconds = points.iter().map(get_seconds).sum::<f64>() / points.len() as f64;
    let (covariance, variance) = points
        .iter()
        .fold((0.0, 0.0), |(covariance, variance), point| {
            let deviation = get_seconds(point) - mean_seconds;
            (
                covariance + deviation * (get_processed(point) - get_processed(&points[0])),
                variance + deviation * deviation,
            )
        });
    covariance / variance
}
