//! Partition logs, and brokers that respond to the scheduler by Kafka's rules, in simulated time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::read::{FetchOutcome, ReadRequest};
use super::scheduler::Scheduler;
use super::state::FetchState;
use crate::kafka::FetchBudget;
use crate::kafka::admin::fetch::{FetchQuery, FetchReply, FetchedPartition};
use crate::kafka::records::test_log::{CONTROL, TRANSACTIONAL, TestBatch};
use crate::kafka::records::{AbortedTransaction, RecordDetail};
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::*;

const INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct TestLog {
    pub leader: BrokerId,
    /// True if reads from the partition's tiered storage never complete.
    pub is_unresponsive: bool,
    pub high_watermark: i64,
    batches: Vec<(Range<i64>, Vec<u8>)>,
    /// The offsets of records that are not aborted.
    records: BTreeSet<i64>,
    sequences: BTreeMap<i64, i32>,
    open_transactions: BTreeMap<i64, Vec<i64>>,
    /// Each transaction with the offset of its marker.
    aborted: Vec<(AbortedTransaction, i64)>,
}

impl TestLog {
    pub fn append_batch(&mut self, batch: &TestBatch) {
        self.high_watermark = batch.offsets.end;
        (self.batches).push((batch.offsets.clone(), batch.encode_batch()));
        if batch.flags & CONTROL == 0 {
            self.records.extend(batch.offsets.clone());
        }
    }

    /// The batch is part of a transaction if it has a `producer_id`.
    pub fn append_records(&mut self, producer_id: Option<i64>, count: i32, payload_size: usize) {
        let offsets = self.high_watermark..self.high_watermark + i64::from(count);
        let mut batch = TestBatch::new(offsets.clone(), payload_size);
        if let Some(id) = producer_id {
            // The initial sequence number makes long runs wrap.
            let sequence = self.sequences.entry(id).or_insert(i32::MAX - 50);
            (batch.flags, batch.producer_id, batch.base_sequence) = (TRANSACTIONAL, id, *sequence);
            *sequence = sequence.wrapping_add(count) & i32::MAX;
            self.open_transactions
                .entry(id)
                .or_default()
                .extend(offsets);
        }
        self.append_batch(&batch);
    }

    pub fn end_transaction(&mut self, producer_id: i64, is_aborted: bool) {
        let offsets = (self.open_transactions.remove(&producer_id)).unwrap_or_default();
        if let Some(&first) = offsets.first().filter(|_| is_aborted) {
            let transaction = AbortedTransaction {
                producer_id,
                first_offset: Offset(first),
            };
            self.aborted.push((transaction, self.high_watermark));
            offsets
                .iter()
                .for_each(|offset| _ = self.records.remove(offset));
        }
        self.append_batch(&TestBatch {
            flags: TRANSACTIONAL | CONTROL,
            producer_id,
            ..TestBatch::new(self.high_watermark..self.high_watermark + 1, 6)
        });
    }

    pub fn get_last_stable_offset(&self) -> i64 {
        let first_offsets = self.open_transactions.values().map(|offsets| offsets[0]);
        first_offsets.min().unwrap_or(self.high_watermark)
    }

    /// Returns the first committed record at or after `offset`.
    pub fn find_committed_record(&self, offset: i64) -> Option<i64> {
        let next = self.records.range(offset..).next().copied();
        next.filter(|&next| next < self.get_last_stable_offset())
    }

    fn read_bytes(&self, offsets: Range<i64>, max_bytes: usize, is_first: bool) -> Vec<u8> {
        let batches = (self.batches.iter())
            .filter(|(batch, _)| batch.end > offsets.start && batch.end <= offsets.end);
        let (mut bytes, mut limit) = (Vec::new(), max_bytes);
        for (_, batch) in batches.filter(|_| !self.is_unresponsive) {
            if bytes.is_empty() && is_first {
                limit = limit.max(batch.len());
            }
            if bytes.len() >= limit || bytes.is_empty() && batch.len() > limit {
                break;
            }
            bytes.extend_from_slice(batch);
        }
        bytes.truncate(limit);
        bytes
    }
}

/// Each log is partition 0 of a topic whose name is its index.
pub struct TestCluster {
    pub logs: Vec<TestLog>,
    pub request_count: usize,
    pub round_trip_count: usize,
    /// The records that each probe requests. With more than 1, it needs successors.
    pub max_records: usize,
    /// The records returned for all probes.
    pub record_count: usize,
    /// The bytes fetched from each log.
    pub fetched_bytes: Vec<usize>,
    state: FetchState,
    now: Time,
}

