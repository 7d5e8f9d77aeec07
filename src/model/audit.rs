//! Results of the ordering audit of a topic.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::keys::KeySample;
use super::position::WidePosition;
use super::{Finding, Name, Time, TopicId, labelled};

/// The audit's output, sent at most once per poll for each topic.
#[derive(Debug, Clone)]
pub struct AuditReport {
    pub topic: Name,
    pub topic_id: TopicId,
    pub snapshot: Arc<AuditSnapshot>,
    /// Findings since the previous report. Bounded, but includes the latest finding of each kind.
    pub findings: Vec<Finding>,
    /// The gaps to list, with their current states. `None` if unchanged since the previous report.
    pub gaps: Option<Vec<Finding>>,
    /// Keys consumed since the previous report, which replace a separate key sample.
    pub keys: Option<KeySample>,
}

/// Counters are cumulative since start-up.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AuditSnapshot {
    pub event_types: Vec<(Name, EventCounts)>,
    pub split_keys: u64,
    pub open_gaps: u64,
    pub closed_gaps: u64,
    /// Record counts by `Undecodable` reason.
    pub undecodable: Vec<(Name, u64)>,
    pub coverage: Option<f64>,
    pub lag_seconds: Option<f64>,
    /// The factor of `coverage` that is due to a shortened lookback, while it is below 1.
    pub history_ratio: Option<f64>,
    /// True until the lookback has been consumed.
    pub is_rebuilding: bool,
    pub checks: AuditChecks,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct EventCounts {
    pub events: u64,
    pub null_keys: u64,
    pub blank_keys: u64,
    pub key_mismatches: u64,
    pub gaps: u64,
    pub out_of_order: u64,
    pub duplicates: u64,
    pub invalid_transitions: u64,
}

/// The checks that a topic's policy configures.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct AuditChecks {
    pub gaps: bool,
    /// Out-of-order and duplicate versions.
    pub order: bool,
    pub transitions: bool,
    pub key_match: bool,
}

/// A count is null if its check is not configured.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[schema(as = EventCounts)]
pub struct CheckedCounts {
    pub events: u64,
    pub null_keys: u64,
    pub blank_keys: u64,
    pub key_mismatches: Option<u64>,
    pub gaps: Option<u64>,
    pub out_of_order: Option<u64>,
    pub duplicates: Option<u64>,
    pub invalid_transitions: Option<u64>,
}

impl AuditChecks {
    pub fn select_counts(self, counts: &EventCounts) -> CheckedCounts {
        CheckedCounts {
            events: counts.events,
            null_keys: counts.null_keys,
            blank_keys: counts.blank_keys,
            key_mismatches: self.key_match.then_some(counts.key_mismatches),
            gaps: self.gaps.then_some(counts.gaps),
            out_of_order: self.order.then_some(counts.out_of_order),
            duplicates: self.order.then_some(counts.duplicates),
            invalid_transitions: self.transitions.then_some(counts.invalid_transitions),
        }
    }
}

impl AuditSnapshot {
    /// Returns each event type with its counts.
    pub fn iter_checked_counts(&self) -> impl Iterator<Item = (Name, CheckedCounts)> {
        let event_types = self.event_types.iter();
        event_types.map(|(name, counts)| (name.clone(), self.checks.select_counts(counts)))
    }

    /// `None` if gaps are not checked, or while a later record of the lookback may close them.
    pub fn get_open_gaps(&self) -> Option<u64> {
        (self.checks.gaps && !self.is_rebuilding).then_some(self.open_gaps)
    }

