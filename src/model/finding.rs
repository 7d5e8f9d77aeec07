use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::keys::KeyHash;
use super::{Name, Offset, Partition, Time, labelled};

labelled! {
    #[derive(PartialOrd, Ord)]
    pub enum FindingKind {
        SequenceGap = "sequence_gap",
        GapClosed = "gap_closed",
        OutOfOrder = "out_of_order",
        Duplicate = "duplicate",
        InvalidTransition = "invalid_transition",
        NullKey = "null_key",
        BlankKey = "blank_key",
        KeyMismatch = "key_mismatch",
        KeySplit = "key_split",
        /// A consumer that requires ordering sent a record to its retry or dead-letter topic.
        Retry = "diversion",
        /// Like `Retry`, but other groups use the same retry topic.
        SharedRetry = "shared_diversion",
        Resize = "resize",
        Rewind = "rewind",
        Expired = "expired",
        /// A new leader lacks offsets that consumers could already read.
        Truncation = "truncation",
    }
}

labelled! {
    pub enum GapState {
        Open = "open",
        /// Every missing version arrived.
        Closed = "closed",
        /// The missing versions are no longer awaited, for example after `--gap-expiry`.
        Expired = "expired",
    }
}

/// A one-time event, as opposed to a persistent state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// A URL-safe id that is equal on replicas and after a restart.
    pub id: String,
    pub kind: FindingKind,
    /// Set only for a gap.
    pub state: Option<GapState>,
    /// The record's arrival time, or the time when the change was observed.
    pub at: Time,
    #[schema(value_type = String)]
    pub topic: Name,
    #[schema(value_type = Option<String>)]
    pub group: Option<Name>,
    pub partition: Option<Partition>,
    pub offset: Option<Offset>,
    pub key_hash: Option<KeyHash>,
    #[schema(value_type = Option<String>)]
    pub event_type: Option<Name>,
    /// The expected version, or the partition count before a resize.
    pub expected: Option<i64>,
    /// The actual version, or the partition count after a resize.
    pub seen: Option<i64>,
    /// `expected` as a string, since JavaScript rounds numbers above 2^53.
    pub expected_text: Option<String>,
    /// `seen` as a string.
    pub seen_text: Option<String>,
    /// A human-readable description. Never contains a key or payload.
    pub detail: Option<String>,
}

impl Finding {
    pub fn new(kind: FindingKind, at: Time, topic: Name) -> Self {
        Self {
            id: String::new(),
            kind,
            state: None,
            at,
            topic,
            group: None,
            partition: None,
            offset: None,
            key_hash: None,
            event_type: None,
            expected: None,
            seen: None,
            expected_text: None,
            seen_text: None,
            detail: None,
        }
    }

    /// Sets `id`, and the text of each version that has none.
    pub fn with_derived_fields(self) -> Self {
        let format_version = |version: Option<i64>| version.map(|version| version.to_string());
        Self {
            id: self.compute_id(),
            expected_text: self.expected_text.or(format_version(self.expected)),
            seen_text: self.seen_text.or(format_version(self.seen)),
            ..self
        }
    }

    /// Hashes only what every process observes identically, which excludes `at`, `expected` and
    /// `key_hash`.
    fn compute_id(&self) -> String {
        // These kinds can repeat at one offset, and then differ only in `detail`.
        let can_repeat = matches!(self.kind, FindingKind::Rewind | FindingKind::Expired);
        let detail = self.detail.as_ref().filter(|_| can_repeat);
        // The version is not always known for a split entity's record.
        let seen = self.seen.filter(|_| self.kind != FindingKind::KeySplit);
        let position = (self.partition, self.offset, seen);
        let fields = serde_json::json!([self.kind, self.topic, self.group, position, detail]);
        let hash = xxhash_rust::xxh3::xxh3_64(fields.to_string().as_bytes());
        format!("{hash:016x}")
    }
}
