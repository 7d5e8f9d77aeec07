//! The time that a subscription spends within its freshness objective.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::labelled;

labelled! {
    pub enum FreshnessState {
        Within = "within",
        Exceeded = "exceeded",
        Unknown = "unknown",
    }
}

/// The time in each state since kfresh started.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Slo)]
pub struct SloSnapshot {
    /// The policy's `freshnessTarget`, as a ratio.
    pub target: f64,
    /// The state at the latest poll.
    pub state: FreshnessState,
    pub within_seconds: f64,
    pub exceeded_seconds: f64,
    pub unknown_seconds: f64,
}

impl SloSnapshot {
    pub fn list_seconds(&self) -> [(FreshnessState, f64); 3] {
        [
            (FreshnessState::Within, self.within_seconds),
            (FreshnessState::Exceeded, self.exceeded_seconds),
            (FreshnessState::Unknown, self.unknown_seconds),
        ]
    }
}
