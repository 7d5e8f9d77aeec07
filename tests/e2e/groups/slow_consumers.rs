//! Groups with low throughput or long commit intervals.

use super::{INFO, LAG, build_consumer_policy};
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::{now, secs, to_timestamp};

#[test]
fn consumer_slower_than_producer_is_falling_behind_without_catch_up_time() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 4),
        scenario.register_group("billing"),
    );
    let _traffic = orders.produce_at_rate(400.0, |n| Record::keyed(n.to_string()));
    let _consumer = billing.configure_consumer(&orders).rate(100.0).start();
    let kfresh = scenario
        .configure_kfresh()
        .policy(build_consumer_policy(&orders, &billing, "freshness: 3s"))
        .start();

    kfresh.wait_for_min_value(
        &billing.select_metric("kfresh_consumer_max_lag_seconds"),
        6.0,
    );
    kfresh.wait_for_value(
        &billing
            .select_metric("kfresh_consumer_cause")
            .label("cause", "too_slow"),
        1.0,
    );
    kfresh.assert_for_duration(secs(6), |scrape| {
        scrape.assert_eq(&billing.select_status("falling_behind"), 1.0);
        scrape.assert_series_absent(&billing.select_metric("kfresh_consumer_catch_up_seconds"));
    });
}

#[test]
fn stall_timer_starts_at_record_arrival_instead_of_last_commit() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    billing.commit(&orders, 0, 0);
    let kfresh = scenario.configure_kfresh().start();
    kfresh.assert_for_duration(secs(7), |_| {});

    let sent = now();
    orders.append_records(0, 1);
    let stuck = kfresh.wait_for_value(&billing.select_status("stopped"), 1.0);
    let waited = now() - sent;
    assert!(
        waited > 4.0,
        "stopped after {waited} s of a 5 s window:\n{stuck}"
    );
}

#[test]
fn observed_commit_interval_prevents_status_flapping() {
    let scenario = Scenario::new();
    let (orders, flink) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("flink"),
    );
    let _traffic = orders.produce_at_rate(50.0, |n| Record::keyed(n.to_string()));
    flink.commit(&orders, 0, 0);
    let kfresh = scenario.configure_kfresh().window("3s").start();
    let _job = flink
        .configure_consumer(&orders)
        .assign([0])
        .commit_every(secs(6))
        .start();

    let progress = flink.select_metric("kfresh_consumer_records_total");
    let first = kfresh
        .wait_for_min_value(&progress, 1.0)
        .get_value(&progress);
    kfresh.wait_for_min_value(&progress, first + 1.0);
    kfresh.assert_for_duration(secs(13), |scrape| {
        scrape.assert_zero_or_absent(&flink.select_status("stopped"))
    });
}

#[test]
fn abandoned_group_has_lag_series_and_alerts_only_if_declared() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    let (abandoned, declared) = (
        scenario.register_group("forgotten"),
        scenario.register_group("declared"),
    );
    orders.send(vec![
        Record::keyless()
            .timestamp(to_timestamp(now() - 3.0 * 86_400.0));
        10
    ]);
    abandoned.commit(&orders, 0, 0);
    declared.commit(&orders, 0, 0);
    let kfresh = scenario
        .configure_kfresh()
        .policy(build_consumer_policy(&orders, &declared, ""))
        .start();

    let scrape = kfresh.wait_for_value(&declared.select_status("stopped"), 1.0);
    scrape.assert_eq(&declared.select_metric(INFO), 1.0);
    scrape.assert_eq(&abandoned.select_metric(LAG), 10.0);
    scrape.assert_series_absent(&abandoned.select_metric(INFO));
}
