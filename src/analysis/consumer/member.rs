//! Tracks one lagging member over all of its partitions. A consumer processes its partitions
//! sequentially, so one partition's commit alone shows neither its rate nor a stall.

use super::partition::GroupPartitionState;
use super::throughput::{Capacity, DEFAULT_BATCH_RECORDS, ThroughputEstimator};
use crate::analysis::log::{Arrival, PartitionLog};
use crate::model::Time;
use crate::model::diagnosis::{LagTrend, Throughput};

/// The number of missed commit cycles after which a member's throughput estimate is stale.
const MAX_MISSED_CYCLES: f64 = 2.0;
/// A commit made just after a poll can leave older offsets pending, although the member is idle.
/// Saturation takes more of them than this, and than arrive in half a poll interval.
const MIN_SATURATED_BACKLOG: f64 = 10.0;

/// One poll's totals over a member's partitions.
#[derive(Default)]
pub struct PollTotals {
    pub assignment_hash: u64,
    pub consumed: f64,
    produced: f64,
    lag: f64,
    /// True if a record that existed at the previous poll is still pending.
    pub has_backlog: bool,
    /// True if the member committed, and had no spare capacity before the commit.
    pub is_saturated: bool,
    /// The latest lower bound on the arrival time of a newly committed record.
    fetched_after: Option<Time>,
    /// True if a partition has had a new owner, or was blocked, since the previous poll.
    pub has_resumed: bool,
}

impl PollTotals {
    pub fn add_partition(&mut self, state: &GroupPartitionState, log: &PartitionLog, since: Time) {
        let Some(sample) = state.get_sample() else {
            return;
        };
        let (consumed, produced) = (f64::from(state.consumed), f64::from(state.produced));
        self.consumed += consumed;
        self.produced += produced;
        let Some(position) = state.get_position() else {
            return;
        };
        let next = (log.probe_cache).find_next_record(log.clamp_to_log_start(position));
        let lag = (sample.high_watermark - next.offset).max(0) as f64;
        self.lag += lag;
        self.has_backlog |= lag > produced;
        let backlog = state.backlog.as_deref();
        self.has_resumed |= backlog.is_some_and(|backlog| backlog.resumed_at >= Some(since));
        if consumed > 0.0 {
            // A few older offsets may be a control record, or records in flight at the commit.
            self.is_saturated |= lag - produced > (consumed / 10.0).max(1.0) || state.was_queued;
            if let Arrival::Within(arrival) = log.history.find_arrival(position + -1) {
                self.fetched_after = self.fetched_after.max(Some(arrival.earliest));
            }
        }
    }
}

/// A member with a backlog. A group without exclusive assignments counts as one member.
#[derive(Debug)]
pub struct MemberProgress {
    pub assignment_hash: u64,
    pub estimator: ThroughputEstimator,
    /// The time of the latest commit, or of the start of the backlog.
    pub progressed_at: Time,
    /// The lag at `progressed_at`, and the offsets appended since.
    lag_at_commit: f64,
    produced_since_commit: f64,
    has_committed: bool,
    /// True if the member had no spare capacity before its latest commit.
    was_saturated_at_commit: bool,
    /// True if the latest poll observed a commit.
    has_new_commit: bool,
    /// False if the backlog predates monitoring, so that the member may have been stalled for long.
    is_start_observed: bool,
    /// A commit of any record that arrived after this time proves another fetch.
    fetched_at: Time,
    /// The capacity measured for this member. If `None`, `throughput` uses the group's capacity.
    pub capacity: Option<Capacity>,
    /// A lower bound on the consume rate between the latest two commits.
    pub min_cycle_rate: f64,
    /// The latest throughput estimate, which may be stale.
    last_throughput: Option<Throughput>,
    /// The expected time from the latest commit to the next.
    cycle_seconds: Option<f64>,
    /// `None` without a commit cycle, or if the next commit is overdue.
    pub throughput: Option<Throughput>,
    pub catch_up_seconds: Option<f64>,
}

impl MemberProgress {
    /// `started_at` is when the member began its current batch, if that is known.
    pub fn new(totals: &PollTotals, started_at: Option<Time>, now: Time) -> Self {
        let mut estimator = ThroughputEstimator::default();
        started_at.inspect(|&at| estimator.record_commit(at));
        Self {
            assignment_hash: totals.assignment_hash,
            estimator,
            progressed_at: started_at.unwrap_or(now),
            lag_at_commit: totals.lag - totals.produced,
            produced_since_commit: 0.0,
            has_committed: false,
            was_saturated_at_commit: false,
            has_new_commit: false,
            is_start_observed: started_at.is_some(),
            fetched_at: now,
            capacity: None,
            min_cycle_rate: 0.0,
            last_throughput: None,
            cycle_seconds: None,
            throughput: None,
            catch_up_seconds: None,
        }
    }

