//! Tracks the reads of one call, and applies the responses to them. It does no I/O.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;

use super::backoff::FailureScope;
use super::cursor::Cursor;
use super::planner::{PlannedFetch, Planner};
use super::read::{FetchOutcome, Read, ReadRequest};
use super::state::FetchState;
use crate::kafka::admin::fetch::{FetchReply, FetchedPartition};
use crate::kafka::records::{
    BatchList, MAX_DECOMPRESSED_BYTES, RecordDetail, RecordReader, parse_batches,
};
use crate::model::{
    BrokerId, FetchPurpose, Offset, Operation, Partition, Reason, RecordSummary, Time,
};

/// Decompressing this many bytes costs one byte of the budget, which thereby also limits CPU time.
const DECOMPRESSED_BYTES_PER_TOKEN: u64 = 32;

/// Gets the index of a read, one of its records, and the payload if that was read.
pub type RecordCallback<'a> = &'a mut dyn FnMut(usize, RecordSummary, Option<&[u8]>);

pub struct Scheduler<'a> {
    state: &'a mut FetchState,
    purpose: FetchPurpose,
    detail: RecordDetail,
    on_record: RecordCallback<'a>,
    planner: Planner,
    pub brokers: BTreeSet<BrokerId>,
    reads: Vec<Read<'a>>,
    /// Indices into `reads` in priority order. They include every unfinished read.
    pending: Vec<usize>,
    reads_by_partition: HashMap<(&'a str, Partition), Vec<usize>>,
    /// The outcomes that the caller has not taken, by index into `reads`.
    pub outcomes: Vec<(usize, FetchOutcome)>,
    /// The bytes decompressed for the current response.
    decompressed_bytes: u64,
    /// The time of the latest response.
    now: Time,
}

impl<'a> Scheduler<'a> {
    /// `requests` are in priority order.
    pub fn new(
        state: &'a mut FetchState,
        (purpose, detail): (FetchPurpose, RecordDetail),
        requests: &[ReadRequest<'a>],
        on_record: RecordCallback<'a>,
        now: Time,
    ) -> Self {
        let (mut reads, mut brokers) = (Vec::with_capacity(requests.len()), BTreeSet::new());
        let mut reads_by_partition = HashMap::<_, Vec<_>>::default();
        for (index, &request) in requests.iter().enumerate() {
            let position = request.position;
            let saved = match purpose {
                FetchPurpose::Probe => state.cursors.remove(position),
                _ => None,
            };
            let cursor = saved.map_or(Cursor::new(position.offset), |(cursor, _)| cursor);
            reads.push(Read::new(request, cursor));
            brokers.insert(position.leader);
            let key = (&*position.topic, position.partition);
            reads_by_partition.entry(key).or_default().push(index);
        }
        let mut scheduler = Self {
            state,
            purpose,
            detail,
            on_record,
            planner: Planner::new(purpose, brokers.len()),
            brokers,
            pending: order_reads(&reads),
            reads,
            reads_by_partition,
            outcomes: Vec::new(),
            decompressed_bytes: 0,
            now,
        };
        for (index, request) in requests.iter().enumerate() {
            if let Some(reason) = scheduler.state.backoff.find_failure(request.position, now) {
                scheduler.finish_read(index, FetchOutcome::Failed(reason));
            }
        }
        scheduler
    }

    /// Returns the requests to pipeline, or `None` if `broker` has no read within the budget.
    /// Retries are last, since they may take seconds each.
    pub fn plan_fetches(&mut self, broker: BrokerId) -> Option<Vec<PlannedFetch<'a>>> {
        if self.state.elapsed.get(&broker) >= Some(&self.state.time_limit) {
            self.fail_reads(Reason::Pending, |read| {
                read.request.position.leader == broker
            });
        }
        self.pending.retain(|&index| !self.reads[index].is_finished);
        [false, true].into_iter().find_map(|is_retry| {
            let pending = (self.pending.iter()).map(|&index| (index, &self.reads[index]));
            (self.planner).plan_fetches(self.state, pending, broker, is_retry)
        })
    }

    pub fn add_elapsed_time(&mut self, broker: BrokerId, duration: Duration) {
        self.state.record_round_trip(broker, duration);
    }

    pub fn apply_result(
        &mut self,
        fetch: &PlannedFetch,
        result: Result<FetchReply, Reason>,
        now: Time,
    ) {
        let position = self.reads[fetch.read_indices[0]].request.position;
        (self.now, self.decompressed_bytes) = (now, 0);
        match result {
            Ok(reply) => self.apply_reply(fetch, reply),
            Err(reason) => {
                let scope = match reason {
                    Reason::Timeout => Some(FailureScope::Broker),
                    // Only the first partition can make a response exceed the size limit.
                    Reason::MalformedReply => Some(FailureScope::Offset),
                    _ => None,
                };
                if let Some(scope) = scope {
                    (self.state.backoff).record_failure(scope, position, reason, now);
                }
                self.fail_reads(reason, |read| {
                    read.request.position.leader == position.leader
                });
            }
        }
    }

