//! Every kind of Debezium event is checked in full and causes no finding.

use serde_json::Value;

use super::*;

/// A change event's `op`, row id and row version.
type RowChange = (&'static str, i32, i64);

const CHANGES: &[RowChange] = &[
    // A snapshot, then an incremental snapshot between two updates.
    ("r", 1, 4),
    ("r", 2, 1),
    ("u", 1, 5),
    ("incremental", 1, 5),
    ("u", 1, 6),
    // A row that is deleted and created again.
    ("u", 2, 2),
    ("d", 2, 2),
    ("c", 2, 1),
    ("u", 2, 2),
    // A change of the primary key from 1 to 3.
    ("d", 1, 6),
    ("c", 3, 7),
    ("u", 3, 8),
    ("m", 0, 0),
    // Rows that are created again after a truncate, on its partition and on another.
    ("t", 0, 0),
    ("c", 2, 1),
    ("c", 3, 1),
    ("u", 3, 2),
    // A snapshot after the connector missed some changes.
    ("r", 3, 9),
    ("u", 3, 10),
];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Envelope,
    EnvelopeWithTombstones,
    /// `ExtractNewRecordState` with `delete.tombstone.handling.mode=rewrite`.
    Rewritten,
    /// The same with the default mode, `tombstone`.
    Unwrapped,
}

