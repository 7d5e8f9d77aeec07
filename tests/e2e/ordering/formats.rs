//! Every payload format yields the same findings. Three formats need a schema registry.

use serde_json::{Value, json};

use super::registry::Registry;
use super::serializer::{Case, FORMATS, Format};
use super::*;
use crate::harness::pki::CertifiedKey;
use crate::harness::process::find_free_port;

const VERSION_TABLE: [(&[i64], [u32; 4]); 9] = [
    (&[1, 2, 3], [0, 0, 0, 0]),
    (&[50, 51], [0, 0, 0, 0]),
    (&[40, 42], [1, 0, 0, 1]),
    (&[1, 5], [1, 0, 0, 1]),
    (&[1, 3, 2, 3], [1, 1, 1, 0]),
    (&[1, 5, 3], [1, 1, 0, 1]),
    (&[42, 41], [0, 1, 0, 0]),
    (&[1, 2, 2], [0, 0, 1, 0]),
    (&[0, 1, 2, 3, 2], [0, 0, 1, 0]),
];

fn configure_audit_with_registry(scenario: &Scenario, registry: &Registry) -> KfreshBuilder {
    configure_audit(scenario).args(["--schema-registry-url", &registry.url])
}

fn build_updates<'a>(id: &'a str, versions: &[i64]) -> Vec<Case<'a>> {
    versions
        .iter()
        .map(|&version| (Some(id), id, version, "Updated"))
        .collect()
}

#[test]
fn version_table_passes_for_each_format_and_codec_across_transactions() {
    let (scenario, registry) = (Scenario::new(), Registry::start(&[]));
    let topics: Vec<_> = (0..VERSION_TABLE.len())
        .map(|row| scenario.create_topic(&format!("row-{row}"), 2))
        .collect();
    let kfresh = configure_audit_with_registry(&scenario, &registry).start();
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    for (codec, format) in codecs.into_iter().zip(FORMATS.into_iter().cycle()) {
        let cases = VERSION_TABLE
            .iter()
            .flat_map(|(versions, _)| build_updates(codec, versions));
        let mut records = format
            .build_records(&registry, &cases.collect::<Vec<_>>())
            .into_iter();
        let rows = VERSION_TABLE
            .map(|(versions, _)| records.by_ref().take(versions.len()).collect::<Vec<_>>());
        let producer = scenario.create_transactional_producer(&[("compression.type", codec)]);
        for step in 0..5 {
            // Each aborted record would count as a duplicate if the audit read it.
            for commit in [false, true] {
                producer.begin_transaction();
                for (topic, row) in topics.iter().zip(&rows) {
                    // Without padding, the producer would not compress a batch this small.
                    let padded = |record: Record| record.header("padding", vec![0; 2000]);
                    producer.send(topic, row.get(step).cloned().map(padded));
                }
                if commit {
                    producer.commit_transaction()
                } else {
                    producer.abort_transaction()
                }
            }
        }
    }
    for (topic, (versions, _)) in topics.iter().zip(VERSION_TABLE) {
        let events = topic
            .select_metric("kfresh_producer_events_total")
            .label("event_type", "Updated");
        kfresh.wait_for_value(&events, 5.0 * versions.len() as f64);
    }
    let scrape = wait_for_audit(&kfresh, &topics[0], 15);
    for (topic, (versions, expected)) in topics.iter().zip(VERSION_TABLE) {
        assert_eq!(
            get_sequence_counts(&scrape, topic),
            expected.map(|count| 5 * count),
            "{versions:?}"
        );
        scrape.assert_zero_or_absent(&topic.select_metric("kfresh_key_mismatch_total"));
        scrape.assert_eq(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0);
    }
}

#[test]
fn keyless_round_robin_splits_only_keyless_entities() {
    let (scenario, registry) = (Scenario::new(), Registry::start(&[]));
    let topic_policy = "key: {field: caseId}, ordering: {sequenceField: aggregateVersion, transitions: {Created: [Updated], Updated: [Closed], Closed: []}}";
    let kfresh = configure_audit_with_registry(&scenario, &registry)
        .policy(build_policy(&scenario, topic_policy))
        .start();
    for format in FORMATS {
        let topic = scenario.create_topic(&format!("{format:?}"), 3);
        let lifecycle = |id: &'static str| {
            let key = id.starts_with("keyed").then_some(id);
            [(1, "Created"), (2, "Updated"), (3, "Closed")]
                .map(|(version, kind)| (key, id, version, kind))
        };
        let cases = ["a", "b", "c", "keyed-a", "keyed-b", "keyed-c"]
            .map(lifecycle)
            .concat();
        let mut records = format.build_records(&registry, &cases).into_iter();
        topic.send(
            (0..9)
                .zip(&mut records)
                .map(|(n, record)| record.partition(n % 3)),
        );
        topic.send(records);
        let scrape = wait_for_audit(&kfresh, &topic, 18);
        assert_eq!(
            scrape.sum(&topic.select_metric("kfresh_producer_null_key_total")),
            9.0
        );
        scrape.assert_eq(&topic.select_metric("kfresh_split_keys_total"), 3.0);
        assert_eq!(get_sequence_counts(&scrape, &topic), [0; 4], "{format:?}");
        scrape.assert_zero_or_absent(
            &topic.select_metric("kfresh_sequence_invalid_transitions_total"),
        );
    }
}