impl TestCluster {
    /// `poll_bytes` is the budget of one poll.
    pub fn new(logs: Vec<TestLog>, poll_bytes: u64) -> Self {
        let budget = FetchBudget {
            bytes_per_second: poll_bytes / INTERVAL.as_secs(),
            startup_bytes: 0,
        };
        Self {
            fetched_bytes: vec![0; logs.len()],
            logs,
            request_count: 0,
            round_trip_count: 0,
            max_records: 1,
            record_count: 0,
            state: FetchState::new(SelfMetrics::new(&"test".into()), budget, INTERVAL, Time(0)),
            now: Time(0),
        }
    }

    /// Probes each pair of a log index and an offset, and returns the outcome and the record's
    /// offset. A broker sends a request only while those with lower ids have none to send.
    pub fn run_probes(&mut self, probes: &[(usize, i64)]) -> Vec<(FetchOutcome, Option<i64>)> {
        self.now = self.now + INTERVAL;
        self.state.start_phase(INTERVAL, self.now);
        let positions = Vec::from_iter(probes.iter().map(|&(index, offset)| LogPosition {
            topic: index.to_string().into(),
            topic_id: TopicId::default(),
            partition: Partition(0),
            leader: self.logs[index].leader,
            offset: Offset(offset),
        }));
        let requests = positions
            .iter()
            .zip(probes)
            .map(|(position, &(index, _))| ReadRequest {
                position,
                max_records: self.max_records,
                expected_records: self.max_records,
                needs_successors: self.max_records > 1,
                high_watermark: Some(Offset(self.logs[index].high_watermark)),
            });
        let mut offsets = vec![None; probes.len()];
        let mut on_record = |index: usize, record: RecordSummary, _: Option<&[u8]>| {
            let first_offset = *offsets[index].get_or_insert(record.offset.0);
            assert!(self.max_records > 1 || first_offset == record.offset.0);
            self.record_count += 1;
        };
        let mode = (FetchPurpose::Probe, RecordDetail::Timestamps);
        let requests = Vec::from_iter(requests);
        let mut scheduler =
            Scheduler::new(&mut self.state, mode, &requests, &mut on_record, self.now);
        let brokers = scheduler.brokers.clone();
        while let Some(fetches) = (brokers.iter()).find_map(|&id| scheduler.plan_fetches(id)) {
            self.round_trip_count += 1;
            for fetch in fetches {
                self.request_count += 1;
                let reply = build_reply(&self.logs, &fetch.query, &mut self.fetched_bytes);
                scheduler.apply_result(&fetch, Ok(reply), self.now);
            }
        }
        scheduler.fail_reads(Reason::OverBudget, |_| true);
        let mut outcomes = std::mem::take(&mut scheduler.outcomes);
        outcomes.sort_by_key(|&(index, _)| index);
        assert_eq!(outcomes.len(), probes.len());
        outcomes
            .into_iter()
            .map(|(_, outcome)| outcome)
            .zip(offsets)
            .collect()
    }
}

fn build_reply(logs: &[TestLog], query: &FetchQuery, fetched_bytes: &mut [usize]) -> FetchReply {
    let (mut size, mut indices) = (0, BTreeSet::new());
    let partitions = query.partitions.iter().map(|partition| {
        let index: usize = partition.topic.parse().unwrap();
        assert!(indices.insert(index), "duplicate partition {index}");
        let log = &logs[index];
        let end_offset = match query.is_read_committed {
            true => log.get_last_stable_offset(),
            false => log.high_watermark,
        };
        let max_bytes = (partition.max_bytes).min(query.max_bytes.saturating_sub(size as u64));
        let records = log.read_bytes(
            partition.offset.0..end_offset,
            max_bytes as usize,
            size == 0,
        );
        size += records.len();
        fetched_bytes[index] += records.len();
        let aborted = (log.aborted.iter())
            .filter(|(_, marker)| query.is_read_committed && *marker >= partition.offset.0);
        Ok(FetchedPartition {
            end_offset: Offset(end_offset),
            aborted_transactions: aborted.map(|&(transaction, _)| transaction).collect(),
            records: records.into(),
        })
    });
    let partitions = partitions.collect();
    FetchReply { partitions, size }
}
