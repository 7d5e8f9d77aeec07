//! Selects the reads of a broker's next Fetch requests.

use foldhash::HashSet;

use super::read::Read;
use super::state::FetchState;
use crate::kafka::admin::fetch::{FetchQuery, PartitionQuery};
use crate::model::{BrokerId, FetchPurpose};

/// The limit on the responses of all brokers together, and the range of one broker's share of it.
const MAX_IN_FLIGHT_BYTES: u64 = 8 << 20;
const MIN_RESPONSE_BYTES: u64 = 128 << 10;
const MAX_RESPONSE_BYTES: u64 = 1 << 20;
const MAX_REQUEST_PARTITIONS: usize = 1000;

pub struct PlannedFetch<'a> {
    pub query: FetchQuery<'a>,
    /// The index of the read of each partition in `query`.
    pub read_indices: Vec<usize>,
}

pub struct Planner {
    purpose: FetchPurpose,
    max_response_bytes: u64,
}

impl Planner {
    pub fn new(purpose: FetchPurpose, broker_count: usize) -> Self {
        let share = MAX_IN_FLIGHT_BYTES / broker_count.max(1) as u64;
        Self {
            purpose,
            max_response_bytes: share.clamp(MIN_RESPONSE_BYTES, MAX_RESPONSE_BYTES),
        }
    }

    /// Returns requests to `broker` for the first of the `pending` reads that match `is_retry`. Each
    /// partition is in at most one of them, since a response may serve its other reads.
    ///
    /// `pending` has the unfinished reads of all brokers, in priority order. Each reserves its
    /// expected size, so that a fast broker cannot spend the budget of a slow one's reads.
    pub fn plan_fetches<'a, 'r>(
        &self,
        state: &FetchState,
        pending: impl Iterator<Item = (usize, &'r Read<'a>)>,
        broker: BrokerId,
        is_retry: bool,
    ) -> Option<Vec<PlannedFetch<'a>>>
    where
        'a: 'r,
    {
        let mut available_bytes = state.budget.get_available_bytes(self.purpose);
        let mut scan_bytes = state.scan_budget.get_available_bytes(self.purpose);
        let pipeline_depth = state.get_pipeline_depth(broker);
        let mut selections = Vec::<Selection>::new();
        let mut partitions = HashSet::default();
        for (index, read) in pending {
            if available_bytes == 0 {
                break;
            }
            let position = read.request.position;
            let batch_bytes = (state.batch_sizes).get_fetch_bytes(&position.topic, self.purpose);
            let bytes = read.estimate_bytes(batch_bytes, scan_bytes);
            if read.cursor.is_long_scan() {
                if scan_bytes == 0 {
                    continue;
                }
                scan_bytes = scan_bytes.saturating_sub(bytes);
            }
            if position.leader == broker && read.is_retry == is_retry {
                // The first read may exceed the limits, or a large batch would never be fetched.
                let first = selections.first().map(|selection| selection.reads[0].1);
                let needs_request = selections.last().is_none_or(|last| {
                    last.bytes + bytes > self.max_response_bytes
                        || last.reads.len() == MAX_REQUEST_PARTITIONS
                });
                let is_full = is_retry
                    || bytes > available_bytes
                    || (needs_request && selections.len() == pipeline_depth);
                if first.is_some() && is_full {
                    break;
                }
                if first.is_none_or(|first| first.is_read_committed == read.is_read_committed)
                    && partitions.insert((&position.topic, position.partition))
                {
                    selections.extend(needs_request.then(Selection::default));
                    let selection = selections.last_mut()?;
                    (selection.reads).push((index, read, bytes.max(read.grown_bytes)));
                    selection.bytes += bytes;
                }
            }
            available_bytes = available_bytes.saturating_sub(bytes);
        }
        let spare_bytes = available_bytes.checked_div(selections.len() as u64)?;
        let fetches = selections.into_iter().map(|selection| {
            let max_bytes = selection.bytes.saturating_add(spare_bytes);
            selection.into_fetch(max_bytes.min(self.max_response_bytes), is_retry)
        });
        Some(fetches.collect())
    }
}

/// The reads of one request.
#[derive(Default)]
struct Selection<'a, 'r> {
    /// Each read with its index and its size limit. Never empty.
    reads: Vec<(usize, &'r Read<'a>, u64)>,
    /// The expected size of the response.
    bytes: u64,
}

impl<'a> Selection<'a, '_> {
    fn into_fetch(mut self, max_bytes: u64, is_retry: bool) -> PlannedFetch<'a> {
        let first = self.reads[0].1;
        self.reads.sort_by_key(|(_, read, _)| {
            let topic = &read.request.position.topic;
            (*topic != first.request.position.topic, topic)
        });
        let partitions = self
            .reads
            .iter()
            .map(|&(_, read, max_bytes)| PartitionQuery {
                topic: &read.request.position.topic,
                partition: read.request.position.partition,
                offset: read.cursor.get_fetch_offset(),
                max_bytes,
            });
        PlannedFetch {
            query: FetchQuery {
                partitions: partitions.collect(),
                max_bytes,
                is_read_committed: first.is_read_committed,
                is_retry,
            },
            read_indices: self.reads.iter().map(|&(index, ..)| index).collect(),
        }
    }
}
