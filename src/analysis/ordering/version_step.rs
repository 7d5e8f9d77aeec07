//! Classifies a record's version against the state of its entity, and updates that state.

use super::entity::{Entity, Flag};
use super::partition::PartitionState;
use super::record::RecordContext;
use super::wide_positions::{WIDE_VERSION, WidePositions};
use crate::model::Time;
use crate::model::audit::{Body, Change};

/// How a record's version relates to the stored version of its entity.
#[derive(Clone, Copy, PartialEq)]
pub enum VersionStep {
    /// The record replaces the entity's state, and is not compared with it.
    Baseline,
    /// The next version, as far as can be determined.
    Next,
    /// A later version, where the intermediate versions are not known to be missing.
    Jump,
    /// A later version, where at least `missing_count` intermediate versions are missing.
    Gap {
        version: i64,
        missing_count: u64,
    },
    /// A version at or below the highest observed.
    Back(i64),
    Repeat,
}

#[inline]
pub fn classify_step(
    entity: &Entity,
    context: &RecordContext,
    partition: &PartitionState,
    wide_positions: &WidePositions,
) -> VersionStep {
    let (highest, event) = (entity.version, context.event);
    let compare_wide = || wide_positions.compare_position(event, entity);
    match event.body {
        Body::Tombstone => VersionStep::Baseline,
        _ if entity.has_flag(Flag::Empty) || event.change == Change::Snapshot => {
            VersionStep::Baseline
        }
        Body::Version(version) if version <= highest => VersionStep::Back(version),
        Body::Version(version) if version - 1 == highest => VersionStep::Next,
        // The previous row was deleted without an event, as by a truncate.
        Body::Version(_) if event.change == Change::Create => VersionStep::Baseline,
        Body::Version(_) if entity.has_flag(Flag::Unverified) => VersionStep::Jump,
        Body::Version(version) => {
            let skipped_count = version.abs_diff(highest) - 1;
            match skipped_count.saturating_sub(count_unobserved_records(entity, partition)) {
                0 => VersionStep::Jump,
                missing_count => VersionStep::Gap {
                    version,
                    missing_count,
                },
            }
        }
        Body::Position(position, _) if position < highest => VersionStep::Back(position),
        Body::Position(position, digest) if position == highest && digest == entity.span => {
            VersionStep::Repeat
        }
        Body::WidePosition(_) if compare_wide().is_lt() => VersionStep::Back(WIDE_VERSION),
        Body::WidePosition(digest) if digest == entity.span && compare_wide().is_eq() => {
            VersionStep::Repeat
        }
        _ if count_unobserved_records(entity, partition) > 0 => VersionStep::Jump,
        _ => VersionStep::Next,
    }
}

#[inline]
fn count_unobserved_records(entity: &Entity, partition: &PartitionState) -> u64 {
    match (
        entity.has_flag(Flag::Unobserved),
        entity.has_flag(Flag::Split),
    ) {
        (true, _) => u64::MAX,
        // Offsets of different partitions are not comparable; `resolve_finding` handles this case.
        (_, true) => 0,
        _ => partition.count_unobserved_records(entity),
    }
}

/// `started_at` is the time when the audit started, once that is known.
#[inline]
pub fn apply_step(
    entity: &mut Entity,
    step: VersionStep,
    context: &RecordContext,
    partition: &PartitionState,
    started_at: Option<Time>,
) {
    let RecordContext {
        position, event, ..
    } = *context;
    match step {
        VersionStep::Back(_) | VersionStep::Repeat => {
            // `entity.offset` is about to move past any unobserved records.
            let has_unobserved = count_unobserved_records(entity, partition) > 0;
            return entity.set_flag(Flag::Unobserved, has_unobserved);
        }
        VersionStep::Baseline => set_baseline(entity, context),
        VersionStep::Next if entity.has_flag(Flag::Unverified) => {
            // A retried batch has consecutive versions too.
            let may_be_retry = !entity.has_flag(Flag::Jumped)
                && partition.is_in_retried_batch(position)
                && started_at.is_none_or(|started_at| position.at < started_at);
            entity.set_flag(Flag::Unverified, may_be_retry);
        }
        VersionStep::Jump => entity.set_flag(Flag::Jumped, true),
        VersionStep::Next | VersionStep::Gap { .. } => {}
    }
    match event.body {
        Body::Position(position, digest) => (entity.version, entity.span) = (position, digest),
        Body::WidePosition(digest) => (entity.version, entity.span) = (WIDE_VERSION, digest),
        Body::Version(version) => {
            entity.increase_span(version.abs_diff(entity.version));
            entity.version = version;
        }
        _ => {}
    }
    entity.set_state(context.event_type.state);
    entity.set_flag(Flag::Unobserved, false);
}

#[inline]
fn set_baseline(entity: &mut Entity, context: &RecordContext) {
    let event = context.event;
    entity.span = 0;
    entity.version = match event.body {
        Body::Version(version) => version,
        _ => context.position.at.0,
    };
    entity.set_flag(Flag::Jumped, false);
    entity.set_flag(Flag::Empty, event.body == Body::Tombstone);
    if event.body == Body::Tombstone || event.change == Change::Snapshot {
        entity.set_flag(Flag::Unverified, false);
        entity.set_flag(Flag::Incomplete, event.change == Change::Snapshot);
    }
}
