//! A controller and two brokers. The extra broker hosts replicas only for the topics of outage
//! scenarios.

use std::sync::Arc;

use kafka_protocol::messages::create_topics_request::CreatableTopic;

use crate::harness::admin::{new_assigned_topic, new_topic};
use crate::harness::kafka::Kafka;
use crate::scenario::{ExtraReplicas, Scenario};

pub const MAIN_BROKER: i32 = 1;
pub const EXTRA_BROKER: i32 = 2;

/// Kafka's defaults for the settings that the harness changes and that affect a scenario.
const KAFKA_DEFAULTS: [(&str, &str); 8] = [
    ("group.initial.rebalance.delay.ms", "3000"),
    ("group.min.session.timeout.ms", "6000"),
    ("group.max.session.timeout.ms", "1800000"),
    ("group.consumer.heartbeat.interval.ms", "5000"),
    ("group.consumer.min.heartbeat.interval.ms", "5000"),
    ("log.retention.ms", "604800000"),
    ("log.retention.check.interval.ms", "300000"),
    ("log.cleaner.backoff.ms", "15000"),
];

pub fn start_cluster(scenarios: &[Scenario]) -> Arc<Kafka> {
    let mut builder = Kafka::builder()
        .brokers(2)
        .heap_mib(768)
        // Fewer threads use less CPU.
        .property("num.network.threads", "1")
        .property("num.io.threads", "2");
    for (name, value) in KAFKA_DEFAULTS {
        builder = builder.property(name, value);
    }
    let kafka = builder.format();
    kafka.start_nodes();

    let main_replicas = [&[MAIN_BROKER][..]; 6];
    let compact = [("cleanup.policy", "compact")];
    let mut topics = vec![
        build_topic("__consumer_offsets", &main_replicas, &compact),
        build_topic("__transaction_state", &main_replicas[..2], &compact),
        build_topic("__share_group_state", &main_replicas[..2], &[]),
    ];
    topics.extend(scenarios.iter().flat_map(build_scenario_topics));
    kafka.admin().create_topics(&topics);
    kafka
}

/// The bootstrap address of every client, and of kfresh.
pub fn get_main_address(kafka: &Kafka) -> &str {
    kafka.bootstrap().split(',').next().unwrap()
}

fn build_topic(name: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) -> CreatableTopic {
    new_assigned_topic(name, replicas).with_configs(new_topic(name, 1, configs).configs)
}

fn build_scenario_topics(scenario: &Scenario) -> Vec<CreatableTopic> {
    let mut replicas = vec![&[MAIN_BROKER][..]; scenario.partition_count as usize];
    let mut configs = Vec::new();
    match scenario.extra_replicas {
        ExtraReplicas::None => {}
        ExtraReplicas::Leader => replicas[0] = &[EXTRA_BROKER],
        ExtraReplicas::Followers => {
            replicas.fill(&[MAIN_BROKER, EXTRA_BROKER]);
            configs.push(("min.insync.replicas", "2"));
        }
    }
    let names = scenario.list_topics();
    Vec::from_iter(
        names
            .iter()
            .map(|name| build_topic(name, &replicas, &configs)),
    )
}
