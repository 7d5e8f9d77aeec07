//! Measures lateness from the offsets that the handlers have finished, independently of kfresh.

use crate::deployment::Deployment;
use crate::shared::workload::OBJECTIVE_SECONDS;

/// `log` has a line `offsets UNIX_MILLISECONDS GROUP PARTITION=OFFSET...` for each second.
pub fn count_late_seconds(log: &str, deployment: &Deployment) -> u32 {
    let arrivals = deployment.topic.arrivals.lock().unwrap();
    let ages = Vec::from_iter(log.lines().filter_map(|line| {
        let mut words = line.strip_prefix("offsets ")?.split(' ');
        let time = words.next()?.parse::<f64>().unwrap() / 1000.0;
        words.next().filter(|&group| group == deployment.group)?;
        let mut next_offsets = vec![0; arrivals.len()];
        for (partition, offset) in words.map(|pair| pair.split_once('=').unwrap()) {
            next_offsets[partition.parse::<usize>().unwrap()] = offset.parse().unwrap();
        }
        let pending = (arrivals.iter().zip(next_offsets))
            .filter_map(|(times, offset): (_, usize)| times.get(offset));
        Some(pending.fold(0.0, |age: f64, arrival| age.max(time - arrival)))
    }));
    assert!(!ages.is_empty(), "{} handled no record", deployment.group);
    let is_late = |age: &&f64| **age > OBJECTIVE_SECONDS.into();
    ages.iter().filter(is_late).count() as u32
}
