//! The lag and the age at each of the latest polls.

use std::sync::Arc;

use super::Sample;
use crate::model::Time;

/// The number of polls retained.
const MAX_POINTS: usize = 20;

/// Oldest first. A clone shares the points until one of the two changes.
#[derive(Debug, Clone, Default)]
pub struct Trend(Arc<[(Time, Sample)]>);

impl Trend {
    /// Replaces the point at the same time, if there is one. `at` must not decrease.
    pub fn add_point(&mut self, at: Time, sample: Sample) {
        let is_new = self.0.last().is_none_or(|&(last_at, _)| last_at < at);
        if is_new && self.0.len() < MAX_POINTS {
            self.0 = self.iter().chain([(at, sample)]).collect();
            return;
        }
        let points = Arc::make_mut(&mut self.0);
        points.rotate_left(is_new.into());
        points[points.len() - 1] = (at, sample);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Time, Sample)> {
        self.0.iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trend_has_latest_value_of_latest_polls_and_clone_is_unchanged() {
        let list_lags = |trend: &Trend| {
            Vec::from_iter(trend.iter().map(|(at, sample)| (at.0, sample.get_lag())))
        };
        let (mut trend, mut clone) = (Trend::default(), Trend::default());
        for poll in 0..30 {
            clone = trend.clone();
            trend.add_point(Time(poll), Sample::UNKNOWN);
            trend.add_point(Time(poll), Sample::new(None, Some(poll)));
        }
        let build_expected = |first| Vec::from_iter((first..first + 20).map(|n| (n, Some(n))));
        assert_eq!(list_lags(&trend), build_expected(10));
        assert_eq!(list_lags(&clone), build_expected(9));
    }
}
