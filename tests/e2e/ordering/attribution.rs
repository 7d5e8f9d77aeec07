//! The audit reports only the checks that ran, and only the topic that a diverted record came from.

use kfresh::model::Shard;

use super::*;

#[test]
fn unconfigured_check_has_no_series_and_is_null() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 1);
    topic.send(build_events("a", [1, 3]));
    let checks = [
        ("key_mismatches", "kfresh_key_mismatch_total"),
        ("gaps", "kfresh_sequence_gaps_total"),
        ("out_of_order", "kfresh_sequence_out_of_order_total"),
        ("duplicates", "kfresh_sequence_duplicates_total"),
        (
            "invalid_transitions",
            "kfresh_sequence_invalid_transitions_total",
        ),
    ];
    for (policy, expected) in [
        ("key: {field: caseId}", &["key_mismatches"][..]),
        (
            "ordering: {sequenceField: aggregateVersion, sequence: increasing}",
            &["out_of_order", "duplicates"],
        ),
        (
            "ordering: {transitions: {Updated: [Updated]}}",
            &["invalid_transitions"],
        ),
    ] {
        let settings = scenario
            .configure_kfresh()
            .policy(build_policy(&scenario, policy));
        let report = settings
            .run(&["audit", "--json", &topic.name])
            .assert_success()
            .json();
        let text = settings.run(&["audit", &topic.name]).stdout;
        let kfresh = settings.start();
        let scrape =
            kfresh.wait_for_value(&topic.select_metric("kfresh_producer_events_total"), 2.0);
        let api = kfresh.get(&format!("/api/v1/topics/{topic}")).json();
        for (field, metric) in checks {
            let count = expected.contains(&field).then_some(0);
            assert_eq!(
                scrape.contains(&topic.select_metric(metric)),
                count.is_some(),
                "{policy}: {metric}"
            );
            assert_eq!(
                api["ordering"]["event_types"]["Updated"][field],
                json!(count),
                "{policy}: {field}"
            );
            assert_eq!(report["totals"][field], json!(count), "{policy}: {field}");
        }
        scrape.assert_series_absent(&topic.select_metric("kfresh_sequence_open_gaps"));
        assert!(report["open_gaps"].is_null());
        assert!(text.contains("Gaps still open: not checked."), "{text}");
    }
}

#[test]
fn shared_dead_letter_topic_blames_source_topic_in_headers() {
    let scenario = Scenario::new();
    let headers = [
        "kafka_dlt-original-topic",
        "kafka_original-topic",
        "__connect.errors.topic",
        "__streams.errors.topic",
        "x-original-topic",
        "dead-letter-topic",
    ];
    let sources = [0, 1, 2, 3, 4, 5].map(|n| scenario.create_topic(&format!("source-{n}"), 1));
    let [innocent, dead] = ["source-innocent", "dead"].map(|name| scenario.create_topic(name, 1));
    let ledger = scenario.register_group("ledger");
    let policy = format!(
        "topics:\n  \"{}\":\n    consumers: {{{ledger}: {{orderingRequired: true, deadLetterTopic: {dead}}}}}\n",
        scenario.qualify_name("source-*")
    );
    let kfresh = scenario.configure_kfresh().policy(policy).start();
    let other_group = build_event("a", 1)
        .header("kafka_dlt-original-topic", &*innocent.name)
        .header("kafka_dlt-original-consumer-group", "other");
    dead.send([other_group]);
    for (header, source) in headers.into_iter().zip(&sources) {
        dead.send([build_event("a", 1).header(header, &*source.name)]);
        kfresh.wait_for_series(&select_last_finding(source, "diversion").group(&ledger));
    }
    let innocent_findings = innocent.select_metric("kfresh_last_finding_timestamp_seconds");
    kfresh.scrape().assert_series_absent(&innocent_findings);

    dead.send([build_event("a", 1)]);
    let scrape = kfresh.wait_for_series(&select_last_finding(&innocent, "shared_diversion"));
    scrape.assert_series_absent(&select_last_finding(&innocent, "diversion"));
}

#[test]
fn dead_letter_topic_of_top_level_group_is_read_by_shard_of_source_topic() {
    let scenario = Scenario::new();
    let cases = scenario.create_topic("cases", 1);
    let get_shard = |name: &str| u32::from(Shard { index: 1, count: 2 }.is_owner_of(name));
    let mut names = (0..).map(|n| format!("dead-{n}"));
    let name = names.find(|name| get_shard(&scenario.qualify_name(name)) != get_shard(&cases.name));
    let dead = scenario.create_topic(&name.unwrap(), 1);
    let ledger = scenario.register_group("ledger");
    ledger.commit(&cases, 0, 0);
    let kfresh = scenario
        .configure_kfresh()
        .policy(format!(
            "groups:\n  {ledger}: {{orderingRequired: true, deadLetterTopic: {dead}}}\n"
        ))
        .args(["--shard", &format!("{}/2", get_shard(&cases.name))])
        .start();
    dead.send([build_event("a", 1)]);
    let scrape = kfresh.wait_for_series(&select_last_finding(&cases, "diversion").group(&ledger));
    scrape.assert_series_absent(&dead.select_metric("kfresh_topic_partitions"));
}
