//! The topic of one workload, which every scaler's group consumes.

use std::mem;
use std::sync::Mutex;

use crate::harness::time::{now, to_timestamp};
use crate::incidents::producer::PendingRecord;
use crate::incidents::scenario::{Application, Client, ExtraReplicas, Recipient, Scenario};
use crate::incidents::traffic::Traffic;
use crate::shared::workload::{INITIAL_MEMBER_COUNT, OBJECTIVE_SECONDS, PARTITION_COUNT, Workload};

pub struct Topic {
    pub workload: Workload,
    pub scenario: Scenario,
    /// The Unix time at which each record was produced, indexed by partition and offset.
    pub arrivals: Mutex<Vec<Vec<f64>>>,
    traffic: Mutex<Traffic>,
}

impl Topic {
    pub fn new(workload: Workload) -> Self {
        let scenario = Scenario {
            group: workload.shape.as_str().into(),
            client: Client::Classic,
            application: Application {
                capacity: workload.capacity,
                slow_capacity: workload.capacity,
                ..Application::default()
            },
            member_count: INITIAL_MEMBER_COUNT,
            topic_count: 1,
            partition_count: PARTITION_COUNT,
            extra_replicas: ExtraReplicas::None,
            rate: 0.0,
            freshness_seconds: OBJECTIVE_SECONDS.into(),
            steps: Vec::new(),
            causes: Vec::new(),
            recipient: Recipient::Nobody,
            scores_catch_up: false,
            seed: workload.seed >> 32,
        };
        Self {
            workload,
            arrivals: Mutex::new(vec![Vec::new(); PARTITION_COUNT as usize]),
            traffic: Mutex::new(Traffic::new(&scenario)),
            scenario,
        }
    }

    /// Returns the records of the given `second` after the Unix time `started_at`.
    pub fn generate_records(&self, started_at: f64, second: u32) -> Vec<PendingRecord> {
        let (time, mut traffic) = (f64::from(second), self.traffic.lock().unwrap());
        if let Some(deadline) = self.workload.find_blocking_deadline(time) {
            let kind = format!("blocked-until-{}", to_timestamp(started_at + deadline));
            traffic.enqueue_records(1, &kind);
        }
        traffic.rate = self.workload.compute_rate(time);
        traffic.hot_key_rate = self.workload.compute_hot_key_rate(time);
        traffic.enqueue_arrivals(1.0);
        let (mut arrivals, produced_at) = (self.arrivals.lock().unwrap(), now());
        for record in &traffic.pending {
            arrivals[record.partition as usize].push(produced_at);
        }
        mem::take(&mut traffic.pending)
    }
}
