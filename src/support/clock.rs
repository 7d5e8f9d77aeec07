//! The only module that reads a clock.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::model::{ClockOffset, Time, Timestamp};

/// The minimum clock step. A smaller change of the offset is rounding error.
const MIN_STEP_MILLIS: i64 = 5;

/// Makes `Time` equal to the wall clock at start-up.
static ORIGIN: LazyLock<i64> = LazyLock::new(|| read_wall_clock().0 - read_monotonic_millis());
static OFFSET: AtomicI64 = AtomicI64::new(0);

/// Monotonic time, for durations and deadlines. It includes suspend, and no step of the wall clock
/// affects it.
pub fn now() -> Time {
    Time(*ORIGIN + read_monotonic_millis())
}

/// Monotonic time for intervals below the millisecond resolution of [`now`].
#[allow(clippy::disallowed_methods, reason = "this is the clock module")]
pub fn read_instant() -> Instant {
    Instant::now()
}

/// The wall clock, for token expiry and signatures.
#[allow(clippy::disallowed_methods, reason = "this is the clock module")]
pub fn read_wall_clock() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp(since_epoch.unwrap_or_default().as_millis() as i64)
}

/// Measures the wall clock minus [`now`]. The result changes only when the wall clock is stepped.
pub fn measure_offset() -> ClockOffset {
    loop {
        let (before, wall, after) = (now().0, read_wall_clock().0, now().0);
        let cached_offset = OFFSET.load(Relaxed);
        if (before - MIN_STEP_MILLIS..=after + MIN_STEP_MILLIS).contains(&(wall - cached_offset)) {
            return ClockOffset(cached_offset);
        }
        // Otherwise the thread was preempted between the reads, and the difference is imprecise.
        if after - before <= 1 {
            _ = OFFSET.compare_exchange(cached_offset, wall - after, Relaxed, Relaxed);
        }
    }
}

#[allow(unsafe_code, reason = "std's Instant excludes suspend")]
fn read_monotonic_millis() -> i64 {
    #[cfg(target_os = "linux")]
    const CLOCK: libc::clockid_t = libc::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    let mut time = libc::timespec::default();
    // SAFETY: the call writes only to `time`.
    unsafe { libc::clock_gettime(CLOCK, &mut time) };
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32).as_millis() as i64
}
