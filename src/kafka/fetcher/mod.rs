//! Fetches a few records from each of many partitions, from all brokers concurrently.
//!
//! `planner` decides what a request contains, and `scheduler` what a response means for each `read`.

mod backoff;
mod batch_sizes;
mod budget;
mod cursor;
mod planner;
mod read;
mod scheduler;
mod state;
#[cfg(test)]
mod test_cluster;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::join_all;

use self::read::MAX_READ_AHEAD_BYTES;
pub use self::read::{FetchOutcome, ReadRequest};
use self::scheduler::Scheduler;
use self::state::FetchState;
use crate::kafka::admin::fetch::pipeline_fetches;
use crate::kafka::admin::topics::refresh_brokers;
use crate::kafka::admin::{Admin, Client};
use crate::kafka::records::RecordDetail;
use crate::kafka::{ClientOptions, FetchBudget};
use crate::metrics::self_metrics::SelfMetrics;
use crate::model::{BrokerId, FetchPurpose, LogPosition, Reason, RecordSummary};
use crate::support::clock;

/// The time limit for each broker in a command's phase.
pub const COMMAND_TIME_LIMIT: Duration = Duration::from_secs(60);

/// While a broker keeps responding, outcomes are reported at this interval.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Fetcher {
    admin: Admin,
    state: FetchState,
    /// True until the first call of a phase, which retries the brokers that failed before.
    is_new_phase: bool,
}

impl Fetcher {
    /// Connects lazily, on the first fetch.
    pub fn new(
        options: &ClientOptions,
        budget: FetchBudget,
        interval: Duration,
    ) -> anyhow::Result<Self> {
        let metrics = SelfMetrics::new(&options.cluster);
        let mut fetcher = Self {
            admin: Admin::connect(options)?,
            state: FetchState::new(metrics, budget, interval, clock::now()),
            is_new_phase: true,
        };
        fetcher.start_phase(COMMAND_TIME_LIMIT);
        Ok(fetcher)
    }

    pub fn open_connections(&self) {
        self.admin.open_connections();
    }

    /// Refills the budget. Until the next phase, each broker's requests may take `time_limit` in
    /// total, after which its reads fail with `Pending`.
    pub fn start_phase(&mut self, time_limit: Duration) {
        self.state.start_phase(time_limit, clock::now());
        self.is_new_phase = true;
    }