    fn apply_reply(&mut self, fetch: &PlannedFetch, reply: FetchReply) {
        let mut received_bytes = 0;
        for (query_index, result) in reply.partitions.into_iter().enumerate() {
            let index = fetch.read_indices[query_index];
            let query = &fetch.query.partitions[query_index];
            let partition = match result {
                Ok(partition) => partition,
                Err(reason) => {
                    self.fail_partition(index, reason);
                    continue;
                }
            };
            if self.reads[index].is_finished {
                // An earlier request of the pipeline failed the broker's reads.
                continue;
            }
            let size = partition.records.len() as u64;
            if self.reads[index].cursor.is_long_scan() {
                self.state.scan_budget.consume_bytes(self.purpose, size);
            }
            let has_batches = self.apply_partition(index, query.offset, partition);
            let read = &mut self.reads[index];
            let had_capacity = received_bytes + query.max_bytes <= fetch.query.max_bytes;
            received_bytes += size;
            if has_batches || read.is_finished {
                (read.is_retry, read.grown_bytes) = (false, 0);
            } else if read.record_count > 0 {
                // A broker may serve only the first partition of a request from tiered storage.
                if query_index == 0 {
                    self.finish_read(index, FetchOutcome::Records);
                }
            } else if read.is_read_committed != fetch.query.is_read_committed {
                // The read is at the last stable offset, so the empty response is correct.
            } else if fetch.query.is_retry {
                self.back_off_retries(index);
            } else if query_index == 0 || had_capacity {
                read.apply_empty_response(query.max_bytes, query_index == 0);
            }
        }
        let size = reply.size as u64;
        let tokens = size + self.decompressed_bytes / DECOMPRESSED_BYTES_PER_TOKEN;
        self.state.budget.consume_bytes(self.purpose, tokens);
        self.state.metrics.count_bytes(self.purpose, size);
    }

    /// Applies the data fetched for read `index` to it and to the other reads of its partition.
    /// Returns false if the data has no batch at or after `fetch_offset`.
    fn apply_partition(
        &mut self,
        index: usize,
        fetch_offset: Offset,
        partition: FetchedPartition,
    ) -> bool {
        let list = parse_batches(&partition.records, partition.aborted_transactions);
        let (position, is_read_committed) = {
            let read = &self.reads[index];
            (read.request.position, read.is_read_committed)
        };
        let size = list.max_batch_size as u64;
        // A probe near the end of the log costs no more with a larger fetch size, whereas one in an
        // older, larger batch fails with a smaller size.
        let keeps_estimate = self.purpose == FetchPurpose::Probe
            && (list.batches.last()).is_some_and(|last| last.end_offset >= partition.end_offset)
            && size < (self.state.batch_sizes).get_fetch_bytes(&position.topic, self.purpose);
        if size > 0 && !list.is_corrupt && !keeps_estimate {
            (self.state.batch_sizes).record_batch_size(
                &position.topic,
                self.purpose,
                size,
                self.now,
            );
        }
        let first_batch = list.batches.first();
        let offsets = first_batch.map_or(fetch_offset, |batch| batch.first_offset.min(fetch_offset))
            ..list.batches.last().map_or(fetch_offset, |it| it.end_offset);
        let has_batches = offsets.contains(&fetch_offset);
        let cursor = &mut self.reads[index].cursor;
        let is_contiguous = first_batch.is_none_or(|batch| cursor.apply_jump(fetch_offset, batch));
        if is_contiguous && (has_batches || list.is_corrupt) {
            self.read_batches(index, &list, partition.end_offset);
        }
        for other_index in self.list_partition_reads(index) {
            let read = &self.reads[other_index];
            if read.is_read_committed != is_read_committed {
                continue;
            }
            // A sample is unbiased only if each range has a fetch of its own.
            if other_index != index
                && self.purpose == FetchPurpose::Probe
                && offsets.contains(&read.cursor.offset)
            {
                self.read_batches(other_index, &list, partition.end_offset);
            }
            let read = &mut self.reads[other_index];
            if !read.is_finished
                && read.cursor.offset >= partition.end_offset
                && let Some(outcome) = read.apply_end_of_log()
            {
                self.finish_read(other_index, outcome);
            }
        }
        has_batches || list.is_corrupt
    }

