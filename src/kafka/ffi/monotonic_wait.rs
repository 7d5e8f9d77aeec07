//! Replaces two of glibc's C11 functions, so that librdkafka's timeouts use monotonic time.
//!
//! librdkafka passes wall-clock deadlines to `cnd_timedwait`, so a backward step of the clock would
//! extend every wait in progress by the size of the step. In glibc, `cnd_t` is `pthread_cond_t` and
//! `mtx_t` is `pthread_mutex_t`, so the other C11 functions work on these unchanged.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::time::Duration;

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, pthread_cond_t, pthread_mutex_t, timespec};

/// Converts an errno value to `thrd_success`, `thrd_timedout` or `thrd_error` of threads.h.
fn convert_errno_to_thrd_status(errno: c_int) -> c_int {
    match errno {
        0 => 0,
        libc::ETIMEDOUT => 4,
        _ => 2,
    }
}

fn convert_timespec(time: timespec) -> Duration {
    Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec as u32)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = timespec::default();
    // SAFETY: the call writes only to `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    convert_timespec(time)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cnd_init(condition: *mut pthread_cond_t) -> c_int {
    let mut attributes = MaybeUninit::uninit();
    // SAFETY: the caller passes a writable `cnd_t`. glibc's attributes own no resource.
    convert_errno_to_thrd_status(unsafe {
        libc::pthread_condattr_init(attributes.as_mut_ptr());
        libc::pthread_condattr_setclock(attributes.as_mut_ptr(), CLOCK_MONOTONIC);
        libc::pthread_cond_init(condition, attributes.as_ptr())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cnd_timedwait(
    condition: *mut pthread_cond_t,
    mutex: *mut pthread_mutex_t,
    wall_deadline: &timespec,
) -> c_int {
    let timeout = convert_timespec(*wall_deadline).saturating_sub(read_clock(CLOCK_REALTIME));
    let deadline = read_clock(CLOCK_MONOTONIC) + timeout;
    let deadline = timespec {
        tv_sec: deadline.as_secs() as _,
        tv_nsec: deadline.subsec_nanos() as _,
    };
    // SAFETY: the caller passes a condition from `cnd_init` and a mutex that it holds.
    convert_errno_to_thrd_status(unsafe {
        libc::pthread_cond_timedwait(condition, mutex, &deadline)
    })
}
