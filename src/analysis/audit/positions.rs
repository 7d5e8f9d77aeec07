//! The offset lookups that the partitions of an audited topic need, and their results.

use super::cursor::{FetchPosition, LogOffsets, OffsetQuery, StartKind};
use super::topic::TopicAuditState;
use crate::model::{Name, Partition, Reason, Retention, TopicId};

/// The request for one topic. `monitor::audit` fills in the results.
pub struct TopicLookup {
    pub name: Name,
    pub id: TopicId,
    pub partitions: Vec<PartitionLookup>,
    /// The poller also fetches it, but checking the first records requires `cleanup.policy`.
    pub retention: Option<Retention>,
}

pub struct PartitionLookup {
    pub partition: Partition,
    pub query: OffsetQuery,
    pub result: Result<LogOffsets, Reason>,
}

impl TopicAuditState {
    /// Omits the partitions whose leader did not respond to the latest poll.
    pub fn plan_lookup(&self) -> Option<TopicLookup> {
        let cursors = (0..).map(Partition).zip(&self.cursors);
        let partitions = cursors.filter_map(|(partition, cursor)| match cursor.position {
            FetchPosition::Unresolved(query) if cursor.high_watermark.is_ok() => {
                Some(PartitionLookup {
                    partition,
                    query,
                    result: Err(Reason::Pending),
                })
            }
            _ => None,
        });
        let partitions: Vec<_> = partitions.collect();
        (self.readable && !partitions.is_empty()).then(|| TopicLookup {
            name: self.name.clone(),
            id: self.id,
            partitions,
            retention: None,
        })
    }

    /// Ignores the results that no longer match their partition's position.
    pub fn apply_lookup(&mut self, lookup: &TopicLookup) {
        if lookup.id != self.id {
            return;
        }
        if let Some(retention) = lookup.retention {
            self.set_retention(retention);
        }
        for &PartitionLookup {
            partition,
            query,
            result,
        } in &lookup.partitions
        {
            let cursor = self.cursors.get_mut(partition.as_index());
            let Some(cursor) =
                cursor.filter(|cursor| cursor.position == FetchPosition::Unresolved(query))
            else {
                continue;
            };
            match result {
                Ok(offsets) => {
                    let start_kind = cursor.resolve_position(query, offsets);
                    self.needs_sampling |= matches!(start_kind, StartKind::Initial(_))
                        && cursor.count_remaining_lookback_offsets() > 0;
                    self.needs_assignment = true;
                    self.apply_start_kind(partition, start_kind);
                }
                Err(reason) => cursor.error = Some(reason),
            }
        }
    }

    fn apply_start_kind(&mut self, partition: Partition, start_kind: StartKind) {
        let Some(pipeline) = &mut self.pipeline else {
            return;
        };
        let (auditor, topic) = (pipeline.flush_records_to_auditor(), &*self.name);
        match start_kind {
            StartKind::Initial(boundary) => auditor.set_start_boundary(partition, boundary),
            StartKind::Continued => {}
            StartKind::Deleted(lost) => {
                tracing::warn!(
                    topic,
                    partition = partition.0,
                    lost,
                    "audit fetch offset is out of range"
                );
                auditor.skip_records(&[partition], lost);
            }
            StartKind::UnreadableBatch(lost) => {
                tracing::warn!(
                    topic,
                    partition = partition.0,
                    lost,
                    "the audit skipped an unreadable batch"
                );
                auditor.skip_unreadable_batch(partition, lost);
            }
            StartKind::Truncated(offset) => {
                tracing::warn!(
                    topic,
                    partition = partition.0,
                    offset = offset.0,
                    "the audit resumes at a log truncation"
                );
                auditor.truncate_partition(partition, offset);
            }
        }
    }
}
