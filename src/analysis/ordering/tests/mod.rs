mod discarded_state;
mod eviction;
mod key_splits;
mod listing;
mod oracle;
mod rules;
mod unobserved_records;
mod wide_positions;

use std::sync::Arc;

use super::*;
use crate::model::audit::{Body, Change, Event, EventCounts, KeyState, Undecodable};
use crate::model::{Offset, Partition, Time};
use crate::policy::TopicPolicy;
use crate::support::key_hasher::KeyHasher;

const MALFORMED_BODY: Body = Body::Undecodable(Undecodable::Malformed);

/// An auditor and the simulated log that it consumes.
struct Log {
    auditor: Auditor,
    high_watermarks: [i64; 4],
    now: Time,
}

impl Log {
    fn new() -> Self {
        Self::with_policy(TopicPolicy::default())
    }

    fn with_policy(policy: TopicPolicy) -> Self {
        let mut auditor = Auditor::new("cases".into(), Arc::new(policy), KeyHasher::new(b"test"));
        auditor.set_compacted(false);
        (0..4).for_each(|partition| {
            auditor.set_start_boundary(Partition(partition), StartBoundary::None)
        });
        Self {
            auditor,
            high_watermarks: [0; 4],
            now: Time(1_000_000),
        }
    }

    fn add_record(&mut self, partition: usize, entity: &str, event_type: &str, body: Body) {
        let key = match entity {
            "" => KeyState::Null,
            _ => KeyState::Valid,
        };
        let event = Event {
            key,
            entity: Some(entity.as_bytes()).filter(|id| !id.is_empty()),
            event_type: Some(event_type.as_bytes()).filter(|name| !name.is_empty()),
            body,
            wide_position: None,
            change: Change::Update,
        };
        self.add_event(partition, event);
    }

    fn add_event(&mut self, partition: usize, event: Event) {
        let position = RecordPosition {
            partition: Partition(partition as u32),
            offset: Offset(self.high_watermarks[partition]),
            at: self.now,
        };
        self.high_watermarks[partition] += 1;
        let id = event
            .entity
            .map(|entity| self.auditor.hash_entity_id(entity));
        self.auditor.check_event(position, &event, id);
    }

    fn add_versions(&mut self, partition: usize, entity: &str, sequence: &[i64]) {
        for &version in sequence {
            self.add_record(partition, entity, "Updated", Body::Version(version));
        }
    }

    /// Advances the clock by `seconds`, and marks every partition as consumed up to the new time.
    fn advance_time(&mut self, seconds: i64) {
        self.auditor.timestamp_deferred_findings(self.now);
        self.now.0 += seconds * 1000;
        self.auditor
            .resolve_deferred_findings(self.now, Some(self.now));
    }

    fn get_totals(&self) -> EventCounts {
        self.auditor.build_snapshot((0, 0)).sum_counts()
    }

    /// Returns the counts of gaps, out-of-order events, duplicates and open gaps.
    fn get_fault_counts(&self) -> [u64; 4] {
        let (counts, open) = (
            self.get_totals(),
            self.auditor.build_snapshot((0, 0)).open_gaps,
        );
        [counts.gaps, counts.out_of_order, counts.duplicates, open]
    }

    fn flush_and_count_faults(&mut self) -> [u64; 4] {
        self.auditor.flush_deferred_findings();
        self.get_fault_counts()
    }
}
