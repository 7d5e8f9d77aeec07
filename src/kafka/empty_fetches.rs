//! Detects fetch responses without records, and backs off after those that arrive before the
//! maximum wait.
//!
//! A broker normally delays a fetch response until it has records or the maximum wait expires. It
//! responds immediately if any partition has an error or an offset above its last stable offset,
//! and librdkafka then fetches again immediately.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::model::BrokerId;

/// The back-off blocks the thread of a connection, so it is capped regardless of `max_wait`.
const MAX_BACKOFF: Duration = Duration::from_millis(500);

/// The fetches of one client, which has at most one in flight to each broker.
pub struct EmptyFetches {
    min_interval: Duration,
    brokers: HashMap<BrokerId, BrokerFetches>,
}

struct BrokerFetches {
    sent_at: Instant,
    request_size: usize,
    response_size: Option<usize>,
}

impl BrokerFetches {
    /// librdkafka reports only sizes. In every protocol version, a response without records is less
    /// than twice the size of its request.
    fn is_response_small(&self) -> bool {
        self.response_size
            .is_some_and(|size| size < 2 * self.request_size)
    }
}

impl EmptyFetches {
    /// `max_wait` is the client's `fetch.wait.max.ms`.
    pub fn new(max_wait: Duration) -> Self {
        Self {
            min_interval: max_wait.min(MAX_BACKOFF),
            brokers: HashMap::new(),
        }
    }

    pub fn record_request(&mut self, broker: BrokerId, size: usize, now: Instant) {
        let fetches = self.brokers.entry(broker).or_insert(BrokerFetches {
            sent_at: now,
            request_size: size,
            response_size: None,
        });
        (fetches.sent_at, fetches.request_size) = (now, size);
    }

    /// Returns how long to back off before the next fetch from `broker`.
    pub fn record_response(&mut self, broker: BrokerId, size: usize, now: Instant) -> Duration {
        let Some(fetches) = self.brokers.get_mut(&broker) else {
            return Duration::ZERO;
        };
        // A small response that has records is larger than the empty one before it.
        let has_grown = fetches.response_size.replace(size) < Some(size);
        if fetches.is_response_small() && !has_grown {
            (fetches.sent_at + self.min_interval).saturating_duration_since(now)
        } else {
            Duration::ZERO
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::clock;

    #[test]
    fn only_early_empty_response_causes_backoff() {
        let mut fetches = EmptyFetches::new(Duration::from_secs(5));
        let now = clock::read_instant();
        for (size, elapsed_ms, expected_ms) in [
            (70, 1, 0),
            (70, 1, 499),
            (70, 500, 0),
            (150, 1, 0),
            (70, 100, 400),
            (2_000_000, 1, 0),
            (1_000_000, 1, 0),
        ] {
            fetches.record_request(1, 100, now);
            let backoff = fetches.record_response(1, size, now + Duration::from_millis(elapsed_ms));
            assert_eq!(backoff.as_millis(), expected_ms, "{size} bytes");
        }
    }
}
