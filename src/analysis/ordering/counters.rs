//! Counters by event type, and the queue of unreported findings.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hashbrown::HashMap;

use super::entity::Entity;
use crate::model::audit::{AuditSnapshot, EventCounts, Undecodable};
use crate::model::keys::{KeyHash, expects_keys};
use crate::model::{Finding, FindingKind, GapState, Name, Offset, Partition, Time};
use crate::policy::TopicPolicy;

/// The number of unreported findings retained for each kind.
const MAX_FINDINGS: usize = 20;
const MAX_EVENT_TYPES: usize = 50;
/// A longer value is not an event type name, and may be payload data.
const MAX_NAME_BYTES: usize = 128;

const UNKNOWN: u8 = 0;
const OTHER: u8 = 1;
const TOMBSTONE: u8 = 2;
const BUILT_IN_LABELS: [&str; 3] = ["unknown", "other", "tombstone"];

/// An event type's counter index (`label`) and lifecycle `state`.
#[derive(Debug, Clone, Copy)]
pub struct EventType {
    label: u8,
    pub state: u16,
}

impl EventType {
    pub const UNKNOWN: Self = Self {
        label: UNKNOWN,
        state: Self::UNTYPED,
    };
    /// The state of a record without an event type. All transitions to and from it are allowed.
    const UNTYPED: u16 = 0;
    /// The state of every type that the lifecycle does not name.
    const UNNAMED: u16 = 1;
}

/// A finding without its formatted text.
#[derive(Debug, Clone, Copy)]
pub struct RawFinding {
    pub kind: FindingKind,
    pub state: Option<GapState>,
    pub at: Time,
    pub partition: Partition,
    pub offset: Offset,
    pub event_type: EventType,
    pub key_hash: Option<KeyHash>,
    pub expected: Option<i64>,
    pub seen: Option<i64>,
    /// The entity's state before this record.
    pub previous_state: u16,
    /// At most the arrival time of the entity's previous record.
    pub previous_at: Time,
    /// The number of unobserved records on other partitions that could refute the finding.
    pub missing_count: u32,
}

/// The findings with the latest arrival times, oldest first.
#[derive(Default)]
pub struct LatestFindings(pub VecDeque<RawFinding>);

impl LatestFindings {
    pub fn add_finding(&mut self, finding: RawFinding) {
        // Partitions are consumed independently, so `finding` may be older than the previous one.
        let index = self.0.partition_point(|other| other.at <= finding.at);
        self.0.insert(index, finding);
        if self.0.len() > MAX_FINDINGS {
            self.0.pop_front();
        }
    }
}

pub struct AuditCounters {
    pub policy: Arc<TopicPolicy>,
    counts: Vec<(Name, EventCounts)>,
    types: HashMap<Box<[u8]>, EventType>,
    /// Indexed by state: its name, and the states that may follow if the policy limits them.
    states: Vec<(String, Option<Vec<u16>>)>,
    named_states: HashMap<Box<[u8]>, u16>,
    pub split_keys: u64,
    closed_gaps: u64,
    pub undecodable: BTreeMap<Undecodable, u64>,
    findings: BTreeMap<FindingKind, LatestFindings>,
}

impl AuditCounters {
    pub fn new(policy: Arc<TopicPolicy>) -> Self {
        let mut states = vec![(String::new(), None); 2];
        let mut named_states = HashMap::new();
        let transitions = &policy.transitions;
        for name in transitions.keys().chain(transitions.values().flatten()) {
            if states.len() <= Entity::MAX_STATE.into()
                && !named_states.contains_key(name.as_bytes())
            {
                named_states.insert(Box::from(name.as_bytes()), states.len() as u16);
                states.push((name.clone(), None));
            }
        }
        for (name, next) in &mut states[2..] {
            let state = |name: &String| named_states.get(name.as_bytes()).copied();
            *next = transitions
                .get(name)
                .and_then(|names| names.iter().map(state).collect());
        }
        Self {
            policy,
            counts: BUILT_IN_LABELS
                .map(|name| (name.into(), EventCounts::default()))
                .into(),
            types: HashMap::new(),
            states,
            named_states,
            split_keys: 0,
            closed_gaps: 0,
            undecodable: BTreeMap::new(),
            findings: BTreeMap::new(),
        }
    }

    /// Increments the counter of event type `name`.
    #[inline]
    pub fn count_event(&mut self, name: Option<&[u8]>, tombstone: bool) -> EventType {
        let event_type = match name {
            Some(name) => self
                .types
                .get(name)
                .copied()
                .unwrap_or_else(|| self.register_event_type(name)),
            None => EventType {
                label: if tombstone { TOMBSTONE } else { UNKNOWN },
                state: EventType::UNTYPED,
            },
        };
        self.counts[usize::from(event_type.label)].1.events += 1;
        event_type
    }

