//! Counters of the daemon's Kafka requests, errors, fetched bytes and dropped log lines.

use std::sync::LazyLock;

use prometheus::{IntCounter, IntCounterVec, Opts};

use crate::metrics::catalog::{self, Metric};
use crate::model::{FetchPurpose, Name, Operation, Reason};

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| register_counters(&catalog::REQUESTS));
static DELAYED: LazyLock<IntCounterVec> =
    LazyLock::new(|| register_counters(&catalog::REQUESTS_DELAYED));
static ERRORS: LazyLock<IntCounterVec> = LazyLock::new(|| register_counters(&catalog::ERRORS));
static BYTES: LazyLock<IntCounterVec> = LazyLock::new(|| register_counters(&catalog::READ_BYTES));
static DEFERRED: LazyLock<IntCounterVec> =
    LazyLock::new(|| register_counters(&catalog::READS_DEFERRED));

fn register_counters(metric: &Metric) -> IntCounterVec {
    let counters = IntCounterVec::new(Opts::new(metric.name, metric.help), metric.labels)
        .expect("the catalogue's names are valid");
    prometheus::register(Box::new(counters.clone())).expect("each is registered once");
    counters
}

pub fn register_dropped_log_lines() -> IntCounter {
    register_counters(&catalog::LOG_LINES_DROPPED).with_label_values::<&str>(&[])
}

/// One cluster's counters.
#[derive(Clone)]
pub struct SelfMetrics {
    cluster: Name,
    requests: Vec<IntCounter>,
    bytes: Vec<IntCounter>,
    deferred: IntCounter,
    delayed: IntCounter,
}

impl SelfMetrics {
    pub fn new(cluster: &Name) -> Self {
        let of =
            |counters: &IntCounterVec, label: &str| counters.with_label_values(&[cluster, label]);
        Self {
            cluster: cluster.clone(),
            requests: Operation::ALL
                .iter()
                .map(|operation| of(&REQUESTS, operation.as_str()))
                .collect(),
            bytes: FetchPurpose::ALL
                .iter()
                .map(|purpose| of(&BYTES, purpose.as_str()))
                .collect(),
            deferred: DEFERRED.with_label_values(&[cluster]),
            delayed: DELAYED.with_label_values(&[cluster]),
        }
    }

    pub fn count_request(&self, operation: Operation) {
        self.requests[operation as usize].inc();
    }

    pub fn count_delayed_request(&self) {
        self.delayed.inc();
    }

    pub fn count_error(&self, operation: Operation, reason: Reason) {
        ERRORS
            .with_label_values(&[&self.cluster, operation.as_str(), reason.as_str()])
            .inc();
    }

    pub fn count_bytes(&self, purpose: FetchPurpose, bytes: u64) {
        self.bytes[purpose as usize].inc_by(bytes);
    }

    pub fn count_deferred_read(&self) {
        self.deferred.inc();
    }
}
