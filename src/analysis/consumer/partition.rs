//! The lag samples and age estimation of one group on one partition.

use std::sync::Arc;

use super::backlog::Backlog;
use super::commit::{CommitChange, CommitTracker};
use super::share::ShareState;
use crate::analysis::log::{self, Arrival, PartitionLog, PendingRecord, RetainedRanges};
use crate::analysis::{MAX_FAILED_POLLS, PollTiming};
use crate::model::{Age, AgeMethod, BrokerId, Member, Offset, Partition, Reason, Time};

/// A committed offset and a high watermark from the same poll, as required to compute lag.
#[derive(Debug, Clone, Copy)]
pub struct LagSample {
    pub commit: Option<Offset>,
    pub high_watermark: Offset,
    pub at: Time,
}

/// The most recently reported age.
#[derive(Debug, Clone, Copy)]
struct ReportedAge {
    offset: Offset,
    seconds: f64,
    at: Time,
}

impl ReportedAge {
    /// Matches no offset, and is smaller than an `Option`.
    const NONE: Self = Self {
        offset: Offset(-1),
        seconds: 0.0,
        at: Time(0),
    };
}

#[derive(Debug)]
pub struct UncommittedState {
    first_high_watermark: Offset,
    /// The time when the high watermark first exceeded `first_high_watermark`.
    pub first_append_at: Option<Time>,
    /// The same count as in `Backlog`.
    pub skipped_fetches: u8,
}

#[derive(Debug)]
pub struct GroupPartitionState {
    pub partition: Partition,
    pub commit: Option<CommitTracker>,
    /// The share group state from which `commit` is derived. `None` for other group types.
    pub share: Option<Box<ShareState>>,
    /// The assigned member. If several are assigned the partition, the member with the lowest id.
    pub owner: Option<Arc<Member>>,
    pub has_multiple_owners: bool,
    pub backlog: Option<Box<Backlog>>,
    /// The reason why the latest poll produced no sample.
    pub failure: Option<Reason>,
    failed_polls: u8,
    sample: Option<LagSample>,
    /// Consecutive polls with the same committed offset and non-zero lag.
    pub unchanged_polls: u8,
    /// `Some` while the group has no committed offset on the partition.
    pub uncommitted: Option<Box<UncommittedState>>,
    reported_age: ReportedAge,
    /// The offset that the latest evaluation requests a probe for.
    pub probe_offset: Option<Offset>,
    /// True if the age depends on the timestamp of a record that predates the watermark history.
    pub uses_old_timestamp: bool,
    /// The offsets committed and appended between the latest two samples.
    pub consumed: u32,
    pub produced: u32,
    /// True if the partition was queued behind its member's other partitions until the latest
    /// commit.
    pub was_queued: bool,
    /// True if an open transaction or a broker outage prevented progress at the latest evaluation.
    pub is_blocked: bool,
}

impl GroupPartitionState {
    pub fn new(partition: Partition) -> Self {
        Self {
            partition,
            commit: None,
            share: None,
            owner: None,
            has_multiple_owners: false,
            backlog: None,
            failure: Some(Reason::Pending),
            failed_polls: 0,
            sample: None,
            unchanged_polls: 0,
            uncommitted: None,
            reported_age: ReportedAge::NONE,
            probe_offset: None,
            uses_old_timestamp: false,
            consumed: 0,
            produced: 0,
            was_queued: false,
            is_blocked: false,
        }
    }

    /// `share_lag` is present for a share group, and `offset` is then its start offset.
    pub fn apply_commit(
        &mut self,
        offset: Option<Offset>,
        share_lag: Option<Result<i64, Reason>>,
        coordinator: Option<BrokerId>,
        log: Option<&PartitionLog>,
        at: Time,
        timing: PollTiming,
    ) -> CommitChange {
        let previous_sample = self.sample;
        let was_queued = self
            .backlog
            .as_ref()
            .is_some_and(|backlog| backlog.is_queued);
        let result = match (offset, share_lag) {
            (Some(start_offset), Some(Ok(lag))) => {
                self.update_share_state(start_offset, lag, log).map(Some)
            }
            // Stored state does not revert to uninitialized, so the broker failed to read it.
            (_, Some(Err(Reason::Uncommitted))) if self.share.is_some() => {
                Err(Reason::NoCoordinator)
            }
            (_, Some(Err(reason))) if reason != Reason::Uncommitted => Err(reason),
            _ => {
                self.share = None;
                Ok(offset)
            }
        };
        // A share group's coordinator only forwards the state, which another broker stores.
        let coordinator = coordinator.filter(|_| share_lag.is_none());
        let change = match result {
            Ok(offset) => self.update_commit(offset, coordinator, log, at),
            Err(reason) => {
                self.record_poll_failure(reason);
                CommitChange::Unchanged
            }
        };
        (self.consumed, self.produced, self.was_queued) = (0, 0, was_queued);
        if let (Some(previous), Some(sample), Some(log)) = (previous_sample, self.sample, log) {
            self.record_deltas(previous, sample, log, timing);
        }
        change
    }

