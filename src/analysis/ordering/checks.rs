//! The ordering checks of one record against the state of its entity.

use super::auditor::{Auditor, DeferredKind};
use super::counters::RawFinding;
use super::entity::{Entity, Flag};
use super::record::{RecordContext, RecordPosition};
use super::version_step::{VersionStep, apply_step, classify_step};
use crate::model::FindingKind;
use crate::model::audit::{Body, Change, Event, KeyState, Undecodable};

impl Auditor {
    /// Returns the table key of `entity`. Never 0, which marks an empty slot.
    #[inline]
    pub(super) fn hash_entity_id(&self, entity: &[u8]) -> u64 {
        self.hasher.compute_fast_hash(entity).max(1)
    }

    /// Must be called in offset order per partition. `id` is the result of `hash_entity_id`.
    pub(super) fn check_event(&mut self, position: RecordPosition, event: &Event, id: Option<u64>) {
        let is_tombstone = event.body == Body::Tombstone;
        let context = RecordContext {
            position,
            event,
            event_type: self.counters.count_event(event.event_type, is_tombstone),
        };
        self.advance_partition(position);
        if event.change == Change::Truncate {
            self.last_table_truncate_at = self.last_table_truncate_at.max(Some(position.at));
        }
        if matches!(event.change, Change::Truncate | Change::Message) {
            return;
        }
        if let Some(kind) = context.get_key_fault() {
            self.has_key_mismatches |= kind == FindingKind::KeyMismatch;
            self.report_finding(kind, &context, None);
        }

        let decode_error = match (event.body, event.key, id) {
            (Body::Undecodable(reason), _, _) | (_, KeyState::Unreadable(reason), None) => {
                Some(reason)
            }
            _ => None,
        };
        // With key mismatches, the key of an undecodable record may not be its entity id.
        if id.is_none() || (decode_error.is_some() && self.has_key_mismatches) {
            self.has_unobserved_records = true;
            self.partitions[position.partition.as_index()].add_unattributed_record(position);
        }
        let entity = id.map(|id| self.locate_entity(&context, id));
        let was_evicted = entity.is_some_and(|(_, was_evicted)| was_evicted);
        self.count_coverage(event, decode_error, was_evicted);
        let Some((index, _)) = entity else { return };
        if decode_error.is_some() {
            self.has_unobserved_records = true;
            self.table.get_at(index).set_flag(Flag::Unobserved, true);
        } else {
            self.check_version(&context, index);
        }
        let entity = self.table.get_at(index);
        (entity.partition, entity.offset) = (position.partition.0 as u16, position.offset.0 as u32);
    }

    /// Returns the table index of the entity `id`, which is added if absent, and whether its state
    /// was probably evicted.
    #[inline]
    fn locate_entity(&mut self, context: &RecordContext, id: u64) -> (usize, bool) {
        let Some(index) = self.table.find_index(id) else {
            return self.add_entity(context, id);
        };
        let entity = self.table.get_at(index);
        if entity.has_flag(Flag::Idle) {
            entity.set_flag(Flag::Idle, false);
            self.eviction.count_sampled_return();
        }
        self.check_partition(context, index);
        (index, false)
    }

    fn add_entity(&mut self, context: &RecordContext, id: u64) -> (usize, bool) {
        let position = context.position;
        self.evict_idle_entities();
        let may_be_evicted = self.eviction.filter.may_contain_id(id);
        let mut entity = Entity::default();
        entity.id = id;
        (entity.partition, entity.offset) = (position.partition.0 as u16, position.offset.0 as u32);
        entity.set_flag(Flag::Empty, true);
        entity.set_flag(Flag::Incomplete, may_be_evicted || self.gaps.has_entity(id));
        if self.partitions[position.partition.as_index()].is_near_boundary(position) {
            entity.forget_state();
        }
        if context.get_key_fault().is_some() {
            entity.set_flag(Flag::InvalidKey, true);
            self.store_invalid_first_record(context, id);
        }
        let was_evicted = self.eviction.is_return_estimated(may_be_evicted);
        (self.table.insert(entity), was_evicted)
    }

    /// A record is unchecked if the field of any declared check is missing; other checks still run.
    fn count_coverage(
        &mut self,
        event: &Event,
        decode_error: Option<Undecodable>,
        was_evicted: bool,
    ) {
        let has_lifecycle = !self.counters.policy.transitions.is_empty();
        let reason = match event.key {
            _ if decode_error.is_some() => decode_error,
            // These records have no fields, so they do not affect coverage.
            _ if event.body == Body::Tombstone && event.change != Change::Snapshot => return,
            KeyState::NoRow => return,
            KeyState::Unreadable(reason) => Some(reason),
            _ if has_lifecycle && event.event_type.is_none() => Some(Undecodable::NoEventType),
            _ => None,
        };
        if let Some(reason) = reason {
            self.counters.count_undecodable_record(reason);
        }
        let is_field_missing = matches!(
            reason,
            Some(Undecodable::NoKeyField | Undecodable::NoEventType)
        );
        if decode_error.is_some() || is_field_missing || event.entity.is_none() || was_evicted {
            self.unchecked_count += 1;
        } else {
            self.checked_count += 1;
        }
    }

