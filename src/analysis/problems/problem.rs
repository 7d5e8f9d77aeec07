//! One problem: its condition, its subject and its stable id.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::audit::AuditSnapshot;
use crate::model::diagnosis::Diagnosis;
use crate::model::keys::{ResizeSnapshot, SkewCause, SplitSnapshot};
use crate::model::{
    AlertRouting, Name, Partition, Reason, Severity, SubscriptionSnapshot, TopicSnapshot,
    UnavailablePartition, Violation, labelled,
};

labelled! {
    /// The kinds up to `policy_invalid` concern the whole cluster, and have no owner.
    #[derive(PartialOrd, Ord)]
    pub enum ProblemKind {
        ClusterUnreachable = "cluster_unreachable",
        BrokersUnreachable = "brokers_unreachable",
        PartitionsUnavailable = "partitions_unavailable",
        UnmeasuredGroups = "unmeasured_groups",
        PolicyInvalid = "policy_invalid",
        OpenTransaction = "open_transaction",
        LateGroup = "late_group",
        UnknownGroup = "unknown_group",
        TopicUnavailable = "topic_unavailable",
        HotPartition = "hot_partition",
        SplitKeys = "split_keys",
        NullKeys = "null_keys",
        Resize = "resize",
        Silence = "silence",
        OpenGaps = "open_gaps",
        DegradedAudit = "degraded_audit",
        Violation = "violation",
    }
}

/// A problem's kind, with the values that describe it.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    ClusterUnreachable,
    BrokersUnreachable,
    PartitionsUnavailable(&'a [UnavailablePartition]),
    UnmeasuredGroups {
        reason: Reason,
        group_count: usize,
    },
    PolicyInvalid(&'a str),
    OpenTransaction(&'a Diagnosis),
    LateGroup(&'a SubscriptionSnapshot),
    UnknownGroup(Option<Reason>),
    TopicUnavailable(&'a [UnavailablePartition]),
    HotPartition(&'a TopicSnapshot, Partition, SkewCause),
    SplitKeys(SplitSnapshot),
    NullKeys {
        ratio: f64,
    },
    Resize(&'a ResizeSnapshot),
    Silence {
        seconds: f64,
        max_seconds: f64,
    },
    OpenGaps {
        count: u64,
    },
    /// `None` if the audit has no result.
    AuditBehind(Option<&'a AuditSnapshot>),
    AuditPartial {
        coverage: f64,
    },
    Violation(&'a Violation),
}

impl<'a> Condition<'a> {
    pub fn get_kind(self) -> ProblemKind {
        match self {
            Self::ClusterUnreachable => ProblemKind::ClusterUnreachable,
            Self::BrokersUnreachable => ProblemKind::BrokersUnreachable,
            Self::PartitionsUnavailable(_) => ProblemKind::PartitionsUnavailable,
            Self::UnmeasuredGroups { .. } => ProblemKind::UnmeasuredGroups,
            Self::PolicyInvalid(_) => ProblemKind::PolicyInvalid,
            Self::OpenTransaction(_) => ProblemKind::OpenTransaction,
            Self::LateGroup(_) => ProblemKind::LateGroup,
            Self::UnknownGroup(_) => ProblemKind::UnknownGroup,
            Self::TopicUnavailable(_) => ProblemKind::TopicUnavailable,
            Self::HotPartition(..) => ProblemKind::HotPartition,
            Self::SplitKeys(_) => ProblemKind::SplitKeys,
            Self::NullKeys { .. } => ProblemKind::NullKeys,
            Self::Resize(_) => ProblemKind::Resize,
            Self::Silence { .. } => ProblemKind::Silence,
            Self::OpenGaps { .. } => ProblemKind::OpenGaps,
            Self::AuditBehind(_) | Self::AuditPartial { .. } => ProblemKind::DegradedAudit,
            Self::Violation(_) => ProblemKind::Violation,
        }
    }

    pub fn get_cause(self) -> Option<&'a str> {
        match self {
            Self::UnmeasuredGroups { reason, .. } => Some(reason.as_str()),
            Self::UnknownGroup(reason) => reason.map(Reason::as_str),
            Self::OpenTransaction(diagnosis) => Some(diagnosis.cause.as_str()),
            Self::LateGroup(subscription) => Some(subscription.get_late_cause()?.as_str()),
            Self::HotPartition(_, _, cause) => Some(cause.as_str()),
            Self::SplitKeys(split) => Some(split.cause.as_str()),
            Self::AuditBehind(_) => Some("audit_behind"),
            Self::AuditPartial { .. } => Some("audit_partial"),
            Self::Violation(violation) => Some(&violation.rule),
            _ => None,
        }
    }
}

/// A hash of a problem's kind and subject, so it is equal across polls, restarts and replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ProblemId(u64);

impl fmt::Display for ProblemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

pub struct Problem<'a> {
    pub id: ProblemId,
    pub condition: Condition<'a>,
    pub severity: Severity,
    pub owner: Option<&'a Name>,
    pub topic: Option<&'a Name>,
    pub group: Option<&'a Name>,
    /// Set only for a late or unknown group.
    pub subscription: Option<&'a SubscriptionSnapshot>,
    pub explained_by: Option<ProblemId>,
}

impl<'a> Problem<'a> {
    pub(super) fn for_cluster(condition: Condition<'a>, severity: Severity) -> Self {
        Self {
            id: compute_problem_id(condition, None, None),
            condition,
            severity,
            owner: None,
            topic: None,
            group: None,
            subscription: None,
            explained_by: None,
        }
    }

    pub(super) fn new(
        condition: Condition<'a>,
        routing: &'a AlertRouting,
        topic: Option<&'a Name>,
        group: Option<&'a Name>,
    ) -> Self {
        Self {
            id: compute_problem_id(condition, topic, group),
            condition,
            severity: routing.severity,
            owner: Some(&routing.owner),
            topic,
            group,
            subscription: None,
            explained_by: None,
        }
    }

    pub fn get_partition(&self) -> Option<Partition> {
        match self.condition {
            Condition::HotPartition(_, partition, _) => Some(partition),
            Condition::TopicUnavailable([only]) => Some(only.partition),
            Condition::LateGroup(subscription) => Some(subscription.assessment?.partition),
            _ => None,
        }
    }
}

pub(super) fn compute_problem_id(
    condition: Condition,
    topic: Option<&Name>,
    group: Option<&Name>,
) -> ProblemId {
    // Distinguishes the problems of one kind that a subject can have at the same time.
    let (variant, seed) = match condition {
        Condition::HotPartition(_, partition, _) => (None, partition.0.into()),
        Condition::LateGroup(_) | Condition::UnknownGroup(_) | Condition::SplitKeys(_) => (None, 0),
        _ => (condition.get_cause(), 0),
    };
    let parts = [
        Some(condition.get_kind().as_str()),
        variant,
        topic.map(|topic| &**topic),
        group.map(|group| &**group),
    ];
    ProblemId(parts.iter().fold(seed, |hash, part| {
        xxh3_64_with_seed(part.unwrap_or_default().as_bytes(), hash)
    }))
}
