use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Monotonic time in milliseconds, equal to the wall clock at start-up. Convert it with
/// [`ClockOffset::to_wall_time`] for output. In JSON it is in seconds.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(into = "f64", from = "f64")]
#[schema(value_type = f64, description = "Seconds since the epoch.")]
pub struct Time(pub i64);

/// A wall-clock timestamp in milliseconds since the epoch. A record's timestamp is set by its
/// producer, and may have any value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

/// The wall clock minus [`Time`], in milliseconds: the sum of the clock's steps since start-up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClockOffset(pub i64);

impl ClockOffset {
    pub fn to_monotonic_time(self, timestamp: Timestamp) -> Time {
        Time(timestamp.0.saturating_sub(self.0))
    }

    pub fn to_timestamp(self, time: Time) -> Timestamp {
        Timestamp(self.to_wall_time(time).0)
    }

    /// For output only: the result is not comparable with a monotonic `Time`.
    pub fn to_wall_time(self, time: Time) -> Time {
        Time(time.0.saturating_add(self.0))
    }
}

impl Time {
    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// Returns the seconds since `earlier`, saturating at 0.
    pub fn seconds_since(self, earlier: Self) -> f64 {
        (self - earlier).as_secs_f64()
    }
}

fn to_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

macro_rules! impl_duration_arithmetic {
    ($name:ident) => {
        /// The difference saturates at zero.
        impl Sub for $name {
            type Output = Duration;
            fn sub(self, earlier: Self) -> Duration {
                Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
            }
        }

        impl Add<Duration> for $name {
            type Output = Self;
            fn add(self, duration: Duration) -> Self {
                Self(self.0.saturating_add(to_millis(duration)))
            }
        }

        impl Sub<Duration> for $name {
            type Output = Self;
            fn sub(self, duration: Duration) -> Self {
                Self(self.0.saturating_sub(to_millis(duration)))
            }
        }
    };
}

impl_duration_arithmetic!(Time);
impl_duration_arithmetic!(Timestamp);

impl From<Time> for f64 {
    fn from(time: Time) -> f64 {
        time.as_seconds()
    }
}

impl From<f64> for Time {
    fn from(seconds: f64) -> Self {
        Self((seconds * 1000.0).round() as i64)
    }
}
