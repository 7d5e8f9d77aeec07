//! Records that Java serializers wrote: see `java/Records.java`.

use std::collections::BTreeMap;

use super::registry::Registry;
use super::serializer::decode_hex;
use super::*;
use crate::harness::java::Distribution;
use crate::harness::process::{TempDirectory, run_command};

const SOURCE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/ordering/java");

/// Returns the records of each format, by its name.
fn serialize_records(registry: &Registry) -> BTreeMap<String, Vec<Record>> {
    let class_directory = TempDirectory::new();
    let mut command =
        Distribution::from_jars("serializers", &format!("{SOURCE_DIRECTORY}/pom.xml"), &[])
            .compile_sources(
                [format!("{SOURCE_DIRECTORY}/Records.java").into()],
                &class_directory,
            )
            .build_jvm_command(&[], "Records");
    command.arg(&registry.url).envs([
        ("AWS_ACCESS_KEY_ID", "fake"),
        ("AWS_SECRET_ACCESS_KEY", "fake"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    let mut records = BTreeMap::<_, Vec<_>>::new();
    for line in run_command(&mut command, b"")
        .assert_success()
        .stdout
        .lines()
    {
        let words: Vec<_> = line.split(' ').collect();
        let record = Record::keyed(decode_hex(words[1])).value(decode_hex(words[2]));
        let add_header =
            |record: Record, pair: &[&str]| record.header(pair[0], decode_hex(pair[1]));
        let record = words[3..].chunks(2).fold(record, add_header);
        records.entry(words[0].into()).or_default().push(record);
    }
    records
}

/// Returns the reason for which a format cannot be decoded.
fn get_expected_reason(format: &str) -> Option<&'static str> {
    match format.split('-').collect::<Vec<_>>()[..] {
        ["glue", "avro", _] => Some("glue_framing"),
        ["apicurio", "avro" | "protobuf", "header" | "long"] => Some("apicurio_framing"),
        _ => None,
    }
}

#[test]
fn java_serializer_output_is_audited_or_named_by_its_framing() {
    let (scenario, registry) = (Scenario::new(), Registry::start(&[]));
    let topics: Vec<_> = (serialize_records(&registry).into_iter())
        .map(|(format, records)| {
            let (topic, record_count) = (scenario.create_topic(&format, 1), records.len());
            topic.send(records);
            (format, topic, record_count)
        })
        .collect();
    assert_eq!(topics.len(), 21);
    let policy = build_policy(
        &scenario,
        "key: {field: id}, ordering: {sequenceField: data.0.version}",
    ) + &format!(
        "  {}: {{key: {{field: after.id}}, ordering: {{sequenceField: [source.commit_lsn, source.change_lsn]}}}}\n",
        scenario.qualify_name("sqlserver")
    );
    let kfresh = (scenario.configure_kfresh().policy(policy))
        .args(["--schema-registry-url", &registry.url])
        .start();
    for (format, topic, record_count) in &topics {
        let events = topic.select_metric("kfresh_producer_events_total");
        kfresh.wait_for_value(&events, *record_count as f64);
        let (finding_metric, expected_counts) = match (&**format, get_expected_reason(format)) {
            (_, Some(reason)) => {
                kfresh.wait_for_value(&select_undecodable_records(topic, reason), 3.0);
                continue;
            }
            ("sqlserver", _) => ("kfresh_sequence_out_of_order_total", [0, 1, 0, 0]),
            _ => ("kfresh_sequence_gaps_total", [1, 0, 0, 1]),
        };
        let scrape = kfresh.wait_for_value(&topic.select_metric(finding_metric), 1.0);
        assert_eq!(
            get_sequence_counts(&scrape, topic),
            expected_counts,
            "{format}"
        );
        scrape.assert_zero_or_absent(&topic.select_metric("kfresh_undecodable_records_total"));
        scrape.assert_zero_or_absent(&topic.select_metric("kfresh_key_mismatch_total"));
    }
}
