//! Chooses the consumer's `fetch.max.bytes`.
//!
//! librdkafka decompresses a whole response at once, and that setting is the only limit on it. So
//! the size starts small, and is no larger than the traffic needs and its expansion ratio permits.

use std::time::Duration;

use crate::model::Time;

/// The target for the decompressed size of one response from each broker, in total.
const MAX_DECOMPRESSED_BYTES: u64 = 8 << 20;
const MIN_FETCH_BYTES: u64 = 2 << 10;
const MAX_FETCH_BYTES: u64 = 2 << 20;

/// An upper bound on a partition's size in a response without records. With a smaller fetch size
/// for each partition, `EmptyFetches` would mistake a full response for an empty one.
const PARTITION_OVERHEAD_BYTES: u64 = 64;

/// The period over which traffic is measured.
const PERIOD: Duration = Duration::from_millis(500);
/// How long a peak of traffic or of the expansion ratio determines the size.
const PEAK_EXPIRY: Duration = Duration::from_secs(300);

/// What a consumer received since its previous poll.
#[derive(Debug, Clone, Copy, Default)]
pub struct FetchTotals {
    pub response_count: u64,
    pub response_bytes: u64,
    pub event_count: usize,
    /// The memory that the delivered records occupied.
    pub decompressed_bytes: u64,
}

#[derive(Default)]
struct Peak {
    value: f64,
    at: Time,
}

impl Peak {
    fn add_value(&mut self, value: f64, now: Time) {
        if value >= self.value || now - self.at > PEAK_EXPIRY {
            *self = Self { value, at: now };
        }
    }
}

#[derive(Default)]
pub struct FetchSizer {
    /// 0 for the minimum size.
    fetch_bytes: u64,
    partition_count: u64,
    broker_count: u64,
    /// The number of responses until each partition with a new backlog has been first in a request.
    unsampled_count: u64,
    /// The compressed and decompressed record bytes of the latest response.
    response: (u64, u64),
    expansion_ratio: Peak,
    period_start: Time,
    period_bytes: u64,
    period_response_count: u64,
    traffic_bytes: Peak,
}

impl FetchSizer {
    /// Changing the size needs a new client, so it changes by a factor of two or more.
    pub fn get_fetch_bytes(&self) -> u64 {
        let overhead_bytes = (self.partition_count * PARTITION_OVERHEAD_BYTES).next_power_of_two();
        self.fetch_bytes.max(overhead_bytes).max(MIN_FETCH_BYTES)
    }

    pub fn set_assignment(&mut self, partition_count: usize, broker_count: usize) {
        (self.partition_count, self.broker_count) = (partition_count as u64, broker_count as u64);
    }

    /// Returns to the minimum size until every partition's expansion ratio has been measured.
    pub fn restart_sampling(&mut self) {
        (self.fetch_bytes, self.response) = (0, (0, 0));
        self.unsampled_count = self.partition_count;
    }