/// Wraps `payload` as Kafka Connect's `JsonConverter` does.
fn add_schema(payload: &Value) -> String {
    format!(r#"{{"schema":{{"type":"struct","fields":[]}},"payload":{payload}}}"#)
}

fn build_records(form: Form, index: usize, (operation, id, version): RowChange) -> Vec<Record> {
    // A snapshot's position can exceed that of a later event, and an incremental one has none.
    let (op, lsn) = match operation {
        "r" => ("r", Some(100 * index + 5000)),
        "incremental" => ("r", None),
        op => (op, Some(100 * index)),
    };
    let record = match op {
        "t" => Record::keyless(),
        "m" => Record::keyed(add_schema(&json!({"prefix": "audit"}))),
        _ => Record::keyed(add_schema(&json!({"id": id}))),
    };
    let record = record.partition(id % 2);
    let mut row = json!({"id": id, "version": version});
    let payload = match (form, op) {
        (Form::Rewritten | Form::Unwrapped, "t" | "m") => return Vec::new(),
        (Form::Unwrapped, "d") => Value::Null,
        (Form::Rewritten | Form::Unwrapped, _) => {
            (row["__op"], row["__lsn"]) = (json!(op), json!(lsn));
            if form == Form::Rewritten {
                row["__deleted"] = json!((op == "d").to_string());
            }
            row
        }
        (_, "t") => json!({"source": {"lsn": lsn}, "op": op}),
        (_, "m") => json!({"source": {"lsn": lsn}, "op": op, "message": {"prefix": "audit"}}),
        (_, "d") => json!({"before": row, "after": null, "source": {"lsn": lsn}, "op": op}),
        _ => json!({"before": null, "after": row, "source": {"lsn": lsn}, "op": op}),
    };
    let has_tombstone = op == "d" && form == Form::EnvelopeWithTombstones;
    let tombstone = has_tombstone.then(|| record.clone().tombstone());
    let event = record.value(add_schema(&payload));
    [event].into_iter().chain(tombstone).collect()
}

#[test]
fn change_events_cause_no_finding_until_one_is_repeated() {
    let (row_version, position) = (
        "key: {field: after.id, required: true}, ordering: {sequenceField: after.version}",
        "key: {field: [after.id, before.id]}, ordering: {sequenceField: source.lsn, sequence: increasing}",
    );
    let (unwrapped_version, unwrapped_position) = (
        "key: {field: id}, ordering: {sequenceField: version}",
        "key: {field: id}, ordering: {sequenceField: __lsn, sequence: increasing}",
    );
    let cases = [
        (Form::Envelope, row_version),
        (Form::Envelope, position),
        (Form::Envelope, "ordering: {sequenceField: after.version}"),
        (Form::EnvelopeWithTombstones, row_version),
        (Form::EnvelopeWithTombstones, position),
        (Form::Rewritten, unwrapped_version),
        (Form::Rewritten, unwrapped_position),
        (Form::Unwrapped, unwrapped_version),
        (Form::Unwrapped, unwrapped_position),
    ];
    let scenario = Scenario::new();
    let mut policy = String::from("topics:\n");
    let mut topics = Vec::new();
    for (index, (form, topic_policy)) in cases.into_iter().enumerate() {
        let topic = scenario.create_topic(&format!("rows-{index}"), 2);
        policy += &format!("  {topic}: {{{topic_policy}}}\n");
        let records = (CHANGES.iter().copied().enumerate())
            .flat_map(|(index, change)| build_records(form, index, change));
        let records: Vec<_> = records.collect();
        topic.send(records.clone());
        topics.push((topic, records));
    }
    let kfresh = scenario
        .configure_kfresh()
        .policy(policy)
        .window("10m")
        .start();
    let wait_for_records = |topic: &Topic, count: usize| {
        let events = topic.select_metric("kfresh_producer_events_total");
        kfresh.wait_for_value(&events, count as f64)
    };
    for (topic, records) in &topics {
        wait_for_records(topic, records.len());
    }
    let scrape = wait_for_audit(&kfresh, &topics[0].0, topics[0].1.len());
    for (topic, records) in &topics {
        scrape.assert_series_absent(&topic.select_metric("kfresh_last_finding_timestamp_seconds"));
        scrape.assert_zero_or_absent(&topic.select_metric("kfresh_undecodable_records_total"));
        scrape.assert_eq(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0);
        topic.send(records.last().cloned());
    }
    for (topic, records) in &topics {
        let scrape = wait_for_records(topic, records.len() + 1);
        assert_eq!(get_sequence_counts(&scrape, topic), [0, 0, 1, 0], "{topic}");
    }
}

#[test]
fn repeated_create_is_duplicate_without_a_truncate() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("rows", 2);
    let changes = [("c", 1, 1), ("u", 1, 2), ("c", 1, 1), ("u", 1, 3)];
    topic.send(
        changes
            .into_iter()
            .flat_map(|change| build_records(Form::Envelope, 0, change)),
    );
    let arguments = [
        "audit",
        "--json",
        "--sequence-field",
        "after.version",
        &topic.name,
    ];
    let report = scenario.configure_kfresh().run(&arguments);
    let findings = &report.assert_exit_code(1).json()["findings"];
    assert_eq!(findings.as_array().unwrap().len(), 1);
    assert_eq!(
        [&findings[0]["kind"], &findings[0]["offset"]],
        [&json!("duplicate"), &json!(2)]
    );
}

#[test]
fn outbox_router_events_are_checked_by_header_version() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("outbox", 2);
    let build_event = |version: i64| {
        let payload = json!(json!({"total": version}).to_string());
        Record::keyed(add_schema(&json!("order-1")))
            .value(add_schema(&payload))
            .header("id", format!("event-{version}"))
            .header("version", version.to_string())
    };
    // `route.tombstone.on.empty.payload` ends the aggregate with a tombstone.
    topic.send([
        build_event(1),
        build_event(2),
        build_event(3).tombstone(),
        build_event(1),
    ]);
    let policy = build_policy(&scenario, "ordering: {sequenceHeader: version}");
    let kfresh = scenario
        .configure_kfresh()
        .policy(policy)
        .window("10m")
        .start();
    let scrape = wait_for_audit(&kfresh, &topic, 4);
    scrape.assert_series_absent(&topic.select_metric("kfresh_last_finding_timestamp_seconds"));
    scrape.assert_eq(&topic.select_metric("kfresh_audit_coverage_ratio"), 1.0);
    topic.send([build_event(3)]);
    let scrape = wait_for_audit(&kfresh, &topic, 5);
    assert_eq!(get_sequence_counts(&scrape, &topic), [1, 0, 0, 1]);
}
