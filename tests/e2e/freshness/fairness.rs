//! No transaction, group or broker takes the read budget or the time of the others.

use std::sync::{Arc, Mutex};

use kafka_protocol::messages::ApiKey;
use memchr::memmem;

use super::{MAX_SECONDS, SECONDS};
use crate::harness::kafka::Kafka;
use crate::harness::member::Member;
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::{Group, Scenario, Topic};
use crate::harness::scrape::{Selector, select_metric};
use crate::harness::time::{now, to_timestamp};

fn build_record(written: f64, size: usize) -> Record {
    Record::keyed("key")
        .timestamp(to_timestamp(written))
        .value(vec![b'x'; size])
}

fn select_read_bytes(purpose: &str) -> Selector {
    select_metric("kfresh_read_bytes_total").label("purpose", purpose)
}

/// Returns a group whose next record on `topic` has the timestamp `written`.
fn create_stuck_group(scenario: &Scenario, name: &str, topic: &Topic, written: f64) -> Group {
    topic.send([build_record(written, 10)]);
    let group = scenario.register_group(name);
    group.commit(topic, 0, 0);
    group
}

#[test]
fn large_aborted_transaction_is_skipped_up_to_interleaved_record() {
    const ABORTED_BYTES: f64 = 60e6;
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    let (aborted, written) = (now() - 9000.0, now() - 600.0);
    let producer = scenario.create_transactional_producer(&[("batch.size", "55000")]);
    producer.begin_transaction();
    producer.send(&orders, vec![build_record(aborted, 10_000); 4000]);
    orders.send([build_record(written, 10)]);
    producer.send(&orders, vec![build_record(aborted, 10_000); 2000]);
    producer.abort_transaction();
    orders.wait_for_end_offset(0, 6002);
    let [before, after] = [("before", 0), ("after", 4001)].map(|(name, offset)| {
        let group = scenario.register_group(name);
        group.commit(&orders, 0, offset);
        group
    });

    let kfresh = scenario.configure_kfresh().start();
    (kfresh.wait_for_lag_and_age(&before))
        .assert_age(&before.select_metric(SECONDS), &(written..written));
    let scrape = kfresh.wait_for_value(&after.select_metric(MAX_SECONDS), 0.0);
    println!("{} bytes", scrape.get_value(&select_read_bytes("probe")));
    scrape.assert_value_in_range(&select_read_bytes("probe"), 1.0, ABORTED_BYTES / 15.0);
}

#[test]
fn interleaved_aborted_transactions_leave_budget_for_other_groups_and_samples() {
    let scenario = Scenario::new();
    let [orders, payments] = ["orders", "payments"].map(|name| scenario.create_topic(name, 1));
    let producers = [(); 2].map(|()| scenario.create_transactional_producer(&[]));
    producers.iter().for_each(|it| it.begin_transaction());
    let written = now() - 600.0;
    for producer in producers.iter().cycle().take(100) {
        producer.send(&orders, [build_record(written - 9000.0, 30_000)]);
    }
    producers.iter().for_each(|it| it.abort_transaction());
    orders.wait_for_end_offset(0, 102);
    let billing = create_stuck_group(&scenario, "billing", &orders, written);
    let ledger = create_stuck_group(&scenario, "ledger", &payments, written);
    let policy = format!("topics: {{{orders}: {{consumers: {{app: {{groupId: {billing}}}}}}}}}");

    // With a quarter of 512 KiB a poll, the declared group needs 23 polls to read 3 MB.
    let settings = scenario.configure_kfresh().policy(policy);
    let kfresh = settings.args(["--startup-budget", "0"]).start();
    kfresh.wait_for_min_value(&select_read_bytes("sample"), 1.0);
    let scrape = kfresh.wait_for_lag_and_age(&ledger);
    scrape.assert_age(&ledger.select_metric(SECONDS), &(written..written));
    scrape.assert_value_in_range(&select_read_bytes("probe"), 1.0, 2.5e6);

    let scrape = kfresh.wait_for_lag_and_age(&billing);
    scrape.assert_age(&billing.select_metric(SECONDS), &(written..written));
    scrape.assert_value_in_range(&select_read_bytes("probe"), 3e6, 5e6);
}

