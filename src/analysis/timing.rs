//! The poll interval and the evaluation window.

use std::time::Duration;

/// A value becomes stale after this many consecutive polls fail to refresh it.
pub const MAX_FAILED_POLLS: u8 = 3;

#[derive(Debug, Clone, Copy)]
pub struct PollTiming {
    pub interval: Duration,
    pub window: Duration,
}