    /// Serializes the fields that `kfresh audit --json` prints.
    pub fn serialize_results<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Results<'a> {
            totals: CheckedCounts,
            event_types: Vec<(Name, CheckedCounts)>,
            split_keys: u64,
            open_gaps: Option<u64>,
            closed_gaps: Option<u64>,
            undecodable: &'a [(Name, u64)],
            coverage: Option<f64>,
            lag_seconds: Option<f64>,
        }
        let results = Results {
            totals: self.checks.select_counts(&self.sum_counts()),
            event_types: self.iter_checked_counts().collect(),
            split_keys: self.split_keys,
            open_gaps: self.get_open_gaps(),
            closed_gaps: self.checks.gaps.then_some(self.closed_gaps),
            undecodable: &self.undecodable,
            coverage: self.coverage,
            lag_seconds: self.lag_seconds,
        };
        results.serialize(serializer)
    }

    pub fn sum_counts(&self) -> EventCounts {
        let sum = |get_count: fn(&EventCounts) -> u64| {
            self.event_types
                .iter()
                .map(|(_, counts)| get_count(counts))
                .sum()
        };
        EventCounts {
            events: sum(|counts| counts.events),
            null_keys: sum(|counts| counts.null_keys),
            blank_keys: sum(|counts| counts.blank_keys),
            key_mismatches: sum(|counts| counts.key_mismatches),
            gaps: sum(|counts| counts.gaps),
            out_of_order: sum(|counts| counts.out_of_order),
            duplicates: sum(|counts| counts.duplicates),
            invalid_transitions: sum(|counts| counts.invalid_transitions),
        }
    }
}

/// The entity fields decoded from a record.
///
/// Does not implement `Debug`, so that an entity id cannot be logged by accident.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub key: KeyState,
    /// The policy's key field where the payload has it, else the record key.
    pub entity: Option<&'a [u8]>,
    pub event_type: Option<&'a [u8]>,
    pub body: Body,
    /// `Some` if `body` is `WidePosition`.
    pub wide_position: Option<&'a WidePosition>,
    pub change: Change,
}

/// The operation of a Debezium change event.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Change {
    /// An update, or a record that is not a change event.
    #[default]
    Update,
    Create,
    /// A row that may repeat or skip any earlier event, such as a snapshot's read.
    Snapshot,
    Delete,
    /// The deletion of all rows. It has no key.
    Truncate,
    /// A logical decoding message, which concerns no row.
    Message,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KeyState {
    Valid,
    Null,
    Blank,
    /// The key differs from the payload's entity id.
    Mismatch,
    /// The payload is a change event without a row, such as a delete, so it has no entity id.
    NoRow,
    /// The key cannot be compared with an entity id.
    Unreadable(Undecodable),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Body {
    /// The topic policy has no version field.
    Unversioned,
    Version(i64),
    /// A log position or timestamp, and a payload digest that distinguishes a duplicate from two
    /// changes with the same position.
    Position(i64, u32),
    /// The payload digest of a record whose position is `Event::wide_position`.
    WidePosition(u32),
    /// A null payload, or a change event after which the previous version no longer applies.
    Tombstone,
    Undecodable(Undecodable),
}

labelled! {
    /// The reason why a record could not be audited.
    #[derive(PartialOrd, Ord)]
    pub enum Undecodable {
        /// The payload is not JSON, or does not match its schema.
        Malformed = "malformed",
        Oversized = "oversized",
        TooDeep = "too_deep",
        /// The record's batch is corrupt, or too large to decompress.
        UnreadableBatch = "unreadable_batch",
        NoVersion = "no_version",
        /// The version is neither a 64-bit integer nor a log position.
        BadVersion = "bad_version",
        /// The key or the key field is not a scalar.
        Key = "key",
        /// The payload lacks the policy's key field.
        NoKeyField = "no_key_field",
        /// Transitions are declared, and the record has no event type.
        NoEventType = "no_event_type",
        /// The record has a schema id, and no schema registry is configured.
        NoRegistry = "no_registry",
        RegistryUnavailable = "registry_unavailable",
        /// The schema is missing from the registry, or is unusable.
        UnknownSchema = "unknown_schema",
        /// The record has AWS Glue's prefix, and is not JSON.
        GlueFraming = "glue_framing",
        /// The record has Apicurio's 8-byte id or its headers, and is not JSON.
        ApicurioFraming = "apicurio_framing",
    }
}

/// The result of `kfresh audit` for a range of a topic's log.
#[derive(Debug, Clone, Serialize)]
pub struct HistoryReport {
    pub topic: Name,
    /// The start time of the range, or `None` for the whole log.
    pub since: Option<Time>,
    pub entities: usize,
    #[serde(flatten, serialize_with = "AuditSnapshot::serialize_results")]
    pub snapshot: AuditSnapshot,
    /// The number of offsets in the audited range that are at or above the last stable offset.
    pub withheld_offsets: u64,
    /// The error from a failed schema registry lookup.
    pub registry_problem: Option<String>,
    /// The latest findings of each kind, oldest first.
    pub findings: Vec<Finding>,
}