#[test]
fn declared_and_live_groups_are_measured_in_first_poll_despite_inactive_groups() {
    const PARTITION_COUNT: i32 = 60;
    let scenario = Scenario::new();
    let written = now() - 3600.0;
    let topics = [("archive", PARTITION_COUNT), ("orders", 6), ("payments", 6)];
    let [archive, orders, payments] = topics.map(|(name, partition_count)| {
        let topic = scenario.create_topic(name, partition_count);
        let record = build_record(written, 250_000);
        topic.send((0..partition_count).map(|partition| record.clone().partition(partition)));
        topic
    });
    for partition in 0..PARTITION_COUNT {
        let group = scenario.register_group(&format!("abandoned-{partition}"));
        group.commit(&archive, partition, 0);
    }
    let [declared, live] = [("billing", &orders), ("ledger", &payments)].map(|(name, topic)| {
        let group = scenario.register_group(name);
        group.commit_partition_offsets(topic, [0; 6]);
        group
    });
    let mut coordinator = scenario.admin().connect_to_coordinator(&live.name).unwrap();
    Member::join_as_consumer(&mut coordinator, &live.name, &payments.name, 6).unwrap();
    let policy = format!("topics: {{{orders}: {{consumers: {{app: {{groupId: {declared}}}}}}}}}");

    // With a 10m interval, only the first poll runs. Its budget is 20 of the 72 batches.
    let settings = scenario.configure_kfresh().interval("10m").window("1h");
    let budgets = ["--read-budget", "1", "--startup-budget", "5MB"];
    let kfresh = settings.policy(policy).args(budgets).start();
    for group in [declared, live] {
        let scrape = kfresh.wait_for_lag_and_age(&group);
        for partition in 0..6 {
            let age = group.select_metric(SECONDS).partition(partition);
            scrape.assert_value_in_range(&age, 3599.0, now() - written + 1.0);
        }
    }
    let scrape = kfresh.wait_for_min_value(&select_metric("kfresh_reads_deferred_total"), 50.0);
    scrape.assert_value_in_range(&select_read_bytes("probe"), 3e6, 5.5e6);
}

#[test]
fn broker_that_stops_serving_fetches_delays_only_its_partitions() {
    let scenario = Scenario::on(&Kafka::builder().brokers(2).start());
    let written = now() - 600.0;
    let [slow, fast] = [("slow", 1), ("fast", 2)].map(|(name, leader)| {
        let topic = scenario.create_topic_with_replicas(name, &[&[leader]]);
        create_stuck_group(&scenario, name, &topic, written)
    });
    let proxy = Proxy::start(scenario.brokers());
    let gate = Arc::new(Mutex::new(()));
    let closed_gate = gate.lock().unwrap();
    let (editor_gate, slow_topic) = (gate.clone(), scenario.qualify_name("slow"));
    proxy.edit_replies(move |api, frame| {
        if api == ApiKey::Fetch && memmem::find(frame, slow_topic.as_bytes()).is_some() {
            drop(editor_gate.lock());
        }
    });

    let settings = scenario.configure_kfresh().brokers(&proxy.bootstrap());
    let kfresh = settings.start();
    let timeouts = select_metric("kfresh_errors_total")
        .label("operation", "fetch")
        .label("reason", "timeout");
    let scrape = kfresh.wait_for_lag_and_age(&fast);
    scrape.assert_age(&fast.select_metric(SECONDS), &(written..written));
    scrape.assert_zero_or_absent(&timeouts);

    kfresh.wait_for_min_value(&timeouts, 1.0);
    drop(closed_gate);
    (kfresh.wait_for_lag_and_age(&slow))
        .assert_age(&slow.select_metric(SECONDS), &(written..written));
}
