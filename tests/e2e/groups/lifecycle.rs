//! Creating, deleting, resizing and recreating topics and groups leaves no stale state.

use kafka_protocol::messages::ApiKey;

use super::LAG;
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::time::{measure_interval, now, secs, to_timestamp};

#[test]
fn consumer_restarts_add_no_series_and_deletion_removes_all() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    billing.commit_partition_offsets(&orders, [0; 2]);
    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_series(&billing.select_metric(LAG));

    for restart in 0..20 {
        orders.append_records(restart % 2, 5);
        let id = format!("worker-{restart}");
        let _consumer = billing
            .configure_consumer(&orders)
            .property("client.id", &id)
            .start();
        let scrape = kfresh.wait_for_polls(1);
        assert_eq!(
            scrape
                .find_matching_samples(&billing.select_metric(LAG))
                .len(),
            2,
            "{scrape}"
        );
        assert!(!scrape.text.contains("worker-"), "{scrape}");
    }

    billing.delete();
    orders.delete();
    kfresh.wait_until("every series of the scenario to go", |scrape| {
        !scrape.text.contains(&scenario.qualify_name(""))
    });
}

#[test]
fn list_groups_failure_evicts_no_group() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    billing.commit(&orders, 0, 58);
    let proxy = Proxy::start(scenario.brokers());
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("1s")
        .window("3s")
        .start();
    kfresh.wait_for_value(&billing.select_metric(LAG), 42.0);

    proxy.disconnect_on_api_request(ApiKey::ListGroups);
    let listings = proxy.get_traffic().count_requests(ApiKey::ListGroups);
    let (began, status) = (now(), billing.select_metric("kfresh_consumer_status"));
    kfresh.wait_until("three windows of failed listings", |scrape| {
        assert!(scrape.contains(&status), "{scrape}");
        now() > began + 9.0 && proxy.get_traffic().count_requests(ApiKey::ListGroups) > listings + 3
    });

    proxy.clear_faults();
    billing.commit(&orders, 0, 60);
    kfresh.wait_for_value(&billing.select_metric(LAG), 40.0);
}

#[test]
fn recreated_topic_resets_age_without_findings() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    let old = |partition| {
        Record::keyless()
            .partition(partition)
            .timestamp(to_timestamp(now() - 7200.0))
    };
    orders.send([vec![old(0); 100], vec![old(1); 100]].concat());
    billing.commit_partition_offsets(&orders, [5, 90]);
    let kfresh = scenario.configure_kfresh().start();
    let age = billing.select_metric("kfresh_consumer_max_lag_seconds");
    kfresh.wait_for_min_value(&age, 7000.0);

    // Recreate the topic between two polls, with the same offsets.
    kfresh.send_signal("STOP");
    orders.delete();
    let orders = scenario.create_topic("orders", 1);
    let arrived = measure_interval(|| orders.append_records(0, 100));
    billing.commit(&orders, 0, 5);
    kfresh.send_signal("CONT");

    kfresh.wait_for_value(&orders.select_metric("kfresh_topic_partitions"), 1.0);
    kfresh.wait_for_polls(2);
    let scrape = kfresh.wait_for_age(&age, 4.0, &arrived);
    scrape.assert_eq(&billing.select_metric(LAG), 95.0);
    scrape.assert_zero_or_absent(&billing.select_metric("kfresh_consumer_rewinds_total"));
    scrape.assert_zero_or_absent(&billing.select_metric("kfresh_consumer_expired_offsets_total"));
    assert!(
        scrape
            .samples
            .iter()
            .all(|sample| sample.get_label("partition") != "1"),
        "{scrape}"
    );
}

#[test]
fn new_topics_groups_and_partitions_are_discovered_at_runtime() {
    let scenario = Scenario::new();
    let kfresh = scenario.configure_kfresh().start();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 10);
    billing.commit(&orders, 0, 3);
    kfresh.wait_for_value(&billing.select_metric(LAG), 7.0);

    orders.add_partitions(3);
    let arrived = measure_interval(|| orders.append_records(2, 20));
    billing.commit_partition_offsets(&orders, [10, 0, 5]);
    let scrape = kfresh.wait_for_age(
        &billing
            .select_metric("kfresh_consumer_lag_seconds")
            .partition(2),
        5.0,
        &arrived,
    );
    scrape.assert_eq(&orders.select_metric("kfresh_topic_partitions"), 3.0);
    scrape.assert_eq(&billing.select_metric("kfresh_consumer_total_lag"), 15.0);
}

#[test]
fn recreated_group_resets_state() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    billing.commit(&orders, 0, 90);
    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_value(&billing.select_status("stopped"), 1.0);

    billing.delete();
    kfresh.wait_until("the group to go", |scrape| {
        !scrape.text.contains(&billing.name)
    });
    billing.commit(&orders, 0, 10);
    kfresh
        .wait_for_value(&billing.select_metric(LAG), 90.0)
        .assert_zero_or_absent(&billing.select_status("stopped"));
    kfresh.assert_for_duration(secs(2), |scrape| {
        scrape.assert_zero_or_absent(&billing.select_metric("kfresh_consumer_rewinds_total"));
    });
}
