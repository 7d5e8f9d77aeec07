//! Batches that expand greatly when decompressed.

use super::*;
use crate::harness::java::run_kafka_tool;

/// The version is in a header, so that a debug build need not parse large payloads.
fn configure_header_audit(scenario: &Scenario) -> KfreshBuilder {
    let policy = build_policy(scenario, "ordering: {sequenceHeader: version}");
    scenario.configure_kfresh().window("60s").policy(policy)
}

fn build_padded_event(id: &str, version: usize, payload: &[u8]) -> Record {
    Record::keyed(id)
        .header("version", version.to_string())
        .value(payload)
}

#[test]
fn memory_is_bounded_for_200_partitions_at_compression_ratio_of_500() {
    let scenario = Scenario::new();
    let plain = scenario.create_topic("plain", 1);
    let compressed = scenario.create_topic("zstd", 200);
    // This backlog alone would raise the fetch size.
    plain.send((0..5_000).map(|n| build_padded_event("a", n, &[b'x'; 1000])));
    let mut payload = vec![b'x'; 1_000_000];
    fastrand::Rng::with_seed(1).fill(&mut payload[1..2_000]);
    let producer = scenario.create_producer(&[("compression.type", "zstd")]);
    for first in (0..200).step_by(20) {
        let build_record = |n: i32| build_padded_event(&n.to_string(), 1, &payload).partition(n);
        producer.send(&compressed, (first..first + 20).map(build_record));
    }
    let idle = scenario
        .configure_kfresh()
        .args(["--read-records", "none"])
        .start();
    let idle_mib = idle.process.read_peak_resident_mib();

    let kfresh = configure_header_audit(&scenario).start();
    wait_for_audit(&kfresh, &plain, 5_000);
    wait_for_audit(&kfresh, &compressed, 200);
    let buffer_mib = kfresh.process.read_peak_resident_mib() - idle_mib;
    println!("the audit added {buffer_mib:.1} MiB");
    assert!(buffer_mib < 40.0, "the audit added {buffer_mib} MiB");
}

#[test]
fn java_zstd_batch_of_60_mb_is_read() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let padding = "x".repeat(1_000_000);
    let lines = (1..=60).map(|version| format!("version:{version}\ta\t{padding}\n"));
    let config = scenario.write_file(
        "producer.properties",
        "buffer.memory=70000000\nmax.request.size=70000000\n",
    );
    let args = format!(
        "--bootstrap-server {} --topic {topic} --producer.config {config} --compression-codec zstd \
         --batch-size 70000000 --timeout 600000 --property parse.key=true --property parse.headers=true",
        scenario.brokers()
    );
    let args: Vec<_> = args.split(' ').collect();
    run_kafka_tool(
        "org.apache.kafka.tools.ConsoleProducer",
        &args,
        lines.collect::<String>().as_bytes(),
    );
    topic.send([build_padded_event("a", 62, b"x")]);

    let kfresh = configure_header_audit(&scenario).start();
    let scrape = wait_for_audit(&kfresh, &topic, 61);
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
    scrape.assert_eq(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0);
    let report = configure_header_audit(&scenario).run(&["audit", "--json", &topic.name]);
    assert_eq!(report.assert_exit_code(1).json()["totals"]["events"], 61);
}

#[test]
fn batch_above_decompression_limit_is_skipped_and_counted() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let build_small_events = |versions: &[usize]| {
        Vec::from_iter(
            versions
                .iter()
                .map(|&version| build_padded_event("a", version, b"x")),
        )
    };
    topic.send(build_small_events(&[1]));
    let producer = scenario.create_producer(&[
        ("compression.type", "zstd"),
        ("message.max.bytes", "300000000"),
        ("batch.size", "300000000"),
        ("batch.num.messages", "205"),
        ("linger.ms", "60000"),
    ]);
    let payload = vec![b'x'; 1_000_000];
    producer.send(
        &topic,
        (2..207).map(|version| build_padded_event("a", version, &payload)),
    );
    topic.send(build_small_events(&[207]));

    let kfresh = configure_header_audit(&scenario).start();
    wait_for_audit(&kfresh, &topic, 2);
    // Directly after skipped records, a jump in the look-back may be a retried batch and is ignored.
    topic.send(build_small_events(&[208, 210, 211]));
    let scrape = wait_for_audit(&kfresh, &topic, 5);
    scrape.assert_eq(
        &select_undecodable_records(&topic, "unreadable_batch"),
        205.0,
    );
    scrape.assert_value_in_range(
        &topic.select_metric("kfresh_audit_coverage_ratio"),
        0.02,
        0.03,
    );
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
    assert!(
        kfresh
            .read_logs()
            .contains("the audit skipped an unreadable batch")
    );
    let report = configure_header_audit(&scenario).run(&["audit", "--json", &topic.name]);
    assert_eq!(
        report.assert_success().json()["undecodable"],
        json!([["unreadable_batch", 205]])
    );
}
