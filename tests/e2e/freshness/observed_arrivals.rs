//! Ages derived from observed high watermarks, independent of record timestamps.

use super::{LAG, MAX_SECONDS, SECONDS};
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::{measure_interval, millis, now, secs, to_timestamp};

#[test]
fn single_unconsumed_record_sets_stopped_or_stalled_status() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    let (absent, present) = (
        scenario.register_group("absent"),
        scenario.register_group("present"),
    );
    let arrived = measure_interval(|| orders.append_records(0, 10));
    absent.commit(&orders, 0, 9);
    let _consumer = present.configure_consumer(&orders).stall_at(0, 9).start();

    let kfresh = scenario.configure_kfresh().start();
    for (group, status) in [(&absent, "stopped"), (&present, "stalled")] {
        let scrape = kfresh.wait_for_value(&group.select_status(status), 1.0);
        scrape.assert_eq(&group.select_metric(LAG), 1.0);
        scrape.assert_age(&group.select_metric(SECONDS), &arrived);
    }
}

#[test]
fn idle_time_is_excluded_from_next_record_age() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.send(vec![
        Record::keyless()
            .timestamp(to_timestamp(now() - 5.0 * 3600.0));
        10
    ]);
    billing.commit(&orders, 0, 10);
    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_series(&billing.select_metric(SECONDS));
    kfresh.assert_for_duration(secs(7), |scrape| {
        scrape.assert_eq(&billing.select_metric(MAX_SECONDS), 0.0);
        scrape.assert_eq(&billing.select_status("ok"), 1.0);
    });

    let arrived = measure_interval(|| orders.append_records(0, 1));
    kfresh
        .wait_for_value(&billing.select_metric(LAG), 1.0)
        .assert_age(&billing.select_metric(SECONDS), &arrived);
    kfresh.wait_for_age(&billing.select_metric(SECONDS), 6.0, &arrived);
}

#[test]
fn age_shorter_than_poll_interval_is_interpolated() {
    const RATE: f64 = 10.0;
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let _traffic = orders.produce_at_rate(RATE, |n| Record::keyed(n.to_string()));
    let _consumer = billing
        .configure_consumer(&orders)
        .commit_every(millis(1500))
        .start();
    let kfresh = scenario
        .configure_kfresh()
        .interval("9s")
        .window("1m")
        .start();

    for _ in 0..3 {
        let scrape = kfresh.wait_for_polls(1);
        let expected = scrape.get_value(&billing.select_metric(LAG)) / RATE;
        let tolerance = 1.5 + now() - scrape.get_poll_time();
        scrape.assert_value_in_range(
            &billing.select_metric(SECONDS),
            expected - tolerance,
            expected + tolerance,
        );
    }
}

#[test]
fn catch_up_time_decreases_while_backlog_age_increases() {
    const RATE: f64 = 100.0;
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    billing.commit(&orders, 0, 0);
    let _consumer = billing.configure_consumer(&orders).rate(RATE).start();
    let kfresh = scenario
        .configure_kfresh()
        .policy(format!("groups:\n  {billing}:\n    freshness: 3s\n"))
        .start();

    let arrived = measure_interval(|| orders.append_records(0, 6000));
    let catch_up = billing.select_metric("kfresh_consumer_catch_up_seconds");
    let [early, late] = [6.0, 20.0].map(|age| {
        kfresh.wait_for_age(&billing.select_metric(SECONDS), age, &arrived);
        // Under CPU contention, the consumer's rate can drop for one or two polls.
        let scrape = kfresh.wait_until("a catch-up time that fits the lag", |scrape| {
            let expected = scrape.get_value(&billing.select_metric(LAG)) / RATE;
            scrape
                .get(&catch_up)
                .is_some_and(|seconds| (seconds / expected - 1.0).abs() < 0.1)
        });
        scrape.assert_eq(&billing.select_status("catching_up"), 1.0);
        scrape.get_value(&catch_up)
    });
    assert!(late < early, "catch-up time went from {early} to {late}");
}

