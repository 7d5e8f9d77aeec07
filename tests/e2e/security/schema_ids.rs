//! Unframed bytes that parse as a schema id are never sent to the registry.

use serde_json::{Value, json};

use super::mock_server::{MockServer, format_response};
use crate::harness::producer::Record;
use crate::harness::scenario::{Scenario, Topic};

/// An Avro string of two characters under schema 7. It has the length of a Java long.
const FRAMED_KEY: &[u8] = b"\0\0\0\0\x07\x04ab";

/// Starts a registry with schema 7 under `subject`. If `page_count` is 0, `GET /schemas` returns 404.
fn start_registry(subject: &str, page_count: usize) -> MockServer {
    let subject = subject.to_owned();
    MockServer::start(move |target| {
        let entry = json!({"id": 7, "schema": "\"string\""});
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let body = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["schemas"] if page_count == 2 && query.contains("offset=0&") => (1000..1200)
                .map(|id| json!({"id": id, "schema": "\"int\""}))
                .collect(),
            ["schemas"] if page_count > 0 => json!([entry]),
            ["schemas", "ids", "7"] => entry,
            ["subjects"] => json!([subject]),
            ["subjects", name, "versions"] if name == subject => json!([1]),
            ["subjects", name, "versions", "1"] if name == subject => entry,
            _ => return format_response("404 Not Found", "{}"),
        };
        format_response("200 OK", &body.to_string())
    })
}

fn run_audit(scenario: &Scenario, topic: &Topic, registry: &MockServer) -> Value {
    let kfresh = scenario.configure_kfresh().env("NO_PROXY", "*");
    let kfresh = kfresh.env("KFRESH_SCHEMA_REGISTRY_URL", registry.format_url());
    let fields = ["--key-field", "id", "--sequence-field", "version"];
    let output = kfresh.args(fields).run(&["audit", "--json", &topic.name]);
    output.json()
}

#[test]
fn registry_requests_do_not_depend_on_unframed_keys_or_payloads() {
    let scenario = Scenario::new();
    let registry = start_registry("other", 1);
    let valid = Record::keyed("a").json(json!({"id": "a", "version": 1}));
    let uuid = 0x0012_3456_789a_4cde_8012_3456_789a_bcde_u128.to_be_bytes();
    let records = [
        Record::keyed(1_700_000_000_000_i64.to_be_bytes()).tombstone(),
        Record::keyed(5_000_000_000_i64.to_be_bytes()).json(json!({"id": 1, "version": 1})),
        Record::keyed(uuid).json(json!({"version": 1})),
        Record::keyed("a").value(*b"\0card 4111"),
        // The bytes of this long parse as schema id 7, which is registered.
        Record::keyed(120_000_000_i64.to_be_bytes()).tombstone(),
    ];
    for (index, record) in records.into_iter().enumerate() {
        let topic = scenario.create_topic(&format!("cases-{index}"), 1);
        topic.send([valid.clone(), record]);
        run_audit(&scenario, &topic, &registry);
        let requests = registry.take_requests();
        let targets = requests.iter().map(|head| head.split(' ').nth(1).unwrap());
        let part = if index == 3 { "value" } else { "key" };
        let expected = [
            format!("/subjects/{topic}-{part}/versions?deleted=true"),
            format!("/subjects?deleted=true&subjectPrefix=%3A%2A%3A{topic}-{part}"),
            "/schemas?deleted=true&offset=0&limit=200".into(),
        ];
        assert_eq!(targets.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn framed_key_is_decoded_under_any_subject() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    let create_record = |id| Record::keyed(FRAMED_KEY).json(json!({"id": id, "version": 1}));
    topic.send(["ab", "cd"].map(create_record));
    let key_subject = format!("{topic}-key");
    let cases = [
        (&*key_subject, 1, 2),
        ("Id", 1, 3),
        ("Id", 2, 4),
        ("Id", 0, 6),
    ];
    for (subject, page_count, request_count) in cases {
        let registry = start_registry(subject, page_count);
        let report = run_audit(&scenario, &topic, &registry);
        assert_eq!(report["totals"]["key_mismatches"], 1, "{report}");
        assert_eq!(report["findings"][0]["offset"], 1);
        assert_eq!(registry.take_requests().len(), request_count, "{subject}");
    }
}

#[test]
fn many_distinct_unframed_keys_cause_four_lookups_and_one_scan() {
    let scenario = Scenario::new();
    let (topic, registry) = (
        scenario.create_topic("cases", 1),
        start_registry("other", 1),
    );
    let create_record = |id: i64| Record::keyed((id << 32).to_be_bytes()).tombstone();
    topic.send((1..=200).map(create_record));
    topic.send([Record::keyed("a").json(json!({"id": "a", "version": 1}))]);
    run_audit(&scenario, &topic, &registry);
    assert_eq!(registry.take_requests().len(), 4 * 2 + 1);
}
