//! Checks the load that a client puts on one broker against the limits in docs/performance.md.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::scrape::{Scrape, select_metric};

const MAX_REQUESTS_PER_SECOND: f64 = 2_000.0;
const MAX_FETCHES_PER_SECOND: f64 = 500.0;

/// A proxy thread that is scheduled late reads a connection's pipelined requests in one burst.
const REQUEST_TOLERANCE: f64 = 300.0;
/// A connection has one fetch in flight.
const FETCH_TOLERANCE: f64 = 10.0;

/// This many consecutive empty fetch responses on a connection, in this period, are a busy loop.
const EMPTY_FETCH_COUNT: usize = 100;
const EMPTY_FETCH_PERIOD: Duration = Duration::from_secs(5);

/// A leaky bucket that overflows when more than one second's requests are in excess of the rate.
pub struct RateCheck {
    unit: &'static str,
    per_second: f64,
    capacity: f64,
    level: f64,
    updated_at: Instant,
}

impl RateCheck {
    pub fn for_requests() -> Self {
        Self::new("requests", MAX_REQUESTS_PER_SECOND, REQUEST_TOLERANCE)
    }

    pub fn for_fetches() -> Self {
        Self::new("fetches", MAX_FETCHES_PER_SECOND, FETCH_TOLERANCE)
    }

    fn new(unit: &'static str, per_second: f64, tolerance: f64) -> Self {
        Self {
            unit,
            per_second,
            capacity: per_second + tolerance,
            level: 0.0,
            updated_at: Instant::now(),
        }
    }

    pub fn add_request(&mut self) -> Result<(), String> {
        let now = Instant::now();
        let drained = (now - self.updated_at).as_secs_f64() * self.per_second;
        (self.level, self.updated_at) = ((self.level - drained).max(0.0) + 1.0, now);
        if self.level > self.capacity {
            return Err(format!(
                "more than {} {} a second",
                self.per_second, self.unit
            ));
        }
        Ok(())
    }
}

/// The times of one connection's latest consecutive fetch responses without records.
#[derive(Default)]
pub struct EmptyFetchCheck(VecDeque<Instant>);

impl EmptyFetchCheck {
    pub fn add_response(&mut self, has_records: bool) -> Result<(), String> {
        self.0.push_back(Instant::now());
        self.0
            .retain(|time| !has_records && time.elapsed() < EMPTY_FETCH_PERIOD);
        if self.0.len() >= EMPTY_FETCH_COUNT {
            return Err(format!(
                "{EMPTY_FETCH_COUNT} consecutive fetches without records in {EMPTY_FETCH_PERIOD:?}"
            ));
        }
        Ok(())
    }
}

/// Checks the mean rates of a daemon that has run for `uptime`, by its own counters. This is for
/// traffic that no proxy can read, and applies one broker's rate limit to each whole cluster.
pub fn assert_request_counters(scrape: &Scrape, uptime: Duration) {
    let requests = select_metric("kfresh_requests_total");
    for sample in scrape.find_matching_samples(&requests) {
        let all = requests
            .clone()
            .label("kafka_cluster", sample.get_label("kafka_cluster"));
        let fetches = all.clone().label("operation", "fetch");
        for (selector, per_second) in [
            (all, MAX_REQUESTS_PER_SECOND),
            (fetches, MAX_FETCHES_PER_SECOND),
        ] {
            let count = scrape.sum(&selector);
            assert!(
                count <= per_second * (uptime.as_secs_f64() + 1.0),
                "{selector} is {count} after {uptime:?}: more than {per_second} a second"
            );
        }
    }
}