    fn register_event_type(&mut self, name: &[u8]) -> EventType {
        let state = self
            .named_states
            .get(name)
            .map_or(EventType::UNNAMED, |&state| state);
        let mut event_type = EventType {
            label: OTHER,
            state,
        };
        if self.types.len() < MAX_EVENT_TYPES
            && name.len() <= MAX_NAME_BYTES
            && let Ok(text) = str::from_utf8(name)
        {
            let built_in = BUILT_IN_LABELS.iter().position(|&label| label == text);
            event_type.label = built_in.unwrap_or_else(|| {
                self.counts.push((text.into(), EventCounts::default()));
                self.counts.len() - 1
            }) as u8;
            self.types.insert(name.into(), event_type);
        }
        event_type
    }

    #[inline]
    pub fn allows_transition(&self, from: u16, to: u16) -> bool {
        let (_, next) = &self.states[usize::from(from)];
        to == EventType::UNTYPED || next.as_ref().is_none_or(|next| next.contains(&to))
    }

    pub fn count_undecodable_record(&mut self, reason: Undecodable) {
        *self.undecodable.entry(reason).or_default() += 1;
    }

    pub fn record_finding(&mut self, finding: RawFinding) {
        let (_, counts) = &mut self.counts[usize::from(finding.event_type.label)];
        match finding.kind {
            FindingKind::SequenceGap => counts.gaps += 1,
            FindingKind::GapClosed => self.closed_gaps += 1,
            FindingKind::OutOfOrder => counts.out_of_order += 1,
            FindingKind::Duplicate => counts.duplicates += 1,
            FindingKind::InvalidTransition => counts.invalid_transitions += 1,
            FindingKind::NullKey => counts.null_keys += 1,
            FindingKind::BlankKey => counts.blank_keys += 1,
            FindingKind::KeyMismatch => counts.key_mismatches += 1,
            FindingKind::KeySplit => self.split_keys += 1,
            _ => {}
        }
        let is_keyless = matches!(finding.kind, FindingKind::NullKey | FindingKind::BlankKey);
        // Per-key checks are declared on this topic, so it counts as mostly keyed.
        if is_keyless && !expects_keys(self.policy.key_required, true) {
            return;
        }
        // `GapTracker` queues gaps, since their state can still change.
        if finding.kind != FindingKind::SequenceGap {
            let latest = self.findings.entry(finding.kind).or_default();
            latest.add_finding(finding);
        }
    }

    pub fn build_snapshot(&self) -> AuditSnapshot {
        let observed = self.counts.iter().filter(|(_, counts)| counts.events > 0);
        let undecodable = self.undecodable.iter();
        AuditSnapshot {
            event_types: observed.cloned().collect(),
            split_keys: self.split_keys,
            closed_gaps: self.closed_gaps,
            undecodable: undecodable
                .map(|(reason, &count)| (reason.as_str().into(), count))
                .collect(),
            ..AuditSnapshot::default()
        }
    }

    /// Returns the findings since the last call, except gaps.
    pub fn take_findings(&mut self) -> Vec<RawFinding> {
        let queues = std::mem::take(&mut self.findings).into_values();
        queues.flat_map(|latest| latest.0).collect()
    }

    /// Returns `raw_findings` with their text, oldest first.
    pub fn format_findings(&self, raw_findings: Vec<RawFinding>, topic: &Name) -> Vec<Finding> {
        let to_finding = |finding: RawFinding| Finding {
            state: finding.state,
            partition: Some(finding.partition),
            offset: Some(finding.offset),
            key_hash: finding.key_hash,
            event_type: Some(self.counts[usize::from(finding.event_type.label)].0.clone()),
            expected: finding.expected,
            seen: finding.seen,
            detail: Some(self.describe_finding(&finding)),
            ..Finding::new(finding.kind, finding.at, topic.clone())
        };
        let findings = raw_findings.into_iter().map(to_finding);
        let mut findings: Vec<_> = findings.map(Finding::with_derived_fields).collect();
        findings.sort_by_key(|finding| (finding.at, finding.partition, finding.offset));
        findings
    }

    fn describe_finding(&self, finding: &RawFinding) -> String {
        let topic_policy = &self.policy;
        let mut text = match finding.kind {
            FindingKind::SequenceGap => "Versions were skipped.".into(),
            FindingKind::GapClosed => "The last missing version of a gap arrived.".into(),
            FindingKind::OutOfOrder => "This version arrived after a later one.".into(),
            FindingKind::Duplicate => "This version arrived again.".into(),
            FindingKind::InvalidTransition => {
                let (previous, _) = &self.states[usize::from(finding.previous_state)];
                format!("This event type may not follow {previous}.")
            }
            FindingKind::NullKey => "The record has no key.".into(),
            FindingKind::BlankKey => "The record's key is blank.".into(),
            FindingKind::KeyMismatch => "The record's key is not the payload's entity id.".into(),
            _ => String::from(
                "The entity has records on another partition too. This record is the misrouted one.",
            ),
        };
        let policy = match finding.kind {
            FindingKind::SequenceGap => Some(("Gap policy", &topic_policy.gap_policy)),
            FindingKind::Duplicate => Some(("Duplicate policy", &topic_policy.duplicate_policy)),
            _ => None,
        };
        for (title, description) in policy
            .into_iter()
            .chain([("Scope", &topic_policy.ordering_scope)])
        {
            if let Some(description) = description {
                text += &format!(" {title}: {description}.");
            }
        }
        text
    }
}