#[test]
fn invalid_timestamps_do_not_affect_observed_age() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 3),
        scenario.register_group("billing"),
    );
    billing.commit_partition_offsets(&orders, [0; 3]);
    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_value(&billing.select_metric(MAX_SECONDS), 0.0);

    let timestamps = (0..).zip([to_timestamp(now() + 1800.0), -1, 1]);
    let records =
        timestamps.map(|(partition, at)| Record::keyless().partition(partition).timestamp(at));
    let arrived = measure_interval(|| orders.send(records));
    for partition in 0..3 {
        kfresh.wait_for_age(
            &billing.select_metric(SECONDS).partition(partition),
            8.0,
            &arrived,
        );
    }
}

#[test]
fn mirrored_timestamps_count_as_producer_delay_instead_of_lag() {
    const DELAY: f64 = 10_800.0;
    let scenario = Scenario::new();
    let (mirror, billing) = (
        scenario.create_topic("mirror", 1),
        scenario.register_group("billing"),
    );
    let _traffic = mirror.produce_at_rate(20.0, |_| {
        Record::keyless().timestamp(to_timestamp(now() - DELAY))
    });
    let _consumer = billing
        .configure_consumer(&mirror)
        .delay_by(secs(2))
        .start();
    billing.wait_for_committed_offset(&mirror, 0, 1);
    let kfresh = scenario.configure_kfresh().start();

    kfresh.wait_for_value_in_range(
        &mirror.select_metric("kfresh_producer_delay_seconds"),
        DELAY - 3.0,
        DELAY + 3.0,
    );
    kfresh.wait_for_polls(2);
    kfresh.assert_for_duration(secs(6), |scrape| {
        let expected = scrape.get_value(&billing.select_metric(LAG)) / 20.0;
        scrape.assert_value_in_range(&billing.select_metric(SECONDS), 1.0, expected + 3.0);
    });
}

#[test]
fn existing_mirrored_backlog_age_is_corrected_by_producer_delay() {
    let scenario = Scenario::new();
    let (mirror, billing) = (
        scenario.create_topic("mirror", 1),
        scenario.register_group("billing"),
    );
    let mirrored = |_| Record::keyless().timestamp(to_timestamp(now() - 10_800.0));
    let arrived = measure_interval(|| mirror.send([mirrored(0)]));
    billing.commit(&mirror, 0, 0);
    let _traffic = mirror.produce_at_rate(20.0, mirrored);

    let kfresh = scenario.configure_kfresh().start();
    let age = billing.select_metric(MAX_SECONDS);
    kfresh
        .wait_for_value_in_range(&age, 6.0, 1000.0)
        .assert_age(&age, &arrived);
}

#[test]
fn stopped_producer_increases_topic_silence_but_not_consumer_lag() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    let traffic = orders.produce_at_rate(20.0, |n| Record::keyed(n.to_string()));
    let _consumer = billing.configure_consumer(&orders).start();
    let policy = format!("topics:\n  {orders}:\n    producer:\n      maxSilence: 4s\n");
    let kfresh = scenario.configure_kfresh().policy(policy).start();
    let silence = orders.select_metric("kfresh_topic_silence_seconds");
    kfresh.wait_for_value_in_range(&silence, 0.0, 2.0);

    let stopped = measure_interval(|| {
        drop(traffic);
        orders.append_records(0, 1);
    });
    let scrape = kfresh.wait_for_age(&silence, 6.0, &stopped);
    scrape.assert_eq(
        &orders.select_metric("kfresh_topic_silence_objective_seconds"),
        4.0,
    );
    scrape.assert_eq(
        &orders
            .select_metric("kfresh_topic_check")
            .label("check", "silence"),
        1.0,
    );
    scrape.assert_eq(&billing.select_metric(MAX_SECONDS), 0.0);
}
