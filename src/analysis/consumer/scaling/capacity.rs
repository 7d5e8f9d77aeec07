//! Retains a member's capacity between backlogs, and detects that members have become slower.

use crate::analysis::PollTiming;
use crate::analysis::consumer::throughput::Capacity;
use crate::model::Time;
use crate::model::scaling::MemberCapacity;

/// The duration over which a sustained rate is measured, as a ratio of the window.
const PERIOD_WINDOW_RATIO: f64 = 0.25;
/// A saturated member has become slower below this ratio of its recent rate.
const SLOWDOWN_RATIO: f64 = 0.75;
/// The number of windows after which a lower rate is accepted as the capacity.
const MAX_SLOWDOWN_WINDOWS: u32 = 6;

/// A poll has a deficit if commits advance by less than this ratio of the arrivals.
const DEFICIT_RATIO: f64 = 0.9;

/// The totals of consecutive polls.
#[derive(Default)]
pub struct PeriodTotals {
    pub consumed: f64,
    pub produced: f64,
    pub seconds: f64,
    pub member_seconds: f64,
}

#[derive(Default)]
pub struct CapacityTracker {
    pub capacity: Option<MemberCapacity>,
    /// The duration of the measurement in `capacity`, at most one window.
    measured_seconds: f64,
    /// A rate that each member reached just before the current backlog, or during it. An older
    /// `capacity` is no evidence of a slowdown, because the cost of a record varies over time.
    recent_rate: f64,
    slowdown_started_at: Option<Time>,
    /// The polls without a backlog since the latest sustained rate.
    period: PeriodTotals,
    /// The number of consecutive polls with a deficit.
    deficit_polls: u8,
}

impl CapacityTracker {
    pub fn has_slowdown(&self) -> bool {
        self.slowdown_started_at.is_some()
    }

    /// True if the group commits, and has committed less than arrived in the latest two polls.
    pub fn has_deficit(&self) -> bool {
        self.deficit_polls >= 2
    }

    /// True if the latest poll had a deficit.
    pub fn has_latest_deficit(&self) -> bool {
        self.deficit_polls > 0
    }

    pub fn update_deficit(&mut self, poll: &PeriodTotals) {
        let has_deficit = poll.consumed > 0.0 && poll.consumed < DEFICIT_RATIO * poll.produced;
        self.deficit_polls = if has_deficit {
            self.deficit_polls.saturating_add(1)
        } else {
            0
        };
    }

    /// Returns the ratio by which the true capacity may exceed the measured one. A commit is on
    /// average observed half a poll after it is made.
    pub fn estimate_error(&self, timing: PollTiming) -> f64 {
        let poll_seconds = timing.interval.as_secs_f64();
        0.5 * poll_seconds / self.measured_seconds.max(poll_seconds)
    }

    /// Ends a slowdown if every lagging member reached about its recent rate in its latest commit
    /// cycle. The measured rate includes the cycles before it, such as a stall that has ended.
    pub fn record_cycle_rate(&mut self, min_rate: f64) {
        if min_rate >= SLOWDOWN_RATIO * self.recent_rate {
            self.slowdown_started_at = None;
        }
    }

    pub fn discard_period(&mut self) {
        self.period = PeriodTotals::default();
    }

    pub fn record_poll_without_backlog(&mut self, poll: &PeriodTotals, timing: PollTiming) {
        self.slowdown_started_at = None;
        let period = &mut self.period;
        period.consumed += poll.consumed;
        period.produced += poll.produced;
        period.seconds += poll.seconds;
        period.member_seconds += poll.member_seconds;
        if period.seconds < PERIOD_WINDOW_RATIO * timing.window.as_secs_f64() {
            return;
        }
        // Commits can include earlier work, or offsets that were skipped.
        self.recent_rate = period.consumed.min(period.produced) / period.member_seconds;
        self.discard_period();
        // A sustained rate above a measured capacity invalidates the measurement.
        if self.recent_rate > self.capacity.map_or(0.0, MemberCapacity::get_rate) {
            self.capacity = Some(MemberCapacity::LowerBound(self.recent_rate));
            self.measured_seconds = 0.0;
        }
    }

    /// Records the capacity of the members that are saturated at `now`.
    pub fn record_measurement(&mut self, measured: Capacity, timing: PollTiming, now: Time) {
        if measured.rate < SLOWDOWN_RATIO * self.recent_rate {
            let started_at = *self.slowdown_started_at.get_or_insert(now);
            if now - started_at < timing.window * MAX_SLOWDOWN_WINDOWS {
                return;
            }
            (self.recent_rate, self.measured_seconds) = (0.0, 0.0);
        }
        self.slowdown_started_at = None;
        self.recent_rate = self.recent_rate.max(measured.min_rate);
        let rate = match self.capacity {
            // A shorter measurement changes the rate only as far as its bounds require.
            Some(MemberCapacity::Measured(rate))
                if measured.span_seconds < self.measured_seconds =>
            {
                rate.clamp(measured.min_rate, measured.max_rate)
            }
            _ => {
                self.measured_seconds = measured.span_seconds.min(timing.window.as_secs_f64());
                // One overestimate must not outlast the measurements that contradict it.
                measured.rate.max(self.recent_rate.min(measured.max_rate))
            }
        };
        self.capacity = Some(MemberCapacity::Measured(rate));
    }
}
