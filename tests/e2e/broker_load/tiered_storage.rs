//! Tiered storage on Kafka 3.7, where a fetch's maximum wait is the deadline of a remote read.

use std::fs;

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use crate::harness::java::Distribution;
use crate::harness::kafka::Kafka;
use crate::harness::kfresh::Kfresh;
use crate::harness::process::TempDirectory;
use crate::harness::producer::Record;
use crate::harness::scenario::{Scenario, Topic};
use crate::harness::scrape::select_metric;
use crate::harness::time::{now, secs, to_timestamp, wait_until};
use crate::harness::wire::to_protocol_string;

const PARTITION_COUNT: i32 = 6;

/// Starts a broker that keeps its remote segments in `storage`.
fn start_broker(storage: &TempDirectory) -> Scenario {
    storage.write_file("reads", "");
    storage.write_file("latency_ms", "50");
    let distribution = Distribution::resolve("3.7.2").with_class("FileRemoteStorage", storage);
    let kafka = Kafka::builder()
        .distribution(distribution)
        .property("remote.log.storage.system.enable", "true")
        .property("remote.log.storage.manager.class.name", "FileRemoteStorage")
        .property("rsm.config.directory", storage.path().to_str().unwrap())
        .property("remote.log.manager.task.interval.ms", "500")
        .property("remote.log.metadata.manager.listener.name", "PLAINTEXT")
        .property("rlmm.config.remote.log.metadata.topic.num.partitions", "1")
        .property(
            "rlmm.config.remote.log.metadata.topic.replication.factor",
            "1",
        );
    Scenario::on(&kafka.start())
}

/// Creates a topic whose first records have the timestamp `written` and are only in remote storage.
fn create_tiered_topic(scenario: &Scenario, written: f64) -> Topic {
    let configs = [
        ("remote.storage.enable", "true"),
        ("local.retention.ms", "1000"),
        ("segment.ms", "60000"),
    ];
    let topic = scenario.create_topic_with_config("orders", PARTITION_COUNT, &configs);
    // The second timestamp rolls the segment.
    for time in [written, now()] {
        let record = Record::keyless()
            .timestamp(to_timestamp(time))
            .value([b'x'; 200]);
        let indexes = 0..10 * PARTITION_COUNT;
        topic.send(indexes.map(|index| record.clone().partition(index % PARTITION_COUNT)));
    }
    for partition in 0..PARTITION_COUNT {
        wait_until("the local segment's deletion", || {
            scenario
                .admin()
                .get_local_start_offset(&topic.name, partition)
                > 0
        });
    }
    topic
}

/// Makes the broker load its classes and cache the remote indexes without a deadline. If a deadline
/// interrupts that, Kafka 3.7 fails every later fetch of the segment (KAFKA-15931).
fn warm_up_remote_reads(scenario: &Scenario, topic: &Topic) {
    for partition in 0..PARTITION_COUNT {
        let partition = FetchPartition::default()
            .with_partition(partition)
            .with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default()
            .with_topic(to_protocol_string(&topic.name))
            .with_partitions(vec![partition]);
        let request = FetchRequest::default()
            .with_max_wait_ms(30_000)
            .with_min_bytes(1)
            .with_isolation_level(1)
            .with_topics(vec![topic]);
        scenario.admin().send_request(12, &request).unwrap();
    }
}

#[test]
fn slow_remote_reads_complete_and_timeouts_back_off() {
    let storage = TempDirectory::new();
    let scenario = start_broker(&storage);
    let count_reads = || {
        let reads = fs::read_to_string(storage.path().join("reads")).unwrap();
        reads.lines().count()
    };
    let written = now() - 7200.0;
    let (orders, billing) = (
        create_tiered_topic(&scenario, written),
        scenario.register_group("billing"),
    );
    billing.commit_partition_offsets(&orders, [0; PARTITION_COUNT as usize]);
    warm_up_remote_reads(&scenario, &orders);
    storage.write_file("reads", "");
    let assert_ages = |kfresh: &Kfresh| {
        let scrape = kfresh.wait_for_lag_and_age(&billing);
        for partition in 0..PARTITION_COUNT {
            let age = billing.select_metric("kfresh_consumer_lag_seconds");
            scrape.assert_age(&age.partition(partition), &(written..written));
        }
    };

    let kfresh = scenario.configure_kfresh().start();
    assert_ages(&kfresh);
    kfresh.wait_for_polls(10);
    drop(kfresh);
    let initial_count = count_reads();
    println!("{initial_count} remote reads at 50 ms each");
    assert!((6..=30).contains(&initial_count), "{initial_count} reads");

    storage.write_file("latency_ms", "600000");
    let kfresh = scenario.configure_kfresh().interval("2s").start();
    let timeouts = select_metric("kfresh_errors_total")
        .label("operation", "fetch")
        .label("reason", "timeout");
    kfresh.wait_for_min_value(&timeouts, 1.0);
    kfresh.assert_for_duration(secs(30), |_| {});
    let failed_count = count_reads() - initial_count;
    println!("{failed_count} remote reads that never complete");
    assert!((2..=25).contains(&failed_count), "{failed_count} reads");

    storage.write_file("latency_ms", "50");
    assert_ages(&kfresh);
}
