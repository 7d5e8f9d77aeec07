//! Filters the current and the required member count over time, so that the desired count does not
//! oscillate.

use std::time::Duration;

use super::demand::Demand;
use crate::analysis::PollTiming;
use crate::model::Time;

/// The window divided by this is the time without a join or departure after which a member count is
/// settled, and the time for which a lower count must suffice. By default that is 60 s, which
/// exceeds the session timeout during which a restarted member is counted twice.
pub const DELAY_DIVISOR: u32 = 5;
/// The number of windows for which a reversed decrease extends the delay to a whole window.
const BACKOFF_WINDOWS: u32 = 12;

#[derive(Default)]
pub struct Stabilizer {
    /// The first poll since the latest interruption.
    observed_since: Option<Time>,
    settled_count: Option<u32>,
    desired_count: Option<u32>,
    /// The time since which each poll has required a higher count, or shown the group to lag.
    insufficient_since: Option<Time>,
    /// The time since which a lower count has sufficed, and the highest such count.
    pending_decrease: Option<(Time, u32)>,
    decreased_at: Option<Time>,
    backoff_deadline: Option<Time>,
}

impl Stabilizer {
    /// Records a poll without a desired count. The next one starts from the settled count.
    pub fn record_interruption(&mut self) {
        self.observed_since = None;
        (self.desired_count, self.pending_decrease) = (None, None);
        self.insufficient_since = None;
    }

    /// Returns the member count without the effects of restarts, rolling deployments and members
    /// that leave because of a fault. An autoscaler would otherwise make those permanent.
    pub fn update_settled_count(
        &mut self,
        member_count: u32,
        changed_at: Option<Time>,
        has_fault: bool,
        timing: PollTiming,
        now: Time,
    ) -> Option<u32> {
        if self.observed_since.is_none() {
            self.settled_count.take_if(|count| *count != member_count);
        }
        let observed_since = *self.observed_since.get_or_insert(now);
        let unchanged_since = changed_at.map_or(observed_since, |at| at.max(observed_since));
        self.settled_count = if now - unchanged_since >= timing.window / DELAY_DIVISOR {
            Some(member_count).max(self.settled_count.filter(|_| has_fault))
        } else {
            // A change counts at once as far as it approaches the desired count.
            self.settled_count.map(|settled| {
                let desired = self.desired_count.unwrap_or(settled);
                member_count.clamp(settled.min(desired), settled.max(desired))
            })
        };
        self.settled_count
    }

    /// Sets the desired count to `count` at once. If `is_provisional`, a higher count is retained.
    pub fn hold_count(&mut self, count: u32, is_provisional: bool) -> u32 {
        let retained = self.desired_count.filter(|_| is_provisional);
        self.pending_decrease = None;
        *self.desired_count.insert(count.max(retained.unwrap_or(0)))
    }

    /// Moves the desired count towards the nearest value in `demand.counts`, and returns it.
    pub fn approach_counts(
        &mut self,
        demand: &Demand,
        is_lagging: bool,
        increase_delay: Duration,
        timing: PollTiming,
        now: Time,
    ) -> u32 {
        let mut desired = self.desired_count.or(self.settled_count).unwrap_or(1);
        let (min_count, max_count) = demand.counts.clone().into_inner();
        let is_insufficient = desired < min_count;
        self.insufficient_since =
            (is_insufficient || is_lagging).then(|| self.insufficient_since.unwrap_or(now));
        let required_count = match self.insufficient_since <= Some(now - increase_delay) {
            true => min_count,
            false => demand.surge_count,
        };
        if desired < required_count {
            desired = required_count;
            if self.decreased_at.is_some_and(|at| now - at < timing.window) {
                self.backoff_deadline = Some(now + timing.window * BACKOFF_WINDOWS);
            }
        }

        self.pending_decrease = (max_count < desired).then(|| match self.pending_decrease {
            Some((since, count)) => (since, count.max(max_count)),
            None => (now, max_count),
        });
        let delay = match self.backoff_deadline > Some(now) {
            true => timing.window,
            false => timing.window / DELAY_DIVISOR,
        };
        if let Some((_, count)) =
            (self.pending_decrease).take_if(|(since, _)| now - *since >= delay)
        {
            (desired, self.decreased_at) = (count, Some(now));
        }
        *self.desired_count.insert(desired)
    }
}
