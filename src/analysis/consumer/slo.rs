//! Counts the time that a subscription spends within and past its freshness objective.

use crate::analysis::{MAX_FAILED_POLLS, PollTiming};
use crate::model::{FreshnessState, SloSnapshot, Status, SubscriptionSnapshot, Time};

#[derive(Debug, Default)]
pub struct SloTracker {
    /// The state at the latest poll, and that poll's time.
    latest: Option<(FreshnessState, Time)>,
    /// Indexed by `FreshnessState`.
    seconds: [f64; 3],
}

impl SloTracker {
    /// A poll's state lasts until the next poll, for at most `MAX_FAILED_POLLS` intervals. It may
    /// be recorded again for the same `polled_at`, once its probes have completed.
    pub fn record_state(&mut self, state: FreshnessState, polled_at: Time, timing: PollTiming) {
        if let Some((previous, since)) = self.latest.replace((state, polled_at)) {
            let elapsed = polled_at - since;
            let observed = elapsed.min(timing.interval * MAX_FAILED_POLLS.into());
            self.seconds[previous as usize] += observed.as_secs_f64();
            self.seconds[FreshnessState::Unknown as usize] += (elapsed - observed).as_secs_f64();
        }
    }

    pub fn build_snapshot(&self, target: f64) -> SloSnapshot {
        let [within_seconds, exceeded_seconds, unknown_seconds] = self.seconds;
        SloSnapshot {
            target,
            state: (self.latest).map_or(FreshnessState::Unknown, |(state, _)| state),
            within_seconds,
            exceeded_seconds,
            unknown_seconds,
        }
    }
}

/// `is_current` is false if the latest poll failed for a partition, whose age is then outdated.
pub fn classify_freshness(subscription: &SubscriptionSnapshot, is_current: bool) -> FreshnessState {
    let is_measured = is_current
        && subscription.unmeasured == 0
        && subscription.partitions.iter().all(|partition| {
            partition.status == Status::Ok
                || (partition.status != Status::Unavailable && partition.age.is_some())
        });
    match subscription.get_freshness_seconds() {
        Some(seconds) if seconds <= subscription.freshness_objective_seconds && is_measured => {
            FreshnessState::Within
        }
        Some(seconds)
            if seconds > subscription.freshness_objective_seconds
                && !subscription.is_staleness_uncertain() =>
        {
            FreshnessState::Exceeded
        }
        _ => FreshnessState::Unknown,
    }
}
