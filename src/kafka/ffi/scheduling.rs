//! The scheduling policy of threads that exchange messages with librdkafka.

/// Sets `SCHED_BATCH` for this thread and the threads that it spawns, so that a woken thread does
/// not preempt its waker. CPU weight is unchanged. Keeps a non-default policy, and ignores errors
/// such as a seccomp denial.
pub fn set_batch_scheduling() {
    #[cfg(target_os = "linux")]
    // SAFETY: both calls affect only this thread, and a zeroed `sched_param` is valid.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
    }
}