#[test]
fn key_of_other_entity_is_mismatch_without_gap() {
    let (scenario, registry) = (Scenario::new(), Registry::start(&[]));
    let ids: Vec<_> = (0..40)
        .map(|n| (format!("case-{n}"), format!("escalation-{n}")))
        .collect();
    let cases = ids.iter().flat_map(|(case, escalation)| {
        let lifecycle = [
            (case, 1, "Created"),
            (escalation, 2, "Escalated"),
            (case, 3, "Closed"),
        ];
        lifecycle.map(|(key, version, kind)| (Some(&**key), &**case, version, kind))
    });
    let cases: Vec<_> = cases.collect();
    let topics = FORMATS.map(|format| {
        let topic = scenario.create_topic(&format!("{format:?}"), 6);
        topic.send(format.build_records(&registry, &cases));
        topic
    });
    // During the lookback, the audit reads each partition completely before the next.
    let kfresh = configure_audit_with_registry(&scenario, &registry).start();
    for topic in &topics {
        let scrape = wait_for_audit(&kfresh, topic, 120);
        let mismatches = topic.select_metric("kfresh_key_mismatch_total");
        assert_eq!(scrape.sum(&mismatches), 40.0);
        scrape.assert_eq(&mismatches.label("event_type", "Escalated"), 40.0);
        assert_eq!(get_sequence_counts(&scrape, topic), [0; 4], "{topic}");
    }
}

#[test]
fn cdc_stream_has_no_findings_until_lsn_decreases() {
    let (scenario, registry) = (Scenario::new(), Registry::start(&[]));
    let topic_policy = "key: {field: [after.id, before.id]}, ordering: {sequenceField: source.lsn, sequence: increasing, eventTypeField: op}";
    let kfresh = configure_audit_with_registry(&scenario, &registry)
        .policy(build_policy(&scenario, topic_policy))
        .start();
    let changes = [
        ("r", 900),
        ("u", 900),
        ("u", 5000),
        ("d", 70_000),
        ("c", 800),
        ("u", 990),
        ("u", 980),
    ];
    for format in FORMATS {
        let topic = scenario.create_topic(&format!("{format:?}"), 2);
        let wrap = |payload: Value| match format {
            Format::Json => json!({"schema": {"type": "struct", "fields": []}, "payload": payload}),
            _ => payload,
        };
        let change = |(op, lsn): (&str, i64)| {
            let side = if op == "d" { "before" } else { "after" };
            (
                "Change",
                wrap(json!({side: {"id": -7, "name": op}, "source": {"lsn": lsn}, "op": op})),
            )
        };
        let documents = [
            &[("Change.Key", wrap(json!({"id": -7})))],
            &changes.map(change)[..],
        ]
        .concat();
        let bytes = format.serialize(&registry, &documents);
        let mut records: Vec<_> = bytes[1..]
            .iter()
            .map(|value| Record::keyed(&*bytes[0]).value(&**value))
            .collect();
        records.insert(4, Record::keyed(&*bytes[0]).tombstone());
        let regression = records.pop();

        topic.send(records);
        let scrape = wait_for_audit(&kfresh, &topic, 7);
        scrape.assert_series_absent(&topic.select_metric("kfresh_last_finding_timestamp_seconds"));
        scrape.assert_zero_or_absent(&topic.select_metric("kfresh_undecodable_records_total"));
        topic.send(regression);
        let scrape =
            kfresh.wait_for_value(&topic.select_metric("kfresh_producer_events_total"), 8.0);
        assert_eq!(
            get_sequence_counts(&scrape, &topic),
            [0, 1, 0, 0],
            "{format:?}"
        );
    }
}

