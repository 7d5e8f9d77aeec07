//! Limits the request rate from this process to each broker.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::model::BrokerId;
use crate::support::clock;

/// At this rate and before Kafka 3.0, a poll of 10,000 groups on one broker takes a third of the
/// default interval.
const MAX_REQUESTS_PER_SECOND: u32 = 2_000;

/// At 1 MB or more per fetch, this rate exceeds the audit's throughput.
const MAX_FETCHES_PER_SECOND: u32 = 500;

/// A bucket's capacity is its rate multiplied by this duration.
const BURST_PERIOD: Duration = Duration::from_secs(1);

/// Two token buckets for each broker of a cluster, shared by all of the cluster's clients.
#[derive(Default)]
pub struct RateLimiter {
    buckets: Mutex<HashMap<BrokerId, [TokenBucket; 2]>>,
}

impl RateLimiter {
    /// Takes the tokens for one request to `broker`, and returns how long the caller must wait.
    pub fn reserve(&self, broker: BrokerId, is_fetch: bool) -> Duration {
        self.reserve_request_at(broker, is_fetch, clock::read_instant())
    }

    fn reserve_request_at(&self, broker: BrokerId, is_fetch: bool, now: Instant) -> Duration {
        let mut buckets = self.buckets.lock().expect("no panic under the lock");
        let [requests, fetches] = buckets
            .entry(broker)
            .or_insert([TokenBucket { full_at: now }; 2]);
        let delay = requests.take_token(MAX_REQUESTS_PER_SECOND, now);
        if is_fetch {
            delay.max(fetches.take_token(MAX_FETCHES_PER_SECOND, now))
        } else {
            delay
        }
    }
}

#[derive(Clone, Copy)]
struct TokenBucket {
    /// The time at which the bucket will have refilled to capacity.
    full_at: Instant,
}

impl TokenBucket {
    /// Returns the time from `now` until the token is available.
    fn take_token(&mut self, per_second: u32, now: Instant) -> Duration {
        self.full_at = self.full_at.max(now) + Duration::from_secs(1) / per_second;
        self.full_at.saturating_duration_since(now + BURST_PERIOD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts the requests that a client that applies every delay sends in 10 s from `start`.
    fn count_requests(limiter: &RateLimiter, is_fetch: bool, start: Instant) -> usize {
        let mut now = start;
        let send_times = std::iter::repeat_with(|| {
            now += limiter.reserve_request_at(1, is_fetch, now);
            now
        });
        send_times
            .take_while(|&time| time <= start + Duration::from_secs(10))
            .count()
    }

    #[test]
    fn burst_size_is_independent_of_idle_time() {
        let (limiter, start) = (RateLimiter::default(), clock::read_instant());
        let hour = Duration::from_secs(3600);
        assert_eq!(count_requests(&limiter, false, start), 22_000);
        assert_eq!(count_requests(&limiter, true, start + hour), 5_500);
        assert_eq!(count_requests(&limiter, false, start + 2 * hour), 22_000);
    }

    #[test]
    fn fetches_count_towards_per_broker_request_limit() {
        let (limiter, now) = (RateLimiter::default(), clock::read_instant());
        for index in 0..2_000 {
            assert_eq!(
                limiter.reserve_request_at(1, index < 500, now),
                Duration::ZERO
            );
        }
        let delay = limiter.reserve_request_at(1, false, now);
        assert_eq!(delay, Duration::from_micros(500));
        assert_eq!(limiter.reserve_request_at(2, true, now), Duration::ZERO);
    }
}
