//! A produce rate that follows a step change within two polls, and ignores a partition's usual
//! variation, such as periodic batches.

/// The standard deviations by which one poll's rate must differ from the mean to replace it.
const MIN_STEP_DEVIATIONS: f64 = 4.0;
/// The time constant of the mean, as a ratio of the window.
const WINDOW_RATIO: f64 = 0.25;

/// Rates are in offsets per second.
#[derive(Debug, Clone, Copy)]
pub struct RecentRate {
    mean: f32,
    /// The mean squared difference between a poll's rate and `mean`, over about one window.
    variance: f32,
    /// The number of polls in `mean`. The poll that contains a step is not counted.
    poll_count: u8,
}

impl RecentRate {
    pub fn new(rate: f64) -> Self {
        Self {
            mean: rate as f32,
            variance: 0.0,
            poll_count: 1,
        }
    }

    /// Records the `rate` of a poll that covers `seconds`.
    pub fn record_poll(&mut self, rate: f64, seconds: f64, window_seconds: f64) {
        let (mean, variance) = (f64::from(self.mean), f64::from(self.variance));
        let squared_error = (rate - mean).powi(2);
        let poisson_variance = mean.max(rate) / seconds;
        let is_step = squared_error > MIN_STEP_DEVIATIONS.powi(2) * variance.max(poisson_variance);
        self.poll_count = if is_step {
            0
        } else {
            self.poll_count.saturating_add(1)
        };
        let window_weight = (seconds / window_seconds).min(1.0);
        let weight = (1.0 / f64::from(self.poll_count.max(1))).max(window_weight / WINDOW_RATIO);
        self.mean = (mean + (rate - mean) * weight.min(1.0)) as f32;
        self.variance = (variance + (squared_error - variance) * window_weight) as f32;
    }

    /// Returns `window_rate`, which has less noise, unless the recent mean differs from it by more
    /// than one standard deviation of a poll's rate.
    pub fn select_rate(self, window_rate: f64) -> f64 {
        let mean = f64::from(self.mean);
        if (mean - window_rate).powi(2) > f64::from(self.variance) {
            mean
        } else {
            window_rate
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the selected rate after each of `rates`, for 15 s polls and a 300 s window.
    fn list_estimates(initial_rate: f64, rates: impl Iterator<Item = f64>) -> Vec<f64> {
        let (mut recent, mut window_rate) = (RecentRate::new(initial_rate), initial_rate);
        Vec::from_iter(rates.map(|rate| {
            recent.record_poll(rate, 15.0, 300.0);
            window_rate += (rate - window_rate) * 0.05;
            recent.select_rate(window_rate)
        }))
    }

    #[test]
    fn step_is_exact_at_the_first_complete_poll() {
        let estimates = list_estimates(10.0, [10.0, 10.0, 25.0, 30.0, 30.0].into_iter());
        assert_eq!(estimates, [10.0, 10.0, 25.0, 30.0, 30.0]);
    }

    #[test]
    fn periodic_batches_give_their_mean() {
        let rates = (0..200).map(|index| if index % 8 == 0 { 160.0 } else { 0.0 });
        for estimate in &list_estimates(0.0, rates)[80..] {
            assert!((15.0..25.0).contains(estimate), "{estimate}");
        }
    }
}
