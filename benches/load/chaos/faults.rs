//! Injects one fault at a time, so that no acknowledged record or commit is lost.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use anyhow::ensure;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, ElectLeadersRequest};

use super::REPLICAS;
use crate::harness::admin::retry_request;
use crate::harness::scenario::Scenario;
use crate::harness::time::{now, secs};
use crate::harness::wire::check_error_code;

/// A substring of the name of every short-lived topic and group.
pub const CHURN: &str = "churn";
const OFFSETS: &str = "__consumer_offsets";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Freeze,
    Restart,
    LeaderMove,
    CoordinatorMove,
    TopicChurn,
}

pub struct Faults<'a> {
    scenario: &'a Scenario,
    topics: &'a [&'a str],
    rng: fastrand::Rng,
}

impl<'a> Faults<'a> {
    pub fn new(scenario: &'a Scenario, topics: &'a [&'a str], seed: u64) -> Self {
        Self {
            scenario,
            topics,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Returns the injection count per fault. All replicas are in sync on return.
    pub fn run_fault_injection(mut self, duration: Duration) -> BTreeMap<Fault, u32> {
        use Fault::{CoordinatorMove, Freeze, Kill, LeaderMove, Restart, TopicChurn};
        let started_at = now();
        let mut counts = BTreeMap::new();
        let mut pending_faults = Vec::new();
        while now() - started_at < duration.as_secs_f64() {
            if pending_faults.is_empty() {
                pending_faults = vec![
                    Kill,
                    Freeze,
                    Restart,
                    LeaderMove,
                    CoordinatorMove,
                    TopicChurn,
                ];
                self.rng.shuffle(&mut pending_faults);
            }
            let (fault, broker) = (pending_faults.pop().unwrap(), self.rng.i32(1..=3));
            eprintln!("{:>5.0} s: {fault:?}", now() - started_at);
            self.inject_fault(fault, broker);
            *counts.entry(fault).or_default() += 1;
            self.wait_for_in_sync_replicas();
            self.sleep_random_duration(6);
        }
        counts
    }

    fn inject_fault(&mut self, fault: Fault, broker: i32) {
        let kafka = self.scenario.kafka();
        // A broker is fenced after about 9 s, so these outages end both before and after fencing.
        match fault {
            Fault::Kill => {
                kafka.kill(broker);
                self.sleep_random_duration(15);
                kafka.restart(broker);
            }
            Fault::Freeze => {
                kafka.suspend_broker(broker);
                self.sleep_random_duration(20);
                kafka.resume_broker(broker);
            }
            Fault::Restart => {
                kafka.stop(broker);
                kafka.restart(broker);
            }
            Fault::LeaderMove => self.reassign_leaders(self.topics),
            Fault::CoordinatorMove => self.reassign_leaders(&[OFFSETS]),
            Fault::TopicChurn => self.churn_topics(),
        }
    }

    fn sleep_random_duration(&mut self, max_seconds: u64) {
        thread::sleep(secs(self.rng.u64(2..=max_seconds)));
    }

    /// Changes each partition's preferred replica and runs a preferred leader election.
    fn reassign_leaders(&self, topics: &[&str]) {
        let admin = self.scenario.admin();
        let mut expected_leaders = Vec::new();
        let mut reorder = AlterPartitionReassignmentsRequest::default();
        for topic in retry_request("read leaders", || admin.fetch_metadata(Some(topics))).topics {
            let name = topic.name.unwrap_or_default();
            let partitions = topic.partitions.into_iter().map(|partition| {
                let mut replicas = partition.replica_nodes;
                replicas.sort_by_key(|&broker| broker == partition.leader_id);
                expected_leaders.push((name.clone(), partition.partition_index, replicas[0].0));
                ReassignablePartition::default()
                    .with_partition_index(partition.partition_index)
                    .with_replicas(Some(replicas))
            });
            let moves = ReassignableTopic::default().with_partitions(partitions.collect());
            reorder.topics.push(moves.with_name(name));
        }
        retry_request("move leaders", || {
            check_error_code(admin.send_request(0, &reorder)?.error_code)?;
            let elect_all = ElectLeadersRequest::default().with_topic_partitions(None);
            check_error_code(admin.send_request(2, &elect_all)?.error_code)?;
            for (topic, partition, leader) in &expected_leaders {
                ensure!(
                    admin.find_leader(topic, *partition)? == *leader,
                    "broker {leader} is not yet the leader of partition {partition}"
                );
            }
            Ok(())
        });
    }

    /// Creates, expands and deletes topics and groups. The name `CHURN` is reused on each call.
    fn churn_topics(&mut self) {
        let unique_name = format!("{CHURN}-{}", self.rng.u32(..));
        let created = [CHURN, &unique_name].map(|name| {
            let (topic, group) = (
                self.scenario.create_topic_with_replicas(name, &REPLICAS),
                self.scenario.register_group(name),
            );
            topic.append_records(0, 200);
            group.commit_partition_offsets(&topic, [self.rng.i64(0..200), 0, 0]);
            (topic, group)
        });
        self.sleep_random_duration(5);
        created
            .iter()
            .for_each(|(topic, _)| topic.add_partitions(6));
        self.sleep_random_duration(5);
        for (topic, group) in created {
            topic.delete();
            group.delete();
        }
    }

    fn wait_for_in_sync_replicas(&self) {
        let topics = [self.topics, &[OFFSETS]].concat();
        retry_request("bring every replica in sync", || {
            let metadata = self.scenario.admin().fetch_metadata(Some(&topics))?;
            let mut partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
            ensure!(
                partitions.all(|partition| partition.isr_nodes.len() == 3),
                "a partition has fewer than 3 in-sync replicas"
            );
            Ok(())
        });
    }
}