    fn record_deltas(
        &mut self,
        previous: LagSample,
        sample: LagSample,
        log: &PartitionLog,
        timing: PollTiming,
    ) {
        let to_count = |offsets: i64| offsets.clamp(0, u32::MAX.into()) as u32;
        self.produced = to_count(sample.high_watermark - previous.high_watermark);
        if let Some((from, to)) = previous.commit.zip(sample.commit) {
            // Offsets that retention deleted, or that do not exist yet, were not consumed.
            self.consumed = to_count(to.min(sample.high_watermark) - log.clamp_to_log_start(from));
        }
        if let Some(backlog) = &mut self.backlog {
            backlog.record_poll(
                self.consumed.into(),
                self.produced.into(),
                sample.at.seconds_since(previous.at),
                timing.window.as_secs_f64(),
            );
            if self.consumed > 0 {
                (backlog.skipped_fetches, backlog.is_queued) = (0, false);
            }
        }
    }

    pub fn get_owner_id(&self) -> Option<&str> {
        Some(&self.owner.as_ref()?.id)
    }

    /// Returns true if the owner changed.
    pub fn set_owner(&mut self, owner: Option<&Arc<Member>>, now: Time) -> bool {
        let has_changed =
            self.owner.as_ref().map(|member| &member.id) != owner.map(|member| &member.id);
        self.owner = owner.cloned();
        if let Some(backlog) = self
            .backlog
            .as_mut()
            .filter(|_| has_changed && owner.is_some())
        {
            (backlog.resumed_at, backlog.skipped_fetches) = (Some(now), 0);
        }
        has_changed
    }

    /// Returns the committed offset, or else the first offset appended since monitoring began.
    pub fn get_position(&self) -> Option<Offset> {
        let first_offset = self
            .uncommitted
            .as_ref()
            .map(|state| state.first_high_watermark);
        self.get_sample()?.commit.or(first_offset)
    }

    /// True if an offset that existed at the previous poll is not committed.
    pub fn is_behind(&self) -> bool {
        (self.get_sample().zip(self.get_position())).is_some_and(|(sample, position)| {
            sample.high_watermark - position > self.produced.into()
        })
    }

    /// True if the latest evaluation found a commit, no backlog, and no record to fetch.
    pub fn is_up_to_date(&self) -> bool {
        self.commit.is_some()
            && self.backlog.is_none()
            && self.probe_offset.is_none()
            && !self.uses_old_timestamp
    }

    /// Returns the position to use as the committed offset.
    fn update_share_state(
        &mut self,
        start_offset: Offset,
        lag: i64,
        log: Option<&PartitionLog>,
    ) -> Result<Offset, Reason> {
        let high_watermark = log.map_or(
            Err(Reason::NotFound),
            PartitionLog::get_current_high_watermark,
        )?;
        let previous_high_watermark = self.sample.map(|sample| sample.high_watermark);
        let state = ShareState::new(
            self.share.as_deref(),
            start_offset,
            lag,
            previous_high_watermark,
            high_watermark,
        );
        if let Some(commit) = self.commit.as_mut().filter(|_| !state.is_rewound) {
            commit.apply_upper_bound(state.position);
            if let Some(previous) = self
                .sample
                .as_mut()
                .and_then(|sample| sample.commit.as_mut())
            {
                *previous = state.position.min(*previous);
            }
        }
        **self.share.get_or_insert_with(|| Box::new(state)) = state;
        Ok(state.position)
    }

