//! Executes one scenario's steps.

use std::sync::{Mutex, Once};

use crate::clients::{Clients, MemberCommand};
use crate::cluster::{EXTRA_BROKER, get_main_address};
use crate::harness::kafka::Kafka;
use crate::harness::producer::{Producer, Record};
use crate::harness::time::{now, sleep_until};
use crate::scenario::{Scenario, Step};
use crate::shared::sample::{Sample, find_recommended_member_count};
use crate::traffic::Traffic;

/// The limit on the advised member count, which bounds the number of processes and threads.
pub const MAX_MEMBERS: u32 = 16;
/// If kfresh advises no member count, members are added until the highest member utilization is
/// below this value.
const FALLBACK_UTILIZATION: f64 = 0.8;

/// The state of a scenario that its thread shares with the traffic and sampling threads.
pub struct Runner<'a> {
    pub scenario: &'a Scenario,
    pub traffic: Mutex<Traffic>,
    pub samples: Mutex<Vec<Sample>>,
    /// The member count after [`Step::AddAdvisedMembers`].
    pub scaled_count: Mutex<Option<u32>>,
    members: Mutex<Members>,
    transactional_producer: Option<Producer>,
    clients: &'a Clients,
    kafka: &'a Kafka,
}

#[derive(Default)]
struct Members {
    /// The ids of the running members, oldest first.
    running_ids: Vec<String>,
    started_count: u32,
}

impl<'a> Runner<'a> {
    pub fn new(scenario: &'a Scenario, kafka: &'a Kafka, clients: &'a Clients) -> Self {
        let transactional_id = format!("{}-producer", scenario.group);
        let properties = [
            ("transactional.id", transactional_id.as_str()),
            ("topic.metadata.refresh.interval.ms", "300000"),
        ];
        Self {
            scenario,
            traffic: Mutex::new(Traffic::new(scenario)),
            samples: Mutex::default(),
            scaled_count: Mutex::default(),
            members: Mutex::default(),
            transactional_producer: (scenario.find_step_time(Step::BeginTransaction))
                .map(|_| Producer::transactional(get_main_address(kafka), &properties)),
            clients,
            kafka,
        }
    }

    /// Executes the steps of the first `duration` seconds after the Unix time `started_at`.
    pub fn run_steps(&self, started_at: f64, duration: f64) {
        for &(time, step) in (self.scenario.steps.iter()).filter(|(time, _)| *time < duration) {
            sleep_until(started_at + time);
            let delay = now() - started_at - time;
            if delay > 5.0 {
                eprintln!("{}: a step is {delay:.0} s late", self.scenario.group);
            }
            self.execute_step(time, step);
        }
    }

    pub fn start_members(&self, count: u32) {
        let mut members = self.members.lock().unwrap();
        let numbers = members.started_count..members.started_count + count;
        let ids = Vec::from_iter(numbers.map(|number| format!("{}-{number}", self.scenario.group)));
        members.started_count += count;
        members.running_ids.extend_from_slice(&ids);
        if count > 0 {
            (self.clients).start_members(self.scenario, &ids, members.running_ids.len());
        }
    }

    fn execute_step(&self, time: f64, step: Step) {
        static BROKER_STOP: Once = Once::new();
        let lock_traffic = || self.traffic.lock().unwrap();
        let get_producer = || self.transactional_producer.as_ref().unwrap();
        match step {
            Step::SetRate(rate) => lock_traffic().rate = rate,
            Step::Surge(count) => lock_traffic().enqueue_records(count, "standard"),
            Step::SlowHandler => lock_traffic().record_kind = "expensive",
            Step::AddHotKey(rate) => lock_traffic().hot_key_rate = rate,
            Step::AddHotPartition(rate) => lock_traffic().hot_partition_rate = rate,
            Step::InjectFault(kind) => lock_traffic().enqueue_records(1, kind),
            Step::StartMembers(count) => self.start_members(count),
            Step::StopMembers(count) => self.send_command(MemberCommand::Stop, |ids| {
                ids.drain(..count as usize).collect()
            }),
            Step::KillMembers(count) => self.send_command(MemberCommand::Kill, |ids| {
                ids.split_off(ids.len() - count as usize)
            }),
            Step::AddAdvisedMembers => self.add_recommended_members(time),
            Step::PausePartition => self.send_command(MemberCommand::Pause, |ids| ids.clone()),
            Step::Unsubscribe => self.send_command(MemberCommand::Unsubscribe, |ids| ids.clone()),
            Step::BeginTransaction => {
                let records = (0..self.scenario.partition_count as i32).map(|partition| {
                    Record::keyed(format!("transfer-{time:.0}-{partition}")).partition(partition)
                });
                get_producer().begin_transaction();
                get_producer().send(&self.scenario.list_topics()[0], records);
            }
            Step::CommitTransaction => get_producer().commit_transaction(),
            Step::StopExtraBroker => BROKER_STOP.call_once(|| self.kafka.stop(EXTRA_BROKER)),
        }
    }

    fn send_command(
        &self,
        command: MemberCommand,
        select_ids: impl FnOnce(&mut Vec<String>) -> Vec<String>,
    ) {
        let ids = select_ids(&mut self.members.lock().unwrap().running_ids);
        for id in ids {
            self.clients.send_command(self.scenario, &id, command);
        }
    }

    /// A missing `consumers_needed` is scored as a failure, but the group is still scaled, so that
    /// recordings from all releases have the same phases.
    fn add_recommended_members(&self, time: f64) {
        let is_enough =
            |&count: &u32| self.scenario.compute_utilization(count) < FALLBACK_UTILIZATION;
        let count = find_recommended_member_count(&self.samples.lock().unwrap(), time)
            .or_else(|| (1..=MAX_MEMBERS).find(is_enough))
            .unwrap_or(MAX_MEMBERS)
            .clamp(self.scenario.member_count, MAX_MEMBERS);
        *self.scaled_count.lock().unwrap() = Some(count);
        self.start_members(count - self.scenario.member_count);
    }
}