    /// Returns true if the poll proves that the member made another fetch.
    pub fn record_poll(&mut self, totals: &PollTotals, seconds: f64, now: Time) -> bool {
        // Commits from before `progressed_at` may be those of a previous owner.
        let has_committed = totals.consumed > 0.0 && self.progressed_at < now;
        let consumed = if has_committed { totals.consumed } else { 0.0 };
        (self.estimator).record_poll(consumed, totals.produced, seconds);
        self.produced_since_commit += totals.produced;
        if totals.is_saturated {
            self.estimator.record_commit(now);
        }
        self.has_new_commit = has_committed;
        if has_committed {
            let min_backlog = (totals.produced / 2.0).max(MIN_SATURATED_BACKLOG);
            self.was_saturated_at_commit =
                totals.is_saturated && totals.lag - totals.produced > min_backlog;
            self.min_cycle_rate = consumed / (now.seconds_since(self.progressed_at) + seconds);
            (self.progressed_at, self.has_committed) = (now, true);
            (self.lag_at_commit, self.produced_since_commit) = (totals.lag, 0.0);
        }
        let has_fetched = totals.fetched_after >= Some(self.fetched_at);
        if has_fetched {
            self.fetched_at = now;
        }
        has_fetched
    }

    /// Members are assumed to have `group_capacity` unless their commits contradict it, because it
    /// is measured over more commits than any single member's capacity.
    pub fn update_throughput(
        &mut self,
        group_capacity: Option<Capacity>,
        poll_interval: f64,
        now: Time,
    ) {
        let capacity = match (self.capacity, group_capacity) {
            (Some(own), Some(group)) if (own.min_rate..=own.max_rate).contains(&group.rate) => {
                Some(Capacity {
                    rate: group.rate,
                    span_seconds: group.span_seconds,
                    ..own
                })
            }
            (own, group) => own.or(group.filter(|_| self.is_start_observed)),
        };
        let previous_trend = self.last_throughput.map(|throughput| throughput.lag_trend);
        self.last_throughput = capacity.and_then(|capacity| {
            (self.estimator).estimate_throughput(capacity, poll_interval, previous_trend)
        });
        self.cycle_seconds = (capacity.zip(self.last_throughput))
            .map(|(capacity, throughput)| capacity.predict_cycle_seconds(throughput.produce_rate));
        let idle_seconds = now.seconds_since(self.progressed_at);
        let timeout = (self.cycle_seconds).map(|cycle| MAX_MISSED_CYCLES * cycle + poll_interval);
        self.throughput = self
            .last_throughput
            .filter(|_| Some(idle_seconds) <= timeout);
        self.catch_up_seconds = self
            .throughput
            .filter(|throughput| throughput.lag_trend == LagTrend::Draining)
            .map(|throughput| {
                // The member's position exceeds its committed offset by up to one commit cycle. If
                // polls are more frequent than commits, a commit is on average half a poll old.
                let cycle_seconds = self.cycle_seconds.unwrap_or(0.0);
                let delay = if cycle_seconds > 1.5 * poll_interval {
                    poll_interval / 2.0
                } else {
                    0.0
                };
                let uncommitted_seconds = (idle_seconds + delay).min(cycle_seconds);
                let commit_lead = self.capacity.map_or(0.0, |capacity| capacity.commit_lead);
                let lag = self.lag_at_commit + commit_lead + self.produced_since_commit
                    - throughput.consume_rate * uncommitted_seconds;
                (lag / (throughput.consume_rate - throughput.produce_rate)).max(poll_interval)
            });
    }

    /// True if the member's backlog is due to its capacity, rather than to missing commits.
    pub fn is_saturated(&self) -> bool {
        self.was_saturated_at_commit && (self.has_new_commit || self.throughput.is_some())
    }

    /// True if the member had a measured commit cycle, and has missed it.
    pub fn is_commit_overdue(&self) -> bool {
        self.throughput.is_none() && self.last_throughput.is_some()
    }

    /// True if the member has not committed since a backlog arrived faster than the usual traffic.
    pub fn is_in_first_batch_of_surge(&self, now: Time, poll_interval: f64) -> bool {
        let seconds = now.seconds_since(self.progressed_at).max(poll_interval);
        let usual_lag = self.produced_since_commit / seconds * poll_interval;
        !self.has_committed
            && self.lag_at_commit > (4.0 * usual_lag).max(DEFAULT_BATCH_RECORDS / 5.0)
    }

    /// True if a batch that takes `seconds` is plausible for this member without a hang.
    pub fn is_batch_duration_plausible(&self, seconds: f64) -> bool {
        match self.cycle_seconds {
            Some(cycle) => cycle >= 0.8 * seconds,
            None => !self.has_committed && self.lag_at_commit >= DEFAULT_BATCH_RECORDS,
        }
    }
}
