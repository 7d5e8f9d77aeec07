//! The engine's inputs and outputs.

use std::sync::Arc;

use crate::analysis::audit::AuditTarget;
use crate::model::audit::AuditReport;
use crate::model::keys::{KeySample, SampleRequest};
use crate::model::{
    ClockOffset, EpochQuery, Finding, GroupOffsets, Name, Offset, Partition, Poll, Probe,
    ProbeOutcome, Reason, Retention, Time, Transaction, TransactionQuery,
};
use crate::policy::Policy;

/// One step of a poll. The caller executes it and applies the observation of the same name.
pub enum Request {
    /// Fetch metadata, groups, committed offsets and high watermarks.
    Poll(PollRequest),
    /// Fetch the end offsets of the leader epochs that ended before `poll`.
    EpochEndOffsets {
        poll: Poll,
        queries: Vec<EpochQuery>,
    },
    /// Add log start offsets to `poll`. `partitions` holds the index of a topic in `poll` and a
    /// partition of that topic.
    LogStartOffsets {
        poll: Poll,
        partitions: Vec<(usize, Partition)>,
    },
    /// Fetch the committed offsets of `groups` again. A log start offset in `poll` exceeds those
    /// offsets, which is either data loss or a race with the consumer.
    CommittedOffsets { poll: Arc<Poll>, groups: Vec<Name> },
    /// Fetch the last stable offsets of these partitions.
    Transactions(Vec<TransactionQuery>),
    /// Fetch the retention settings of these topics.
    Retention(Vec<Name>),
}

pub struct PollRequest {
    pub policy: Arc<Policy>,
    /// The topics of other shards that the pipelines of this shard read, sorted.
    pub foreign_topics: Vec<Name>,
}

pub enum Observation {
    Poll(Poll),
    /// No broker responded to `Request::Poll`.
    PollFailed {
        started: Time,
        ended: Time,
        error: String,
    },
    /// One result for each query, with `None` where the leader does not know the epoch.
    EpochEndOffsets {
        poll: Poll,
        queries: Vec<EpochQuery>,
        results: Vec<Result<Option<Offset>, Reason>>,
    },
    LogStartOffsets(Poll),
    CommittedOffsets(Vec<GroupOffsets>),
    /// One result for each query, with `None` where no transaction is open.
    Transactions {
        queries: Vec<TransactionQuery>,
        results: Vec<Result<Option<Transaction>, Reason>>,
    },
    Retention(Vec<(Name, Result<Retention, Reason>)>),
    /// Some of the probes of a [`FetchJob`], with one outcome for each.
    Probes {
        probes: Vec<Probe>,
        outcomes: Vec<ProbeOutcome>,
        at: Time,
    },
    /// The last result of a [`FetchJob`], which completes it.
    KeySamples {
        samples: Vec<KeySample>,
        at: Time,
    },
    Audit {
        report: Box<AuditReport>,
        at: Time,
    },
    Finding(Finding),
    /// The current difference between the wall clock and monotonic time.
    ClockOffset(ClockOffset),
    /// A reloaded policy. After an error, the previous policy stays active.
    Policy(Result<Arc<Policy>, String>),
}

/// The records to fetch after a poll, in order of priority. At most one job is in progress.
pub struct FetchJob {
    pub probes: Vec<Probe>,
    pub samples: Vec<SampleRequest>,
}

/// The work that an evaluation asks the caller to start.
pub struct Actions {
    pub fetch_job: Option<FetchJob>,
    /// Replaces the set of audited topics. `Some` once after each successful poll.
    pub audit_targets: Option<Vec<AuditTarget>>,
    /// The findings since the previous evaluation, to be logged.
    pub findings: Vec<Arc<Finding>>,
}