    pub fn add_totals(&mut self, totals: FetchTotals, now: Time) {
        let (fetch_bytes, broker_count) = (self.get_fetch_bytes(), self.broker_count.max(1));
        if totals.response_count > 0 {
            let overhead_bytes = self.partition_count * PARTITION_OVERHEAD_BYTES / broker_count;
            let record_bytes =
                (totals.response_bytes).saturating_sub(totals.response_count * overhead_bytes);
            self.response = (record_bytes, 0);
            self.period_bytes += record_bytes;
            self.period_response_count += totals.response_count;
            self.unsampled_count = self.unsampled_count.saturating_sub(totals.response_count);
        }
        self.response.1 += totals.decompressed_bytes;
        // The lower bound prevents attributing one broker's records to another's empty response.
        let ratio = self.response.1 as f64 / self.response.0.max(fetch_bytes) as f64;
        self.expansion_ratio.add_value(ratio, now);
        let safe_bytes =
            (MAX_DECOMPRESSED_BYTES / broker_count) as f64 / self.expansion_ratio.value;
        let safe_bytes = safe_bytes as u64;
        if self.fetch_bytes / 2 > safe_bytes {
            // The ratio is only a lower bound, because the response is partly consumed.
            return self.restart_sampling();
        }

        if now - self.period_start < PERIOD {
            return;
        }
        let period_bytes = std::mem::take(&mut self.period_bytes);
        self.period_start = now;
        self.traffic_bytes.add_value(period_bytes as f64, now);
        // With a long round trip, a period has few responses even if all of them are full.
        let response_count = std::mem::take(&mut self.period_response_count);
        let is_saturated = period_bytes >= 4 * fetch_bytes
            || (response_count > 0 && 10 * period_bytes >= 9 * response_count * fetch_bytes);
        let target_bytes = (2 * self.traffic_bytes.value as u64)
            .max(4 * fetch_bytes * u64::from(is_saturated))
            .min(safe_bytes)
            .min(MAX_FETCH_BYTES);
        let should_grow =
            self.unsampled_count == 0 && is_saturated && target_bytes >= 2 * fetch_bytes;
        if should_grow || target_bytes < self.fetch_bytes / 4 {
            self.fetch_bytes = target_bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds `count` full responses, 10 ms apart, whose records expand by `ratio`.
    fn add_responses(sizer: &mut FetchSizer, now: &mut Time, count: usize, ratio: u64) {
        for _ in 0..count {
            *now = *now + Duration::from_millis(10);
            let totals = FetchTotals {
                response_count: 1,
                response_bytes: sizer.get_fetch_bytes()
                    + 37 * sizer.partition_count / sizer.broker_count,
                event_count: 1,
                decompressed_bytes: sizer.get_fetch_bytes() * ratio,
            };
            sizer.add_totals(totals, *now);
        }
    }

    fn create_sizer(partition_count: usize, broker_count: usize) -> (FetchSizer, Time) {
        let mut sizer = FetchSizer::default();
        sizer.set_assignment(partition_count, broker_count);
        sizer.restart_sampling();
        (sizer, Time::default())
    }

    #[test]
    fn size_grows_until_responses_reach_decompressed_limit() {
        for (ratio, broker_count) in [(1, 1), (3, 3), (20, 1), (500, 1), (100, 10)] {
            let (mut sizer, mut now) = create_sizer(6, broker_count);
            add_responses(&mut sizer, &mut now, 500, ratio);
            let limit = (MAX_DECOMPRESSED_BYTES / broker_count as u64 / ratio).min(MAX_FETCH_BYTES);
            let size = sizer.get_fetch_bytes();
            assert!((limit / 2..=limit).contains(&size), "ratio {ratio}: {size}");
        }
    }

    #[test]
    fn size_grows_with_one_full_response_per_second() {
        let (mut sizer, mut now) = create_sizer(1, 1);
        for _ in 0..10 {
            now = now + Duration::from_secs(1);
            add_responses(&mut sizer, &mut now, 1, 1);
        }
        assert!(sizer.get_fetch_bytes() >= MAX_FETCH_BYTES / 2);
    }

    #[test]
    fn last_partition_to_be_sampled_limits_size() {
        let (mut sizer, mut now) = create_sizer(200, 1);
        for (count, ratio) in [(198, 2), (1, 500), (500, 2)] {
            add_responses(&mut sizer, &mut now, count, ratio);
            assert_eq!(sizer.get_fetch_bytes(), 16 << 10);
        }
    }

    #[test]
    fn size_returns_to_minimum_when_ratio_rises_or_traffic_ends() {
        let (mut sizer, mut now) = create_sizer(6, 1);
        add_responses(&mut sizer, &mut now, 500, 2);
        add_responses(&mut sizer, &mut now, 1, 100);
        assert_eq!(sizer.get_fetch_bytes(), MIN_FETCH_BYTES);

        add_responses(&mut sizer, &mut now, 500, 2);
        assert!(sizer.get_fetch_bytes() > MIN_FETCH_BYTES);
        for _ in 0..2 {
            now = now + 2 * PEAK_EXPIRY;
            sizer.add_totals(FetchTotals::default(), now);
        }
        assert_eq!(sizer.get_fetch_bytes(), MIN_FETCH_BYTES);
    }
}