    /// Reserves enough of the byte budget for samples at `positions`.
    pub fn reserve_sample_budget<'a>(&mut self, positions: impl Iterator<Item = &'a LogPosition>) {
        let sizes = positions.map(|position| {
            let batch_bytes =
                (self.state.batch_sizes).get_fetch_bytes(&position.topic, FetchPurpose::Sample);
            batch_bytes.max(MAX_READ_AHEAD_BYTES)
        });
        // A range usually takes one or two fetches.
        let bytes = 2 * sizes.sum::<u64>();
        self.state.budget.reserve_sample_bytes(bytes);
    }

    /// Returns the size of the batches in the recent samples of `topic`.
    pub fn get_sampled_batch_bytes(&self, topic: &str) -> Option<u64> {
        (self.state.batch_sizes).get_batch_bytes(topic, FetchPurpose::Sample)
    }

    pub fn limit_samples_to_reserve(&mut self) {
        self.state.budget.limit_samples_to_reserve();
    }

    /// Lets the probes of `operation` use one poll interval's budget in advance.
    pub fn run_with_overdraft(&mut self, operation: impl FnOnce(&mut Self)) {
        self.state.budget.allows_overdraft = true;
        operation(self);
        self.state.budget.allows_overdraft = false;
    }

    /// Reads up to `max_records` committed records at each of `positions`, as `execute_reads` does,
    /// and returns one outcome for each.
    pub fn fetch_committed_records(
        &mut self,
        mode: (FetchPurpose, RecordDetail),
        positions: &[LogPosition],
        max_records: usize,
        on_record: impl FnMut(usize, RecordSummary, Option<&[u8]>),
    ) -> Vec<FetchOutcome> {
        let requests = Vec::from_iter(positions.iter().map(|position| ReadRequest {
            position,
            max_records,
            expected_records: max_records,
            needs_successors: false,
            high_watermark: None,
        }));
        let mut outcomes = vec![FetchOutcome::Failed(Reason::Pending); positions.len()];
        self.execute_reads(mode, &requests, on_record, |finished| {
            for (index, outcome) in finished {
                outcomes[index] = outcome;
            }
        });
        outcomes
    }

    /// Executes `requests`, which are in priority order. Both callbacks get indices into them.
    /// `on_outcomes` gets each index once, after its records, without waiting for other brokers.
    /// It runs outside the runtime, so it may use another client.
    pub(super) fn execute_reads(
        &mut self,
        mode: (FetchPurpose, RecordDetail),
        requests: &[ReadRequest],
        mut on_record: impl FnMut(usize, RecordSummary, Option<&[u8]>),
        mut on_outcomes: impl FnMut(Vec<(usize, FetchOutcome)>),
    ) {
        if requests.is_empty() {
            return;
        }
        let address_error = self.load_addresses(requests).err();
        let now = clock::now();
        let scheduler = Scheduler::new(&mut self.state, mode, requests, &mut on_record, now);
        let call = Call {
            scheduler: RefCell::new(scheduler),
            is_report_due: Cell::new(false),
            request_count: Cell::new(0),
            paused_time: Cell::default(),
        };
        let mut report_outcomes = || {
            let outcomes = std::mem::take(&mut call.scheduler.borrow_mut().outcomes);
            if !outcomes.is_empty() {
                let paused_at = clock::now();
                on_outcomes(outcomes);
                call.paused_time
                    .update(|total| total + (clock::now() - paused_at));
            }
        };
        if address_error.is_none() {
            self.admin.resume_with_pauses(
                async |client| call.fetch_from_brokers(client).await,
                &call.is_report_due,
                &mut report_outcomes,
            );
        }
        let reason = address_error.unwrap_or(Reason::OverBudget);
        call.scheduler.borrow_mut().fail_reads(reason, |_| true);
        report_outcomes();
    }

    /// Refreshes the brokers' addresses if one is missing or may have changed. Fails only if none
    /// is known.
    fn load_addresses(&mut self, requests: &[ReadRequest]) -> Result<(), Reason> {
        let is_new_phase = std::mem::take(&mut self.is_new_phase);
        let is_stale = is_new_phase && std::mem::take(&mut self.state.has_stale_addresses);
        let refresh = async |client: &Client| {
            let brokers = client.get_brokers();
            let is_missing = |request: &ReadRequest| {
                let leader = request.position.leader;
                (brokers.binary_search_by_key(&leader, |broker| broker.id)).is_err()
            };
            if !is_stale && !requests.iter().any(is_missing) {
                return Ok(());
            }
            match refresh_brokers(client).await {
                Err(reason) if brokers.is_empty() => Err(reason),
                _ => Ok(()),
            }
        };
        match is_new_phase {
            true => self.admin.run(refresh),
            false => self.admin.resume(refresh),
        }
    }
}

/// The state that the brokers' concurrent tasks share.
struct Call<'a> {
    scheduler: RefCell<Scheduler<'a>>,
    is_report_due: Cell<bool>,
    request_count: Cell<usize>,
    /// The time spent in `on_outcomes`, which does not count toward a broker's time limit.
    paused_time: Cell<Duration>,
}

impl Call<'_> {
    async fn fetch_from_brokers(&self, client: &Client) {
        let brokers = self.scheduler.borrow().brokers.clone();
        // A finished read releases the unused part of its reservation, so a broker that had no
        // budget may have some in the next iteration.
        loop {
            join_all((brokers.iter()).map(|&broker| self.fetch_from_broker(client, broker))).await;
            if self.request_count.take() == 0 {
                return;
            }
        }
    }

    async fn fetch_from_broker(&self, client: &Client, broker: BrokerId) {
        let mut report_at = clock::now() + REPORT_INTERVAL;
        loop {
            let Some(fetches) = self.scheduler.borrow_mut().plan_fetches(broker) else {
                return self.is_report_due.set(true);
            };
            let sent_at = clock::now();
            if fetches[0].query.is_retry || sent_at >= report_at {
                self.is_report_due.set(true);
                report_at = sent_at + REPORT_INTERVAL;
            }
            self.request_count.update(|count| count + 1);
            let paused_time = self.paused_time.get();
            let queries = fetches.iter().map(|fetch| &fetch.query);
            pipeline_fetches(client, broker, queries, |index, result| {
                (self.scheduler.borrow_mut()).apply_result(&fetches[index], result, clock::now())
            })
            .await;
            self.scheduler.borrow_mut().add_elapsed_time(
                broker,
                clock::now() - (sent_at + (self.paused_time.get() - paused_time)),
            );
        }
    }
}
