//! An embedded mock cluster with a workload that simulates incidents.
//!
//! librdkafka's mock cluster lacks ListGroups and DescribeGroups, and ignores the last stable
//! offset. The policy therefore declares every group, and no incident depends on membership.

mod consumer;
mod workload;

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaResult;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};

use crate::analysis::PollTiming;
use crate::config::build_default_options;
use crate::kafka::Connection;
use crate::monitor::MonitorOptions;
use crate::policy::Policy;
use consumer::DemoConsumer;
use workload::{CONSUMER_SPECS, Event, EventGenerator, PARTITIONS, TICK, TOPICS};

/// Runs the mock cluster and its workload until `run_monitor` returns.
pub fn run_demo_cluster(
    run_monitor: impl FnOnce(MonitorOptions) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let cluster = MockCluster::new(1).context("cannot start the embedded cluster")?;
    for topic in TOPICS {
        cluster.create_topic(topic, PARTITIONS, 1)?;
    }
    let brokers = cluster.bootstrap_servers();
    let mut options = build_default_options(Connection::new(&brokers, Vec::new())?);
    options.policy = Arc::new(Policy::parse(
        "the demo's policy",
        include_str!("policy.yaml"),
    )?);
    (options.client.cluster, options.engine.cluster) = ("demo".into(), "demo".into());
    options.engine.timing = PollTiming {
        interval: Duration::from_secs(1),
        window: Duration::from_secs(10),
    };
    let mut workload = Workload::new(&brokers).context("cannot start the demo's clients")?;
    let (shutdown_sender, shutdown_receiver) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for tick in 0.. {
                if let Err(error) = workload.run_tick(tick) {
                    tracing::warn!(%error, "a demo client failed");
                }
                if shutdown_receiver.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        });
        let _shutdown_guard = shutdown_sender;
        run_monitor(options)
    })
}

struct Workload {
    generator: EventGenerator,
    producer: ThreadedProducer<DefaultProducerContext>,
    consumers: Vec<DemoConsumer>,
}

impl Workload {
    fn new(brokers: &str) -> KafkaResult<Self> {
        let mut client = ClientConfig::new();
        client.set("bootstrap.servers", brokers);
        let consumers = CONSUMER_SPECS
            .iter()
            .map(|spec| DemoConsumer::new(&client, spec));
        let consumers = consumers.collect::<KafkaResult<_>>()?;
        // This partitioner sends all records without a key to one partition.
        let producer = client
            .set("partitioner", "murmur2")
            .set("linger.ms", "20")
            .create()?;
        Ok(Self {
            generator: EventGenerator::default(),
            producer,
            consumers,
        })
    }

    fn run_tick(&mut self, tick: u64) -> KafkaResult<()> {
        send_events(&self.producer, &self.generator.generate_events(tick))?;
        for consumer in &mut self.consumers {
            send_events(&self.producer, &consumer.consume_records_for_tick(tick)?)?;
        }
        Ok(())
    }
}

fn send_events(
    producer: &ThreadedProducer<DefaultProducerContext>,
    events: &[Event],
) -> KafkaResult<()> {
    for event in events {
        let mut record = BaseRecord::<str, str>::to(event.topic).payload(&event.payload);
        record.key = event.key.as_deref();
        producer.send(record).map_err(|(error, _)| error)?;
    }
    Ok(())
}