    fn update_commit(
        &mut self,
        offset: Option<Offset>,
        coordinator: Option<BrokerId>,
        log: Option<&PartitionLog>,
        at: Time,
    ) -> CommitChange {
        if offset.is_some_and(|offset| offset.0 < 0) {
            (self.failure, self.sample) = (Some(Reason::InvalidCommit), None);
            return CommitChange::Unchanged;
        }
        let high_watermark = log.map_or(
            Err(Reason::NotFound),
            PartitionLog::get_current_high_watermark,
        );
        let change = match (&mut self.commit, offset) {
            (Some(commit), Some(offset)) => {
                commit.update_offset(offset, coordinator, high_watermark.ok(), at)
            }
            (commit, offset) => {
                // The first commit on a partition previously observed without one is a change.
                let has_changed = self.uncommitted.is_some();
                *commit = offset.map(|offset| CommitTracker::new(offset, coordinator, at));
                commit
                    .iter_mut()
                    .for_each(|commit| commit.has_changed = has_changed);
                CommitChange::Unchanged
            }
        };
        if matches!(
            change,
            CommitChange::Rewound(_) | CommitChange::BelowMaximum
        ) {
            (self.backlog, self.reported_age) = (None, ReportedAge::NONE);
        }
        let high_watermark = match high_watermark {
            Ok(high_watermark) => high_watermark,
            Err(reason) => {
                self.record_poll_failure(reason);
                return change;
            }
        };
        let has_lag = |sample: LagSample| {
            sample
                .commit
                .is_some_and(|commit| commit < sample.high_watermark)
        };
        let is_unchanged = self
            .sample
            .is_some_and(|last| last.commit == offset && has_lag(last));
        self.unchanged_polls = if is_unchanged {
            self.unchanged_polls.saturating_add(1)
        } else {
            0
        };
        (self.failure, self.failed_polls, self.sample) = (
            None,
            0,
            Some(LagSample {
                commit: offset,
                high_watermark,
                at,
            }),
        );
        if offset.is_some() {
            self.uncommitted = None;
        } else {
            let state = self.uncommitted.get_or_insert_with(|| {
                Box::new(UncommittedState {
                    first_high_watermark: high_watermark,
                    first_append_at: None,
                    skipped_fetches: 0,
                })
            });
            let has_appends = high_watermark > state.first_high_watermark;
            state.first_append_at = state.first_append_at.or(has_appends.then_some(at));
        }
        change
    }

    pub fn record_poll_failure(&mut self, reason: Reason) {
        (self.failure, self.failed_polls) = (Some(reason), self.failed_polls.saturating_add(1));
    }

    /// Returns the latest sample, unless it is stale.
    pub fn get_sample(&self) -> Option<LagSample> {
        self.sample.filter(|_| self.failed_polls < MAX_FAILED_POLLS)
    }

    /// Returns the committed offset if it has lag and did not change in the latest poll.
    pub fn get_unchanged_commit(&self) -> Option<Offset> {
        let (commit, sample) = (self.commit?, self.get_sample()?);
        let is_unchanged = !commit.has_changed || commit.changed_at < sample.at;
        (is_unchanged && commit.offset < sample.high_watermark).then_some(commit.offset)
    }

