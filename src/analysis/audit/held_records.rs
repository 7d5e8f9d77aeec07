//! Copies of the records that wait for a schema, so that retries need no fetch.

use std::cell::RefCell;
use std::ffi::{CStr, CString};

use super::cursor::{FetchPosition, PartitionCursor};
use super::pipeline::AuditPipeline;
use crate::model::{Offset, Partition, Record};

/// Once a topic's copies exceed this size, its other held partitions wait for one of those records.
const MAX_HELD_BYTES: usize = 1 << 20;

struct HeldRecord {
    partition: Partition,
    offset: Offset,
    key: Option<Vec<u8>>,
    payload: Option<Vec<u8>>,
    /// The headers that the decoder read before it needed the schema.
    headers: Vec<(CString, Vec<u8>)>,
}

impl HeldRecord {
    fn count_bytes(&self) -> usize {
        let values = self.headers.iter().map(|(_, value)| value);
        values
            .chain(&self.key)
            .chain(&self.payload)
            .map(Vec::len)
            .sum()
    }

    fn is_schema_pending(&self, pipeline: &mut AuditPipeline) -> bool {
        let record = Record {
            partition: self.partition,
            offset: self.offset,
            timestamp: None,
            key: self.key.as_deref(),
            payload: self.payload.as_deref(),
        };
        pipeline.is_schema_pending(&record, |name| {
            let header = self.headers.iter().find(|(other, _)| **other == *name);
            header.map(|(_, value)| &**value)
        })
    }
}

/// The copies of one topic, at most one for each partition.
#[derive(Default)]
pub struct HeldRecords(Vec<HeldRecord>);

impl HeldRecords {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[cold]
    pub fn add_record<'a>(
        &mut self,
        pipeline: &mut AuditPipeline,
        record: &Record,
        get_header: impl Fn(&CStr) -> Option<&'a [u8]>,
    ) {
        if self.0.iter().map(HeldRecord::count_bytes).sum::<usize>() >= MAX_HELD_BYTES {
            return;
        }
        let headers = RefCell::new(Vec::new());
        pipeline.is_schema_pending(record, |name| {
            get_header(name)
                .inspect(|value| headers.borrow_mut().push((name.to_owned(), value.to_vec())))
        });
        self.0.push(HeldRecord {
            partition: record.partition,
            offset: record.offset,
            key: record.key.map(<[u8]>::to_vec),
            payload: record.payload.map(<[u8]>::to_vec),
            headers: headers.into_inner(),
        });
    }

    /// Advances the schema lookups. If one has ended, pauses each held partition that has no pending
    /// copy, and returns true.
    pub fn release_partitions(
        &mut self,
        pipeline: &mut AuditPipeline,
        cursors: &mut [PartitionCursor],
    ) -> bool {
        let held_count = self.0.len();
        self.0.retain(|record| record.is_schema_pending(pipeline));
        if self.0.len() == held_count {
            return false;
        }
        for (partition, cursor) in (0..).map(Partition).zip(cursors) {
            if let FetchPosition::Held(offset) = cursor.position
                && self.0.iter().all(|record| record.partition != partition)
            {
                cursor.position = FetchPosition::Paused(offset);
            }
        }
        true
    }
}
