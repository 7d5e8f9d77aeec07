//! The ground truth of a scenario. Times are in seconds since the start of the run.

use serde::{Deserialize, Serialize};

/// The previous cause is also accepted for this many seconds, since a rate takes two polls to
/// measure.
const TRANSITION_SECONDS: f64 = 30.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Truth {
    /// The group id, which also names the scenario.
    pub group: String,
    pub freshness_seconds: u64,
    pub is_healthy: bool,
    /// Each cause with its start time, in order.
    pub causes: Vec<(f64, String)>,
    /// The time when the backlog was drained, in scenarios whose catch-up estimates are scored.
    pub drained_at: Option<f64>,
    pub scaling: Option<Scaling>,
}

/// The point at which consumers were added to an overloaded group.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scaling {
    pub at: f64,
    /// The member counts at which every member's capacity exceeds its traffic.
    pub sufficient_counts: Vec<u32>,
}

impl Truth {
    pub fn get_cause(&self, time: f64) -> Option<&str> {
        let started = self.causes.iter().rfind(|(start, _)| *start <= time);
        started.map(|(_, cause)| cause.as_str())
    }

    pub fn accepts_cause(&self, time: f64, cause: &str) -> bool {
        [time, time - TRANSITION_SECONDS]
            .iter()
            .any(|&time| self.get_cause(time) == Some(cause))
    }

    pub fn format_causes(&self) -> String {
        let causes = (self.causes.iter()).map(|(start, cause)| format!("{cause} at {start:.0}"));
        causes.collect::<Vec<_>>().join(", ")
    }
}