#[test]
fn registry_outage_loses_no_record() {
    let (scenario, registry) = (Scenario::new(), Registry::start(&[]));
    let topic = scenario.create_topic("cases", 1);
    let plain_key = |record: Vec<u8>| Record::keyed("a").value(record).partition(0);
    let unknown = plain_key(vec![0, 0, 0, 3, 0, 2]);
    let avro = Format::Avro.build_records(&registry, &build_updates("a", &[2, 3, 6, 8]));
    let kfresh = configure_audit_with_registry(&scenario, &registry)
        .window("60s")
        .start();

    registry.post_request("outage", &json!({}));
    topic.send([
        build_event("a", 1),
        avro[0].clone(),
        avro[1].clone(),
        build_event("a", 4),
    ]);
    crate::harness::time::wait_until("the log line", || kfresh.read_logs().contains("503"));

    registry.post_request("recovery", &json!({}));
    let scrape = wait_for_audit(&kfresh, &topic, 4);
    scrape.assert_zero_or_absent(&topic.select_metric("kfresh_undecodable_records_total"));
    scrape.assert_eq(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0);

    topic.send([unknown, avro[2].clone()]);
    let scrape = wait_for_audit(&kfresh, &topic, 6);
    scrape.assert_eq(&select_undecodable_records(&topic, "unknown_schema"), 1.0);
    assert_eq!(get_sequence_counts(&scrape, &topic), [0; 4]);

    // A cached schema remains usable after the registry stops.
    drop(registry);
    topic.send([avro[3].clone()]);
    assert_eq!(
        get_sequence_counts(&wait_for_audit(&kfresh, &topic, 7), &topic),
        [1, 0, 0, 1]
    );
}

#[test]
fn registry_client_supports_mutual_tls_with_password_or_token() {
    let scenario = Scenario::new();
    let certificate_authority = CertifiedKey::create_ca("registry-ca");
    let (server, client) = (
        certificate_authority.issue_certificate("registry"),
        certificate_authority.issue_certificate("kfresh"),
    );
    let ca = scenario.write_file("ca.pem", certificate_authority.to_pem());
    let server = scenario.write_file("server.pem", server.to_pem() + &server.to_key_pem());
    let identity = [
        (
            "--schema-registry-cert-file",
            scenario.write_file("client.pem", client.to_pem()),
        ),
        (
            "--schema-registry-key-file",
            scenario.write_file("client.key", client.to_key_pem()),
        ),
    ];
    let credentials = [
        ("BASIC_AUTH", "user:hunter2", "Basic dXNlcjpodW50ZXIy"),
        ("TOKEN", "hunter2", "Bearer hunter2"),
    ];
    for (kind, secret, header) in credentials {
        let port = find_free_port().to_string();
        let registry = Registry::start(&[&port, &server, &ca, header]);
        let topic = scenario.create_topic(kind, 1);
        topic.send(Format::Avro.build_records(&registry, &build_updates("a", &[1, 2])));
        let variable = format!("KFRESH_SCHEMA_REGISTRY_{kind}");
        let untrusting = configure_audit(&scenario)
            .env(
                "KFRESH_SCHEMA_REGISTRY_URL",
                format!("https://127.0.0.1:{port}/"),
            )
            .env(&variable, secret)
            .args(identity.iter().flat_map(|(flag, path)| [*flag, path]));
        let trusting = untrusting.clone().args(["--schema-registry-ca-file", &ca]);
        let audit = ["audit", &topic.name];
        assert!(
            trusting
                .run(&audit)
                .assert_success()
                .stdout
                .contains("Updated")
        );
        assert!(
            untrusting
                .run(&audit)
                .assert_exit_code(2)
                .stderr
                .contains("certificate")
        );
        let output = trusting
            .env(&variable, format!("{secret}0"))
            .run(&audit)
            .assert_exit_code(2);
        assert!(
            output.stderr.contains("401") && !output.stderr.contains("hunter"),
            "{output:?}"
        );
    }
}

#[test]
fn framed_string_key_is_compared_with_json_payload() {
    let (scenario, registry) = (Scenario::new(), Registry::start(&[]));
    let topic = scenario.create_topic("cases", 1);
    let key = [
        &registry.register_schema("AVRO", r#""string""#)[..],
        b"\x04ab",
    ]
    .concat();
    let record = |id| Record::keyed(&*key).json(json!({"caseId": id, "aggregateVersion": 1}));
    topic.send(["ab", "cd"].map(record));
    let report = configure_audit_with_registry(&scenario, &registry)
        .run(&["audit", "--json", &topic.name])
        .assert_exit_code(1)
        .json();
    assert_eq!(report["totals"]["key_mismatches"], 1);
    assert_eq!(report["findings"][0]["offset"], 1);
}
