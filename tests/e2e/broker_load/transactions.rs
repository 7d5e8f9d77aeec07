//! Open transactions, during which a broker responds immediately to a fetch above the last stable
//! offset.

use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::{Scenario, Topic};
use crate::harness::time::{now, secs, to_timestamp};

const POLL_COUNT: usize = 20;

fn build_version_event(version: i64) -> Record {
    Record::keyed("key").json(serde_json::json!({ "version": version }))
}

/// Writes two batches of five events. The older batch predates the audit's look-back.
fn write_events(send: impl Fn(Vec<Record>)) {
    for (versions, age) in [(1..6, 7200.0), (6..11, 0.0)] {
        let make_record =
            |version| build_version_event(version).timestamp(to_timestamp(now() - age));
        send(versions.map(make_record).collect());
    }
}

/// Runs kfresh on one topic with `topic_policy`, and returns its request count per poll.
/// `commits` has the committed offset of each consumer group.
fn measure_requests(topic_policy: Option<&str>, commits: &[i64], is_transactional: bool) -> f64 {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    let producer = is_transactional.then(|| scenario.create_transactional_producer(&[]));
    match &producer {
        Some(producer) => {
            producer.begin_transaction();
            write_events(|records| producer.send(&orders, records));
        }
        None => write_events(|records| orders.send(records)),
    }
    for &offset in commits {
        scenario
            .register_group(&format!("at-{offset}"))
            .commit(&orders, 0, offset);
    }
    let proxy = Proxy::start(scenario.brokers());
    let policy = topic_policy.map_or("{}".into(), |topic_policy| {
        build_topic_policy_yaml(&orders, topic_policy)
    });
    let settings = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .policy(policy);
    let kfresh = settings.env("KFRESH_AUDIT_LOOKBACK", "10m").start();

    kfresh.wait_for_polls(4);
    let initial_count = proxy.get_traffic().requests;
    kfresh.wait_for_polls(POLL_COUNT);
    let request_count = proxy.get_traffic().requests - initial_count;

    if let Some(producer) = producer {
        producer.commit_transaction();
    }
    if topic_policy == Some(AUDITED) {
        kfresh.wait_for_value(&orders.select_metric("kfresh_producer_events_total"), 5.0);
    }
    request_count as f64 / POLL_COUNT as f64
}

fn build_topic_policy_yaml(topic: &Topic, topic_policy: &str) -> String {
    format!("topics: {{{topic}: {{{topic_policy}}}}}")
}

/// Compares runs with no consumer, with one that reads committed records, and with one that does not.
fn assert_request_count_at_most_doubles(topic_policy: Option<&str>) {
    for commits in [&[][..], &[0], &[5]] {
        let [baseline, actual] = [false, true]
            .map(|is_transactional| measure_requests(topic_policy, commits, is_transactional));
        let summary = format!(
            "{topic_policy:?}, commits {commits:?}: {actual} requests a poll with an open \
             transaction, {baseline} without"
        );
        println!("{summary}");
        assert!(actual <= 2.0 * baseline, "{summary}");
    }
}

const DECLARED: &str = "producer: {maxSilence: 1h}";
const AUDITED: &str = "ordering: {sequenceField: version}";

#[test]
fn open_transaction_at_most_doubles_requests_for_undeclared_topic() {
    assert_request_count_at_most_doubles(None);
}

#[test]
fn open_transaction_at_most_doubles_requests_for_declared_topic() {
    assert_request_count_at_most_doubles(Some(DECLARED));
}

#[test]
fn open_transaction_at_most_doubles_requests_for_audited_topic() {
    assert_request_count_at_most_doubles(Some(AUDITED));
}

#[test]
fn commit_inside_open_transaction_uses_record_age() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let producer = scenario.create_transactional_producer(&[]);
    let written = now() - 600.0;
    producer.begin_transaction();
    producer.send(
        &orders,
        vec![Record::keyless().timestamp(to_timestamp(written)); 10],
    );
    billing.commit(&orders, 0, 5);

    let topic_policy = format!("consumers: {{app: {{groupId: {billing}}}}}");
    let policy = build_topic_policy_yaml(&orders, &topic_policy);
    let kfresh = scenario.configure_kfresh().policy(policy).start();
    kfresh.wait_for_lag_and_age(&billing);
    // KfreshBlind fires for a declared group with an unmeasured partition.
    let unmeasured = billing.select_metric("kfresh_consumer_unmeasured_partitions");
    let age = billing.select_metric("kfresh_consumer_lag_seconds");
    kfresh.assert_for_duration(secs(7), |scrape| {
        scrape.assert_age(&age, &(written..written));
        scrape.assert_eq(&unmeasured, 0.0);
    });
}