    fn read_batches(&mut self, index: usize, list: &BatchList, end_offset: Offset) {
        // The read stays pending, so that one response cannot block the other brokers for long.
        if self.decompressed_bytes >= MAX_DECOMPRESSED_BYTES {
            return;
        }
        let (read, on_record) = (&mut self.reads[index], &mut *self.on_record);
        let position = read.request.position;
        let mut reader = RecordReader::new(
            (position.partition, read.cursor.offset),
            self.detail,
            read.get_max_records(),
            |record, payload| on_record(index, record, payload),
        );
        let result = read.read_batches(list, end_offset, &mut reader);
        self.decompressed_bytes += reader.decompressed_bytes;
        let outcome = match result {
            _ if read.record_count > 0 => FetchOutcome::Records,
            Err(error) => {
                // Samples choose new offsets in every poll, so the back-off would not limit their lines.
                if self.purpose == FetchPurpose::Probe {
                    tracing::warn!(
                        topic = &*position.topic,
                        partition = position.partition.0,
                        offset = read.cursor.offset.0,
                        error = format!("{error:#}"),
                        "cannot read a record batch"
                    );
                }
                let (scope, reason) = (FailureScope::Offset, Reason::UnreadableBatch);
                (self.state.backoff).record_failure(scope, position, reason, self.now);
                FetchOutcome::Failed(reason)
            }
            Ok(()) if reader.record_count > 0 && read.is_read_committed => {
                let remaining = reader.next_offset..end_offset;
                let batch_bytes = list.max_batch_size as u64;
                if read.continue_for_successors(reader.record_count, remaining, batch_bytes) {
                    return;
                }
                FetchOutcome::Records
            }
            Ok(()) if reader.record_count > 0 => FetchOutcome::UncommittedRecord,
            Ok(()) if self.purpose == FetchPurpose::Sample && read.cursor.is_long_scan() => {
                FetchOutcome::Eof(read.cursor.offset)
            }
            Ok(()) => return,
        };
        self.finish_read(index, outcome);
    }

    /// Returns the unfinished reads of the partition of read `index`.
    fn list_partition_reads(&self, index: usize) -> Vec<usize> {
        let position = self.reads[index].request.position;
        let indices = &self.reads_by_partition[&(&*position.topic, position.partition)];
        let is_unfinished = |index: &usize| !self.reads[*index].is_finished;
        indices.iter().copied().filter(is_unfinished).collect()
    }

    /// Fails read `index`, and the other reads of its partition unless `reason` is due to its offset.
    fn fail_partition(&mut self, index: usize, reason: Reason) {
        let indices = match reason {
            Reason::Denied | Reason::NoLeader | Reason::NotFound => {
                self.list_partition_reads(index)
            }
            _ => vec![index],
        };
        for index in indices {
            self.finish_read(index, FetchOutcome::Failed(reason));
        }
    }

    /// Fails all retries on the broker of read `index`, whose remote storage is not responding.
    fn back_off_retries(&mut self, index: usize) {
        let broker = self.reads[index].request.position.leader;
        let is_affected = |read: &Read| read.is_retry && read.request.position.leader == broker;
        for read in (self.reads.iter()).filter(|read| !read.is_finished && is_affected(read)) {
            let (scope, position) = (FailureScope::Partition, read.request.position);
            (self.state.backoff).record_failure(scope, position, Reason::Timeout, self.now);
        }
        self.fail_reads(Reason::Timeout, is_affected);
    }

    /// Fails the unfinished reads that match `is_affected`.
    pub fn fail_reads(&mut self, reason: Reason, is_affected: impl Fn(&Read) -> bool) {
        for index in 0..self.reads.len() {
            if is_affected(&self.reads[index]) {
                self.finish_read(index, FetchOutcome::Failed(reason));
            }
        }
    }

    fn finish_read(&mut self, index: usize, outcome: FetchOutcome) {
        let read = &mut self.reads[index];
        if std::mem::replace(&mut read.is_finished, true) {
            return;
        }
        // The records are valid even if their successors could not be read.
        let outcome = match read.record_count {
            0 => outcome,
            _ => FetchOutcome::Records,
        };
        self.outcomes.push((index, outcome));
        let FetchOutcome::Failed(reason) = outcome else {
            return;
        };
        match reason {
            Reason::OverBudget => self.state.metrics.count_deferred_read(),
            Reason::Pending => {}
            _ => self.state.metrics.count_error(Operation::Fetch, reason),
        }
        use Reason::{Authentication, NoLeader, NotFound, Timeout, Unreachable};
        self.state.has_stale_addresses |= matches!(
            reason,
            Authentication | NoLeader | NotFound | Timeout | Unreachable
        );
        // Reads that share a small budget would never finish if each poll restarted them.
        let has_progress = read.cursor.offset > read.request.position.offset;
        if has_progress && self.purpose == FetchPurpose::Probe && reason != Reason::OutOfRange {
            let position = read.request.position.clone();
            self.state.cursors.insert(position, (read.cursor, self.now));
        }
    }
}

/// Returns the indices of `reads` in priority order. Resumed long scans exchange their positions so
/// that those that have cost least are first, and none can starve another.
fn order_reads(reads: &[Read]) -> Vec<usize> {
    let is_long_scan = |index: &usize| reads[*index].cursor.is_long_scan();
    let mut scans = Vec::from_iter((0..reads.len()).filter(is_long_scan));
    scans.sort_by_key(|&index| reads[index].cursor.skipped_bytes);
    let mut order = Vec::from_iter(0..reads.len());
    for (slot, scan) in (0..reads.len()).filter(is_long_scan).zip(scans) {
        order[slot] = scan;
    }
    order
}
