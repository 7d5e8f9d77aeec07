//! `kfresh keys`.

use super::{assert_within_tolerance, build_distinct_key_records, create_hot_key_generator};
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::{now, to_timestamp};

#[test]
fn keys_reports_histogram_cause_and_resize_prediction_for_idle_topic() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("tenants", 12);
    let yesterday = to_timestamp(now() - 86_400.0);
    let records = (0..20_000).map(create_hot_key_generator(4));
    topic.send(records.map(|record| record.timestamp(yesterday)));

    let text = scenario
        .configure_kfresh()
        .run(&["keys", &topic.name])
        .assert_exit_code(1)
        .stdout;
    assert_eq!(
        text.lines().filter(|line| line.contains('█')).count(),
        12,
        "{text}"
    );
    for expected in ["in the whole log", "hot: hot_key", "won't help", "murmur2"] {
        assert!(text.contains(expected), "{text}");
    }
    let args = ["keys", "--json", "--partitions", "48", &topic.name];
    let report = scenario
        .configure_kfresh()
        .run(&args)
        .assert_exit_code(1)
        .json();
    assert_within_tolerance(&report["traffic"]["hot_keys"][0]["share"], 0.6, 0.02);
    assert_within_tolerance(
        &report["prediction"]["busiest_share"],
        0.6 + 0.4 / 48.0,
        0.02,
    );
    assert_within_tolerance(&report["prediction"]["moved_share"], 0.75, 0.03);
}

#[test]
fn keys_samples_window_when_record_count_is_sufficient() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 4);
    let yesterday = to_timestamp(now() - 86_400.0);
    topic.send((0..5000).map(|_| Record::keyed("once-hot").timestamp(yesterday)));
    topic.send(build_distinct_key_records(2000));

    let settings = scenario.configure_kfresh().window("10m");
    let text = settings.run(&["keys", &topic.name]).assert_success().stdout;
    assert!(
        text.contains("2,000 offsets in the last 10m") && text.contains("No partition is hot"),
        "{text}"
    );
    settings
        .run(&["keys", "--since", "2d", &topic.name])
        .assert_exit_code(1);
}

#[test]
fn keys_reports_skew_without_fetches_and_rejects_invalid_arguments() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("tenants", 12);
    assert!(
        scenario
            .configure_kfresh()
            .run(&["keys", &topic.name])
            .assert_success()
            .stdout
            .contains("no records")
    );

    topic.send((0..10_000).map(create_hot_key_generator(5)));
    let unread = scenario.configure_kfresh().args(["--read-records", "none"]);
    let text = unread
        .run(&["keys", &topic.name])
        .assert_exit_code(1)
        .stdout;
    assert!(
        text.contains("hot: unknown") && text.contains("Keys were not read"),
        "{text}"
    );
    unread
        .run(&["keys", "--partitions", "24", &topic.name])
        .assert_exit_code(2);

    let missing = scenario
        .configure_kfresh()
        .run(&["keys", &scenario.qualify_name("absent")])
        .assert_exit_code(2);
    assert!(
        missing.stderr.contains("there is no topic"),
        "{}",
        missing.stderr
    );
    scenario
        .configure_kfresh()
        .run(&["keys", "--partitions", "0", &topic.name])
        .assert_exit_code(2);
}

#[test]
fn hot_key_ratio_is_unbiased_by_sorted_batches() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("tenants", 1);
    let producer =
        scenario.create_producer(&[("batch.num.messages", "100"), ("linger.ms", "1000")]);
    let record = |number: u32| match number % 100 {
        0..60 => Record::keyed("first-in-order"),
        _ => Record::keyed(format!("tenant-{number}")),
    };
    let records = (0..50_000).map(|number| record(number).value([b'x'; 120]));
    let daemon = scenario.configure_kfresh().window("1m").start();
    producer.send(&topic.name, records);
    daemon.wait_for_value_in_range(&topic.select_metric("kfresh_hot_key_ratio"), 0.53, 0.67);

    let args = ["keys", "--json", "--from-beginning", &topic.name];
    let report = scenario
        .configure_kfresh()
        .run(&args)
        .assert_success()
        .json();
    assert_within_tolerance(&report["traffic"]["hot_keys"][0]["share"], 0.6, 0.02);
}

#[test]
fn keys_counts_no_distinct_keys_on_keyless_topic() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("clicks", 1);
    topic.send((0..100).map(|_| Record::keyless()));
    let text = scenario
        .configure_kfresh()
        .run(&["keys", &topic.name])
        .assert_success()
        .stdout;
    assert!(text.contains("Keys         none in the sample"), "{text}");
}

#[test]
fn keys_finds_large_records_although_each_fetch_returns_one() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("documents", 3);
    let create_record = |partition, size| {
        let record = Record::keyed(format!("document-{partition}"));
        record.partition(partition).value(vec![b'x'; size])
    };
    for _ in 0..40 {
        topic
            .send([(0, 10), (1, 100_000), (2, 10)].map(|(index, size)| create_record(index, size)));
    }

    let arguments = ["keys", "--json", "--from-beginning", &topic.name];
    let output = scenario.configure_kfresh().run(&arguments);
    assert_eq!(
        output.assert_exit_code(1).json()["traffic"]["hot"],
        serde_json::json!([[1, "large_records"]])
    );
}
