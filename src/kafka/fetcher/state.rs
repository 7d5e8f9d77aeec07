//! What the scheduler keeps between calls.

use std::time::Duration;

use foldhash::HashMap;

use super::backoff::{Backoff, MAX_DELAY};
use super::batch_sizes::BatchSizes;
use super::budget::ByteBudget;
use super::cursor::Cursor;
use crate::kafka::FetchBudget;
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::{BrokerId, LogPosition, Time};

/// All long scans together get at most one part in this many of each budget.
const SCAN_BUDGET_DIVISOR: u64 = 4;

/// The range of the number of requests that share a round trip. Their responses are read one at a time.
const MIN_PIPELINE_DEPTH: usize = 4;
const MAX_PIPELINE_DEPTH: usize = 16;
/// A shorter round trip doubles the depth, and a longer one halves it.
const TARGET_ROUND_TRIP_TIME: Duration = Duration::from_secs(1);

pub struct FetchState {
    pub metrics: SelfMetrics,
    pub budget: ByteBudget,
    /// Long scans are charged to this budget as well as to `budget`.
    pub scan_budget: ByteBudget,
    pub backoff: Backoff,
    pub batch_sizes: BatchSizes,
    /// The cursors of unfinished probes by start position, with the time of their latest request.
    pub cursors: HashMap<LogPosition, (Cursor, Time)>,
    /// The time spent in each broker's requests in this phase. At `time_limit` its reads end.
    pub elapsed: HashMap<BrokerId, Duration>,
    pub time_limit: Duration,
    pipeline_depths: HashMap<BrokerId, usize>,
    /// True after a failure that a changed broker address can cause.
    pub has_stale_addresses: bool,
}

impl FetchState {
    pub fn new(metrics: SelfMetrics, budget: FetchBudget, interval: Duration, now: Time) -> Self {
        let create_budget = |divisor| {
            let bytes_per_second = budget.bytes_per_second.div_ceil(divisor);
            ByteBudget::new(
                bytes_per_second,
                budget.startup_bytes / divisor,
                interval,
                now,
            )
        };
        Self {
            metrics,
            budget: create_budget(1),
            scan_budget: create_budget(SCAN_BUDGET_DIVISOR),
            backoff: Backoff::new(interval),
            batch_sizes: BatchSizes::default(),
            cursors: HashMap::default(),
            elapsed: HashMap::default(),
            time_limit: Duration::ZERO,
            pipeline_depths: HashMap::default(),
            has_stale_addresses: false,
        }
    }

    /// Budgets are refilled only here. Continuous refills would prolong a phase with tiny fetches.
    pub fn start_phase(&mut self, time_limit: Duration, now: Time) {
        self.budget.refill_tokens(now);
        self.scan_budget.refill_tokens(now);
        self.backoff.remove_expired_failures(now);
        self.batch_sizes.remove_expired_topics(now);
        (self.cursors).retain(|_, &mut (_, requested_at)| now - requested_at < 2 * MAX_DELAY);
        self.elapsed.clear();
        self.pipeline_depths.clear();
        self.time_limit = time_limit;
    }

    pub fn get_pipeline_depth(&self, broker: BrokerId) -> usize {
        (self.pipeline_depths.get(&broker)).map_or(MIN_PIPELINE_DEPTH, |&depth| depth)
    }

    pub fn record_round_trip(&mut self, broker: BrokerId, duration: Duration) {
        *self.elapsed.entry(broker).or_default() += duration;
        let depth = match duration < TARGET_ROUND_TRIP_TIME {
            true => self.get_pipeline_depth(broker) * 2,
            false => self.get_pipeline_depth(broker) / 2,
        };
        (self.pipeline_depths).insert(broker, depth.clamp(MIN_PIPELINE_DEPTH, MAX_PIPELINE_DEPTH));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pipeline_depth_follows_round_trip_time_of_each_broker() {
        let budget = FetchBudget {
            bytes_per_second: 1,
            startup_bytes: 0,
        };
        let interval = Duration::from_secs(15);
        let mut state =
            FetchState::new(SelfMetrics::new(&"depth".into()), budget, interval, Time(0));
        for (millis, expected_depth) in
            [(70, 8), (70, 16), (70, 16), (3000, 8), (3000, 4), (3000, 4)]
        {
            state.record_round_trip(1, Duration::from_millis(millis));
            assert_eq!(state.get_pipeline_depth(1), expected_depth);
            assert_eq!(state.get_pipeline_depth(2), MIN_PIPELINE_DEPTH);
        }
    }
}
