//! Compressed batches: the Java producer's codecs, and the limits on decompression.

use super::SECONDS;
use crate::harness::java::{Distribution, get_kafka_version};
use crate::harness::process::{TempDirectory, run_command};
use crate::harness::producer::Record;
use crate::harness::scenario::{Scenario, Topic};
use crate::harness::scrape::select_metric;
use crate::harness::time::{now, to_timestamp};
use crate::web::wait_for_json_response;

/// Includes a 16 MiB decompression window and the code of a development build.
const MAX_RESIDENT_MIB: f64 = 100.0;

/// Creates a topic with one partition for each of `batches`, as BatchProducer.java describes them.
fn create_topic_with_java_batches(scenario: &Scenario, written: f64, batches: &[&str]) -> Topic {
    const CLASS: &str = "BatchProducer";
    let topic = scenario.create_topic("orders", batches.len() as i32);
    let directory = TempDirectory::new();
    let distribution = Distribution::resolve(&get_kafka_version()).with_class(CLASS, &directory);
    let mut command = distribution.build_jvm_command(&["-Xmx512m"], CLASS);
    let timestamp = to_timestamp(written).to_string();
    command.args([scenario.brokers(), &topic.name, &timestamp]);
    run_command(command.args(batches), b"").assert_success();
    topic
}

#[test]
fn java_batches_of_every_codec_give_ages_and_keys() {
    let scenario = Scenario::new();
    let written = now() - 3600.0;
    let batches = ["none", "gzip", "snappy", "lz4", "zstd"].map(|codec| format!("{codec}:60:3000"));
    let orders =
        create_topic_with_java_batches(&scenario, written, &batches.each_ref().map(|it| &**it));
    let billing = scenario.register_group("billing");
    billing.commit_partition_offsets(&orders, [50; 5]);

    let kfresh = scenario.configure_kfresh().start();
    let (scrape, expected) = (kfresh.wait_for_lag_and_age(&billing), written + 50.0);
    for partition in 0..5 {
        let age = billing.select_metric(SECONDS).partition(partition);
        scrape.assert_age(&age, &(expected..expected));
    }
    let output =
        (scenario.configure_kfresh()).run(&["keys", "--json", "--from-beginning", &orders.name]);
    let report = output.json();
    assert_eq!(report["traffic"]["sampled_records"], 300);
    assert_eq!(report["traffic"]["distinct_keys"], 10.0);
}

#[test]
fn zstd_batch_without_content_size_is_streamed_or_reported_above_limit() {
    let scenario = Scenario::new();
    let written = now() - 3600.0;
    let batches = ["zstd:120:500000", "zstd:300:500000"];
    let orders = create_topic_with_java_batches(&scenario, written, &batches);
    let (readable, unreadable) = (
        scenario.register_group("readable"),
        scenario.register_group("unreadable"),
    );
    readable.commit_partition_offsets(&orders, [119, 0]);
    unreadable.commit(&orders, 1, 299);

    let kfresh = scenario.configure_kfresh().start();
    let scrape = kfresh.wait_for_lag_and_age(&readable);
    for (partition, expected) in [(0, written + 119.0), (1, written)] {
        let age = readable.select_metric(SECONDS).partition(partition);
        scrape.assert_age(&age, &(expected..expected));
    }
    let errors = select_metric("kfresh_errors_total").label("reason", "unreadable_batch");
    kfresh.wait_for_min_value(&errors, 1.0);
    let path = format!("/api/v1/group?id={unreadable}");
    wait_for_json_response(&kfresh, &path, |group| {
        group.to_string().contains("unreadable_batch")
    });
    assert!(kfresh.read_logs().contains("the decompressed size exceeds"));
    let peak_mib = kfresh.process.read_peak_resident_mib();
    println!("peak memory: {peak_mib} MiB");
    assert!(peak_mib < MAX_RESIDENT_MIB, "{peak_mib} MiB");
    drop(kfresh);

    let output =
        (scenario.configure_kfresh()).run(&["keys", "--json", "--from-beginning", &orders.name]);
    assert!(output.json()["traffic"]["sampled_records"].as_u64() > Some(0));
}

#[test]
fn highly_compressed_batches_on_many_partitions_need_bounded_memory() {
    const PARTITION_COUNT: usize = 60;
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", PARTITION_COUNT as i32),
        scenario.register_group("billing"),
    );
    let producer = scenario.create_producer(&[("compression.type", "zstd"), ("linger.ms", "200")]);
    let written = now() - 3600.0;
    // Each partition gets five batches that expand to 1 MB each, and fit in one fetch.
    producer.send(
        &orders,
        (0..PARTITION_COUNT as i32 * 50).map(|index| {
            Record::keyed("key")
                .partition(index / 50)
                .timestamp(to_timestamp(written + f64::from(index % 50) * 10.0))
                .value(vec![b'x'; 99_000])
        }),
    );
    billing.commit_partition_offsets(&orders, [5; PARTITION_COUNT]);

    let kfresh = scenario.configure_kfresh().start();
    let (scrape, expected) = (kfresh.wait_for_lag_and_age(&billing), written + 50.0);
    for partition in 0..PARTITION_COUNT as i32 {
        let age = billing.select_metric(SECONDS).partition(partition);
        scrape.assert_age(&age, &(expected..expected));
    }
    let sampled = select_metric("kfresh_read_bytes_total").label("purpose", "sample");
    kfresh.wait_for_min_value(&sampled, 1.0);
    kfresh.wait_for_polls(4);
    let peak_mib = kfresh.process.read_peak_resident_mib();
    println!("peak memory: {peak_mib} MiB");
    assert!(peak_mib < MAX_RESIDENT_MIB, "{peak_mib} MiB");
}
