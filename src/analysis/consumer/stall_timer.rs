//! Measures how long a partition has waited for a commit, excluding time that has another cause.

use std::time::Duration;

use super::backlog::MAX_SKIPPED_FETCHES;
use super::partition::GroupPartitionState;
use crate::model::{GroupPartitionSnapshot, Time};

impl GroupPartitionState {
    /// Returns the seconds for which a record has been pending and the commit unchanged.
    pub fn compute_seconds_without_commit(&self, age: f64, now: Time) -> f64 {
        self.commit
            .map_or(0.0, |commit| now.seconds_since(commit.changed_at).min(age))
    }

    /// Returns the time since which records have been pending and the commit unchanged.
    pub fn get_pending_start_time(&self, snapshot: &GroupPartitionSnapshot, now: Time) -> Time {
        let first_append_at = self
            .uncommitted
            .as_ref()
            .and_then(|state| state.first_append_at);
        let age = snapshot.age.map_or(f64::MAX, |age| age.seconds);
        first_append_at
            .unwrap_or(now - Duration::from_secs_f64(self.compute_seconds_without_commit(age, now)))
    }

    /// Returns the part of `compute_seconds_without_commit` that is not attributed to another
    /// cause.
    pub fn compute_wait_seconds(&self, age: f64, now: Time) -> f64 {
        let deferred_at = self
            .backlog
            .as_ref()
            .and_then(|backlog| backlog.deferred_at);
        self.compute_seconds_without_commit(
            deferred_at.map_or(age, |at| now.seconds_since(at).min(age)),
            now,
        )
    }

    /// Returns the part of `compute_wait_seconds` since the partition was assigned to its owner.
    pub fn compute_active_wait_seconds(&self, age: f64, now: Time) -> f64 {
        let resumed_at = self.backlog.as_ref().and_then(|backlog| backlog.resumed_at);
        self.compute_wait_seconds(
            resumed_at.map_or(age, |at| now.seconds_since(at).min(age)),
            now,
        )
    }

    pub fn has_resumed_since_commit(&self) -> bool {
        let changed_at = self.commit.map(|commit| commit.changed_at);
        (self.backlog.as_ref()).is_some_and(|backlog| backlog.resumed_at >= changed_at)
    }

    /// Records that the partition's member committed other partitions, and not this partition.
    pub fn record_sibling_commit(&mut self, is_saturated: bool, has_fetched: bool, now: Time) {
        if let Some(backlog) = &mut self.backlog {
            backlog.skipped_fetches = backlog.skipped_fetches.saturating_add(has_fetched.into());
            backlog.is_queued = (backlog.is_queued || is_saturated) && !backlog.is_skipped();
            if backlog.is_skipped() {
                backlog.deferred_at = backlog.deferred_at.min(backlog.resumed_at);
            } else if is_saturated {
                backlog.deferred_at = Some(now);
            }
        } else if let Some(state) = self
            .uncommitted
            .as_mut()
            .filter(|state| state.first_append_at.is_some())
        {
            state.skipped_fetches = state.skipped_fetches.saturating_add(has_fetched.into());
            if is_saturated && state.skipped_fetches <= MAX_SKIPPED_FETCHES {
                self.restart_first_commit_timer(now);
            }
        }
    }

    /// Restarts the wait of a partition that has records and no commit.
    pub fn restart_first_commit_timer(&mut self, now: Time) {
        if let Some(state) = &mut self.uncommitted {
            state.first_append_at = state.first_append_at.and(Some(now));
        }
    }
}
