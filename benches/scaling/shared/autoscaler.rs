//! The replica calculation of Kubernetes' HorizontalPodAutoscaler for one `AverageValue` external
//! metric without a `behavior`, and the metric of KEDA's Kafka scaler.

use std::fmt;

use super::score::Score;
use super::workload::{INITIAL_MEMBER_COUNT, PARTITION_COUNT, Workload};

const SYNC_PERIOD_SECONDS: u32 = 15;
/// The time from a scaling decision until a new pod's consumer starts.
const POD_START_SECONDS: usize = 10;
const TOLERANCE: f64 = 0.1;
const SCALE_DOWN_STABILIZATION_SECONDS: u32 = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Scaler {
    Kfresh,
    /// KEDA's Kafka scaler with this `lagThreshold`.
    LagThreshold(i64),
}

impl Scaler {
    /// 10 is KEDA's default threshold.
    pub const ALL: [Self; 7] = [
        Self::Kfresh,
        Self::LagThreshold(10),
        Self::LagThreshold(30),
        Self::LagThreshold(100),
        Self::LagThreshold(300),
        Self::LagThreshold(1000),
        Self::LagThreshold(3000),
    ];
}

impl fmt::Display for Scaler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kfresh => write!(formatter, "kfresh"),
            Self::LagThreshold(threshold) => write!(formatter, "lag-{threshold}"),
        }
    }
}

/// Returns the metric of KEDA's Kafka scaler divided by its target.
pub fn compute_lag_replicas(total_lag: i64, threshold: i64) -> f64 {
    match total_lag / threshold > PARTITION_COUNT.into() {
        true => PARTITION_COUNT.into(),
        false => total_lag as f64 / threshold as f64,
    }
}

/// The autoscalers of one `workload` have the same random phase.
pub fn is_sync_due(workload: &Workload, second: u32) -> bool {
    second % SYNC_PERIOD_SECONDS == workload.seed as u32 % SYNC_PERIOD_SECONDS
}

pub struct Autoscaler {
    pub replica_count: u32,
    /// The score without its `late_seconds`.
    pub score: Score,
    /// `replica_count` in each of the latest seconds.
    recent_counts: [u32; POD_START_SECONDS + 1],
    /// Each recommendation with its time in seconds.
    recommendations: Vec<(u32, u32)>,
}

impl Autoscaler {
    pub fn new() -> Self {
        Self {
            replica_count: INITIAL_MEMBER_COUNT,
            score: Score::default(),
            recent_counts: [INITIAL_MEMBER_COUNT; _],
            recommendations: vec![(0, INITIAL_MEMBER_COUNT)],
        }
    }

    /// `replicas` is the metric divided by its target, or `None` if the metric is unavailable.
    pub fn reconcile_replicas(&mut self, replicas: Option<f64>, time: u32) {
        let Some(replicas) = replicas else { return };
        let current = self.replica_count;
        let recommendation = match (replicas / f64::from(current) - 1.0).abs() <= TOLERANCE {
            true => current,
            false => replicas.ceil() as u32,
        };
        (self.recommendations).retain(|(at, _)| at + SCALE_DOWN_STABILIZATION_SECONDS >= time);
        self.recommendations.push((time, recommendation));
        let stabilized = self.recommendations.iter().map(|&(_, count)| count).max();
        let max_count = (2 * current).clamp(4, PARTITION_COUNT);
        self.replica_count = stabilized.unwrap_or(current).clamp(1, max_count);
        self.score.change_count += u32::from(self.replica_count != current);
    }

    /// Returns the number of pods whose consumer has started.
    pub fn advance_one_second(&mut self) -> u32 {
        self.score.replica_seconds += self.replica_count;
        self.recent_counts.rotate_right(1);
        self.recent_counts[0] = self.replica_count;
        self.recent_counts.into_iter().fold(u32::MAX, u32::min)
    }
}