    #[inline]
    fn check_version(&mut self, context: &RecordContext, index: usize) {
        let partition = &self.partitions[context.position.partition.as_index()];
        let entity = self.table.get_at(index);
        let previous = *entity;
        let is_split = previous.has_flag(Flag::Split);
        let step = match classify_step(entity, context, partition, &self.wide_positions) {
            // The discarded state may have had a higher version.
            VersionStep::Gap { version, .. }
                if previous.has_flag(Flag::Incomplete)
                    && (self.eviction.filter.may_explain_jump(&previous, version)
                        || self
                            .gaps
                            .has_version_from(previous.id, previous.version + 1)) =>
            {
                VersionStep::Jump
            }
            // The table's truncate event has a null key, so it may be on any partition.
            VersionStep::Back(version)
                if context.event.change == Change::Create
                    && matches!(context.event.body, Body::Version(_))
                    && (self.partitions.len() > 1 || self.last_table_truncate_at.is_some())
                    && !is_split =>
            {
                entity.forget_state();
                apply_step(entity, VersionStep::Baseline, context, partition, None);
                return self.check_repeated_create(context, &previous, version);
            }
            step => step,
        };
        apply_step(entity, step, context, partition, self.started_at);
        if let Some(&position) = context.event.wide_position
            && !matches!(step, VersionStep::Back(_) | VersionStep::Repeat)
        {
            self.wide_positions.0.insert(previous.id, position);
            // From the first position on, the table has a smaller part of the memory limit.
            if self.wide_positions.0.len() == 1 {
                self.limit_table_memory();
            }
        }

        match step {
            VersionStep::Baseline => self.reset_gaps(context, &previous),
            VersionStep::Next if !is_split => self.check_transition(context, &previous),
            VersionStep::Jump => self.add_unobserved_versions(context, &previous),
            VersionStep::Gap {
                version,
                missing_count,
            } => self.open_gap(context, &previous, previous.version, version, missing_count),
            VersionStep::Back(version) if is_split => {
                return self.check_split_version(context, &previous, version);
            }
            VersionStep::Back(version) => {
                return self.check_late_version(context, &previous, version);
            }
            VersionStep::Repeat if !is_split => {
                self.report_finding(FindingKind::Duplicate, context, Some(&previous))
            }
            VersionStep::Next | VersionStep::Repeat => {}
        }
        // A gap outlives the discarded state of its entity, so any step can fill it.
        if previous.has_flag(Flag::Incomplete)
            && let Body::Version(version) = context.event.body
            && self.fill_gap(context, &previous, version) == Some(true)
        {
            self.report_finding(FindingKind::OutOfOrder, context, None);
        }
    }

    #[inline]
    fn check_transition(&mut self, context: &RecordContext, previous: &Entity) {
        if self
            .counters
            .allows_transition(previous.get_state(), context.event_type.state)
        {
            return;
        }
        let finding = self.build_finding(FindingKind::InvalidTransition, context, Some(previous));
        match context.event.body {
            _ if context.event.change == Change::Create => {
                self.defer_finding(previous.id, DeferredKind::UnlessTruncated(finding))
            }
            // Consecutive versions exclude an intermediate record on another partition.
            Body::Version(_) => self.counters.record_finding(finding),
            _ => self.defer_finding(previous.id, DeferredKind::UnlessSplit(finding)),
        }
    }

    pub(super) fn report_finding(
        &mut self,
        kind: FindingKind,
        context: &RecordContext,
        previous: Option<&Entity>,
    ) {
        self.counters
            .record_finding(self.build_finding(kind, context, previous));
    }

    pub(super) fn build_finding(
        &self,
        kind: FindingKind,
        context: &RecordContext,
        previous: Option<&Entity>,
    ) -> RawFinding {
        let RecordPosition {
            partition,
            offset,
            at,
        } = context.position;
        let seen = match context.event.body {
            Body::Version(version) | Body::Position(version, _) => Some(version),
            _ => None,
        };
        let previous_at = previous.and_then(|entity| {
            self.partitions[usize::from(entity.partition)].get_earliest_arrival(entity)
        });
        RawFinding {
            kind,
            state: None,
            at,
            partition,
            offset,
            event_type: context.event_type,
            key_hash: context
                .event
                .entity
                .map(|entity| self.hasher.compute_hmac(entity)),
            expected: seen
                .and(previous)
                .map(|entity| entity.version.saturating_add(1)),
            seen,
            previous_state: previous.map_or(0, Entity::get_state),
            previous_at: previous_at.unwrap_or(at).min(at),
            missing_count: 1,
        }
    }
}
