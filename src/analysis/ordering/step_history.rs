//! A non-decreasing step function in logarithmic memory.

/// The history is exact up to this number of steps.
const MIN_STEPS_TO_MERGE: usize = 64;
/// A step is merged if that changes its distance from the latest value by at most 1/`PRECISION`.
const PRECISION: i64 = 8;

/// Each `(key, value)` step applies from its key. Keys never decrease, and values increase.
#[derive(Default)]
pub struct StepHistory(Vec<(i64, i64)>);

impl StepHistory {
    #[inline]
    pub fn get_latest_value(&self) -> Option<i64> {
        self.0.last().map(|&(_, value)| value)
    }

    /// Does nothing unless `value` exceeds the latest value.
    #[inline]
    pub fn add_step(&mut self, key: i64, value: i64) {
        if Some(value) > self.get_latest_value() {
            if self.0.len() == self.0.capacity().max(MIN_STEPS_TO_MERGE) {
                self.merge_steps(value);
            }
            self.0.push((key, value));
        }
    }

    pub fn increase_value(&mut self, key: i64, increment: i64) {
        let latest = self.get_latest_value().unwrap_or(0);
        self.add_step(key, latest.saturating_add(increment));
    }

    #[cold]
    fn merge_steps(&mut self, latest: i64) {
        let mut retained_count = 1;
        for index in 1..self.0.len() {
            let (_, retained) = self.0[retained_count - 1];
            let next = self.0.get(index + 1).map_or(latest, |&(_, value)| value);
            if next.saturating_sub(retained) > latest.saturating_sub(next) / PRECISION {
                self.0[retained_count] = self.0[index];
                retained_count += 1;
            }
        }
        self.0.truncate(retained_count);
        self.0.reserve_exact(self.0.len() / 2);
    }

    fn count_steps_until(&self, key: i64) -> usize {
        self.0.partition_point(|&(step_key, _)| step_key <= key)
    }

    /// Returns at most the value at `key`, or `None` before the first step.
    pub fn get_lower_bound(&self, key: i64) -> Option<i64> {
        let (_, value) = self.0[self.count_steps_until(key).checked_sub(1)?];
        Some(value)
    }

    /// Returns at least the value at `key`, or `None` if there is no step.
    pub fn get_upper_bound(&self, key: i64) -> Option<i64> {
        let next_step = self.0.get(self.count_steps_until(key));
        (next_step.map(|&(_, value)| value - 1)).or(self.get_latest_value())
    }

    /// Returns at least the increase between the two keys, for a history that starts at 0.
    #[inline]
    pub fn count_increase(&self, after_key: i64, until_key: i64) -> u64 {
        let upper_bound = self.get_upper_bound(until_key).unwrap_or(0);
        let lower_bound = self.get_lower_bound(after_key).unwrap_or(0);
        (upper_bound - lower_bound).max(0) as u64
    }

    /// Returns the key of the first step above `value`.
    pub fn find_key_above(&self, value: i64) -> Option<i64> {
        let step = self.0.iter().find(|&&(_, other)| other > value);
        step.map(|&(key, _)| key)
    }

    /// Moves the steps above `max_key` to `max_key`, so that keys can restart there.
    pub fn clamp_keys(&mut self, max_key: i64) {
        for (key, _) in &mut self.0 {
            *key = max_key.min(*key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_contain_the_value_in_logarithmic_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut history, mut values) = (StepHistory::default(), vec![0]);
        history.add_step(0, 0);
        for key in 1..200_000 {
            values.push(values[key - 1] + random.i64(0..3).pow(random.u32(1..6)));
            history.add_step(key as i64, values[key]);
        }
        assert!(history.0.capacity() < 400);
        let latest = values[values.len() - 1];
        for (key, value) in (0..).zip(values) {
            let lower_bound = history.get_lower_bound(key).unwrap();
            assert!((lower_bound..=history.get_upper_bound(key).unwrap()).contains(&value));
            assert!(
                value - lower_bound <= (latest - value) / PRECISION,
                "key {key}"
            );
        }
    }
}