    /// Estimates the age of the next record at `commit`, and sets `probe_offset` if a probe would
    /// improve it. `commit_interval` is the group's usual time between commits, in seconds.
    pub fn estimate_age(
        &mut self,
        log: &PartitionLog,
        commit: Offset,
        sample: LagSample,
        commit_interval: f64,
        can_fetch: bool,
        timing: PollTiming,
    ) -> Option<PendingRecord> {
        let Some(mut pending) =
            log::find_pending_record(log, commit, sample.high_watermark, sample.at)
        else {
            self.reported_age = ReportedAge {
                offset: commit,
                seconds: 0.0,
                at: sample.at,
            };
            return None;
        };
        self.uses_old_timestamp = pending.interval.is_none()
            && (pending.next.timestamp.is_some() || !pending.next.is_fetched);
        self.probe_offset = self
            .should_probe(log, &pending, sample, commit_interval, timing)
            .then_some(pending.next.offset);

        let (age, offset) = (&mut pending.age, pending.next.offset);
        if let Some(share) = self
            .share
            .as_ref()
            .filter(|share| share.finished_offset < commit)
        {
            let oldest = log::find_pending_record(
                log,
                share.finished_offset,
                sample.high_watermark,
                sample.at,
            );
            age.at_most = (oldest
                .and_then(|oldest| oldest.age.at_most)
                .zip(age.at_most))
            .map(|(oldest, newest)| oldest.max(newest));
        }
        let reported = self.reported_age;
        match age.method {
            // A refined estimate must not decrease the age of the same record.
            AgeMethod::Observed | AgeMethod::ObservedRecord if reported.offset == offset => {
                age.seconds = age
                    .seconds
                    .max(reported.seconds)
                    .min(age.at_most.unwrap_or(f64::MAX));
            }
            // Reuse the reported age, or a consumer of old records has none between a poll and its
            // probe.
            AgeMethod::LowerBound
                if can_fetch
                    && !pending.next.is_fetched
                    && reported.seconds > 0.0
                    && sample.at - reported.at < timing.interval * 2 =>
            {
                *age = Age {
                    seconds: reported.seconds.max(age.at_least),
                    method: AgeMethod::Carried,
                    ..*age
                };
            }
            _ => {}
        }
        if !matches!(age.method, AgeMethod::Carried | AgeMethod::LowerBound) {
            self.reported_age = ReportedAge {
                offset,
                seconds: age.seconds,
                at: sample.at,
            };
        }
        Some(pending)
    }

    fn should_probe(
        &self,
        log: &PartitionLog,
        pending: &PendingRecord,
        sample: LagSample,
        commit_interval: f64,
        timing: PollTiming,
    ) -> bool {
        if pending.next.is_fetched {
            return false;
        }
        let Some(interval) = pending.interval else {
            return true;
        };
        let (age, poll_interval) = (pending.age.seconds, timing.interval.as_secs_f64());
        let is_imprecise = interval.latest.seconds_since(interval.earliest)
            > (1.5 * poll_interval).max(age / 100.0);
        // The offset may be a control record, with the next data record much newer or absent.
        let is_idle = log.history.get_last_change_time() < Some(sample.at);
        let is_commit_overdue = self.unchanged_polls > 0
            && (is_idle || self.compute_wait_seconds(age, sample.at) > 1.5 * commit_interval);
        let may_be_control_record = age > poll_interval
            && (log.has_holes != Some(false) || pending.next.offset + 1 == interval.end);
        is_imprecise || is_commit_overdue || may_be_control_record
    }

    /// Returns `compute_active_wait_seconds` as of the latest sample.
    pub fn get_last_wait_seconds(&self) -> f64 {
        self.sample.map_or(0.0, |sample| {
            self.compute_active_wait_seconds(self.reported_age.seconds, sample.at)
        })
    }

    /// Extends `ranges` with the history and probe results that this group needs from `log`.
    pub fn add_retained_ranges(
        &self,
        log: &PartitionLog,
        has_members: bool,
        ranges: &mut RetainedRanges,
    ) {
        let Some(commit) = self.commit else {
            let first = self
                .uncommitted
                .as_ref()
                .map_or(ranges.from, |state| state.first_high_watermark);
            ranges.from = ranges.from.min(first);
            return;
        };
        // The reported sample may be older than `commit`.
        let from = self
            .sample
            .and_then(|sample| sample.commit)
            .map_or(commit.offset, |sampled| sampled.min(commit.offset));
        let next = log
            .probe_cache
            .find_next_record(log.clamp_to_log_start(commit.offset))
            .offset;
        let predates_history = matches!(log.history.find_arrival(next), Arrival::Before(_));
        let oldest = (self.share.as_ref()).map_or(from, |share| share.finished_offset.min(from));
        ranges.from = ranges.from.min(log.clamp_to_log_start(oldest));
        if has_members || commit.has_changed || !predates_history {
            ranges.precise_from = ranges.precise_from.min(from);
        }
        if !log.probe_cache.is_empty() {
            let retains_read_ahead =
                self.unchanged_polls < 2 && (predates_history || log.has_holes == Some(true));
            let end = match retains_read_ahead {
                true => log.find_read_ahead_end(next),
                false => next,
            };
            ranges.probe_ranges.push(from..=end);
        }
    }
}
