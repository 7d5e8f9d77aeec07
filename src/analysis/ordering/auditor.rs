//! The ordering state of one topic.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use super::counters::{AuditCounters, RawFinding};
use super::eviction::EvictionState;
use super::gaps::{GapId, GapTracker};
use super::partition::{PartitionState, StartBoundary};
use super::table::EntityTable;
use super::wide_positions::WidePositions;
use crate::model::audit::AuditSnapshot;
use crate::model::{Finding, Name, Partition, Time};
use crate::policy::TopicPolicy;
use crate::support::key_hasher::KeyHasher;

pub enum DeferredKind {
    Gap(GapId),
    /// The finding is confirmed unless the entity is found to be split.
    UnlessSplit(RawFinding),
    /// Like `UnlessSplit`, and a truncate of the source table also refutes it.
    UnlessTruncated(RawFinding),
}

pub struct DeferredFinding {
    pub kind: DeferredKind,
    pub entity: u64,
    /// The start time of the deferral, set by the next call to `timestamp_deferred_findings`.
    pub since: Option<Time>,
}

pub struct Auditor {
    topic: Name,
    pub(super) hasher: KeyHasher,
    pub(super) table: EntityTable,
    pub(super) wide_positions: WidePositions,
    pub(super) eviction: EvictionState,
    pub(super) gaps: GapTracker,
    /// The skipped versions that may have been in unobserved records. They are never confirmed.
    pub(super) unobserved_versions: GapTracker,
    /// The first records of recent entities, where those had an invalid key.
    pub(super) invalid_first_records: HashMap<u64, RawFinding>,
    /// The deferred findings, oldest first.
    pub(super) deferred: VecDeque<DeferredFinding>,
    pub(super) max_gaps: usize,
    pub(super) counters: AuditCounters,
    pub(super) partitions: Vec<PartitionState>,
    pub(super) may_compact: bool,
    /// The number of consumed records.
    pub(super) record_count: i64,
    /// The latest arrival time of a record that follows compacted or skipped offsets.
    pub(super) last_hole_at: Option<Time>,
    /// The latest arrival time of a change event that truncates the source table.
    pub(super) last_table_truncate_at: Option<Time>,
    /// True after any record was skipped or undecodable, or after a tombstone. While true, gaps are
    /// not reported for split entities.
    pub(super) has_unobserved_records: bool,
    /// Whether any key has differed from its entity id.
    pub(super) has_key_mismatches: bool,
    /// The `now` of the first call to `timestamp_deferred_findings`.
    pub(super) started_at: Option<Time>,
    pub(super) checked_count: u64,
    pub(super) unchecked_count: u64,
}

impl Auditor {
    pub fn new(topic: Name, policy: Arc<TopicPolicy>, hasher: KeyHasher) -> Self {
        Self {
            topic,
            hasher,
            table: EntityTable::default(),
            wide_positions: WidePositions::default(),
            eviction: EvictionState::default(),
            gaps: GapTracker::default(),
            unobserved_versions: GapTracker::default(),
            invalid_first_records: HashMap::new(),
            deferred: VecDeque::new(),
            max_gaps: usize::MAX,
            counters: AuditCounters::new(policy),
            partitions: Vec::new(),
            may_compact: true,
            record_count: 0,
            last_hole_at: None,
            last_table_truncate_at: None,
            has_unobserved_records: false,
            has_key_mismatches: false,
            started_at: None,
            checked_count: 0,
            unchecked_count: 0,
        }
    }

    /// Applies the reloaded policy `new` if the existing state is valid for it.
    pub fn try_apply_policy(&mut self, new: &Arc<TopicPolicy>) -> bool {
        let old = &self.counters.policy;
        let is_compatible = old.entity == new.entity
            && old.version == new.version
            && old.sparse_versions == new.sparse_versions
            && old.global_ordering == new.global_ordering
            && old.event_type == new.event_type
            && old.transitions == new.transitions;
        if is_compatible {
            self.counters.policy = new.clone();
        }
        is_compatible
    }

    /// Sets `compacted`. The topic is assumed to be compacted until this is called.
    pub fn set_compacted(&mut self, compacted: bool) {
        self.may_compact = compacted;
    }

    pub fn get_entity_count(&self) -> usize {
        self.table.len()
    }

    pub(super) fn get_partition_mut(&mut self, partition: Partition) -> &mut PartitionState {
        if self.partitions.len() <= partition.as_index() {
            self.partitions
                .resize_with(partition.as_index() + 1, PartitionState::default);
        }
        &mut self.partitions[partition.as_index()]
    }

    pub fn set_start_boundary(&mut self, partition: Partition, boundary: StartBoundary) {
        let state = self.get_partition_mut(partition);
        (state.boundary, state.inferred_at) = (boundary, None);
    }

    /// Whether a key mismatch or a split key indicates that entities span partitions.
    pub(super) fn has_split_entities(&self) -> bool {
        self.partitions.len() > 1 && (self.has_key_mismatches || self.counters.split_keys > 0)
    }

    /// Removes the gaps that were at least `expiry` old at `consumed_until`.
    pub fn expire_gaps(&mut self, consumed_until: Time, expiry: Duration) {
        let cutoff = consumed_until - expiry;
        self.gaps.expire_gaps(cutoff);
        let expired = (self.unobserved_versions).find_gaps(|gap| gap.finding.at <= cutoff);
        self.discard_unobserved_versions(expired);
    }

    /// Returns the cumulative counts of checked and unchecked records.
    pub fn get_progress(&self) -> (u64, u64) {
        (self.checked_count, self.unchecked_count)
    }

    /// Computes coverage over the records since a previous result of [`Self::get_progress`].
    pub fn build_snapshot(&self, (checked_before, unchecked_before): (u64, u64)) -> AuditSnapshot {
        let (checked, unchecked) = (
            self.checked_count - checked_before,
            self.unchecked_count - unchecked_before,
        );
        let unchecked_ratio = unchecked as f64 / (checked + unchecked).max(1) as f64;
        AuditSnapshot {
            open_gaps: self.gaps.get_confirmed_count(),
            coverage: Some(1.0 - unchecked_ratio),
            ..self.counters.build_snapshot()
        }
    }

    /// Returns the latest findings of each kind since the last call, oldest first.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        let mut findings = self.counters.take_findings();
        findings.extend(self.gaps.listing.take_unreported());
        self.counters.format_findings(findings, &self.topic)
    }

    /// Returns the gaps to list, or `None` if no gap has changed since the last call.
    pub fn take_changed_gaps(&mut self) -> Option<Vec<Finding>> {
        let gaps = self.gaps.take_changed_listing()?;
        Some(self.counters.format_findings(gaps, &self.topic))
    }
}
