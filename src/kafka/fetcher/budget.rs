//! The limit on bytes fetched for probes and samples.

use std::time::Duration;

use crate::model::{FetchPurpose, Time};

/// A token bucket with the capacity of one poll interval. A fetch's size is known only afterwards,
/// so `tokens` can be negative until later refills.
pub struct ByteBudget {
    bytes_per_second: f64,
    capacity: f64,
    tokens: f64,
    /// The remaining start-up allowance, which only probes may use.
    startup_bytes: f64,
    /// Tokens that probes must leave for samples.
    reserved_bytes: f64,
    /// The bytes that samples may still fetch in this job. `None` unless probes are deferred.
    sample_limit: Option<f64>,
    /// True while probes may take `tokens` down to `-capacity`.
    pub allows_overdraft: bool,
    refilled_at: Time,
}

impl ByteBudget {
    pub fn new(bytes_per_second: u64, startup_bytes: u64, interval: Duration, now: Time) -> Self {
        let capacity = bytes_per_second as f64 * interval.as_secs_f64();
        Self {
            bytes_per_second: bytes_per_second as f64,
            capacity,
            tokens: capacity,
            startup_bytes: startup_bytes as f64,
            reserved_bytes: 0.0,
            sample_limit: None,
            allows_overdraft: false,
            refilled_at: now,
        }
    }

    /// Reserves `bytes`, at most a quarter of `capacity`, so that probes cannot starve samples.
    pub fn reserve_sample_bytes(&mut self, bytes: u64) {
        self.reserved_bytes = (bytes as f64).min(self.capacity / 4.0);
        self.sample_limit = None;
    }

    /// Limits samples to `reserved_bytes`, so that they cannot take the refill from deferred probes.
    pub fn limit_samples_to_reserve(&mut self) {
        self.sample_limit = Some(self.reserved_bytes);
    }

    pub fn refill_tokens(&mut self, now: Time) {
        self.tokens = self
            .capacity
            .min(self.tokens + self.bytes_per_second * now.seconds_since(self.refilled_at));
        self.refilled_at = now;
    }

    pub fn get_available_bytes(&self, purpose: FetchPurpose) -> u64 {
        let available = match purpose {
            FetchPurpose::Probe if self.allows_overdraft => {
                self.tokens + self.startup_bytes + self.capacity
            }
            FetchPurpose::Probe => self.tokens + self.startup_bytes - self.reserved_bytes,
            _ => self
                .sample_limit
                .map_or(self.tokens, |limit| limit.min(self.tokens)),
        };
        available.max(0.0) as u64
    }

    pub fn consume_bytes(&mut self, purpose: FetchPurpose, bytes: u64) {
        let startup_spent = if purpose == FetchPurpose::Probe {
            self.startup_bytes.min(bytes as f64)
        } else {
            0.0
        };
        self.sample_limit = self.sample_limit.map(|limit| limit - bytes as f64);
        self.startup_bytes -= startup_spent;
        self.tokens -= bytes as f64 - startup_spent;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negative_balance_is_refilled_before_next_fetch() {
        let mut budget = ByteBudget::new(100, 0, Duration::from_secs(10), Time(0));
        budget.consume_bytes(FetchPurpose::Sample, 3_000);
        for (now, expected_bytes) in [(20_000, 0), (25_000, 500), (999_000, 1_000)] {
            budget.refill_tokens(Time(now));
            assert_eq!(
                budget.get_available_bytes(FetchPurpose::Sample),
                expected_bytes
            );
        }
    }

    #[test]
    fn overdraft_is_limited_to_capacity() {
        let mut budget = ByteBudget::new(100, 0, Duration::from_secs(10), Time(0));
        budget.consume_bytes(FetchPurpose::Probe, 1_200);
        budget.allows_overdraft = true;
        assert_eq!(budget.get_available_bytes(FetchPurpose::Probe), 800);
        assert_eq!(budget.get_available_bytes(FetchPurpose::Sample), 0);
    }

    #[test]
    fn only_probes_use_startup_bytes() {
        let mut budget = ByteBudget::new(100, 5_000, Duration::from_secs(10), Time(0));
        budget.consume_bytes(FetchPurpose::Probe, 2_000);
        assert_eq!(budget.get_available_bytes(FetchPurpose::Probe), 4_000);
        assert_eq!(budget.get_available_bytes(FetchPurpose::Sample), 1_000);
    }

    #[test]
    fn sample_reservation_is_capped_at_quarter_of_capacity() {
        let mut budget = ByteBudget::new(100, 0, Duration::from_secs(10), Time(0));
        budget.reserve_sample_bytes(100);
        assert_eq!(budget.get_available_bytes(FetchPurpose::Probe), 900);
        budget.reserve_sample_bytes(5_000);
        budget.consume_bytes(FetchPurpose::Probe, 750);
        assert_eq!(budget.get_available_bytes(FetchPurpose::Probe), 0);
        assert_eq!(budget.get_available_bytes(FetchPurpose::Sample), 250);
    }
}
