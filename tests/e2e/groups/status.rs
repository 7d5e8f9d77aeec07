//! The stalled, stopped and missing statuses, and their false positives.

use super::{INFO, LAG, MEMBERS, build_consumer_policy};
use crate::harness::producer::Record;
use crate::harness::scenario::{Group, Scenario};
use crate::harness::scrape::{Scrape, select_metric};
use crate::harness::time::{BackgroundTask, measure_interval, millis, secs};

/// Asserts that no series of `group` meets the condition of a paging alert.
#[track_caller]
fn assert_no_paging_alert(scrape: &Scrape, group: &Group) {
    for status in ["stalled", "stopped", "blocked", "missing"] {
        scrape.assert_zero_or_absent(&group.select_status(status));
    }
    let objective =
        scrape.get_value(&group.select_metric("kfresh_consumer_freshness_objective_seconds"));
    scrape.assert_value_in_range(
        &group.select_metric("kfresh_consumer_lag_seconds"),
        0.0,
        objective,
    );
    scrape.assert_series_absent(&group.select_metric("kfresh_consumer_max_lag_declared"));
    scrape.assert_series_absent(&group.select_metric("kfresh_consumer_retention_headroom_seconds"));
}

#[test]
fn group_without_members_is_stopped_and_keeps_series() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    let consumer = billing.configure_consumer(&orders).start();
    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_value(&billing.select_metric(MEMBERS), 1.0);
    let before = kfresh.wait_for_value(&billing.select_metric(LAG), 0.0);

    drop(consumer);
    let arrived = measure_interval(|| orders.append_records(0, 50));
    let after = kfresh.wait_for_value(&billing.select_status("stopped"), 1.0);
    after.assert_eq(&billing.select_metric(LAG), 50.0);
    after.assert_eq(&billing.select_metric(MEMBERS), 0.0);
    after.assert_age(
        &billing.select_metric("kfresh_consumer_lag_seconds"),
        &arrived,
    );
    after.assert_eq(
        &billing
            .select_metric("kfresh_consumer_cause")
            .label("cause", "no_members"),
        1.0,
    );
    let series = |scrape: &Scrape| {
        scrape.find_matching_samples(&billing.select_metric(LAG))[0]
            .labels
            .clone()
    };
    assert_eq!(series(&before), series(&after));
}

#[test]
fn manually_assigned_consumer_without_members_is_not_stopped() {
    let scenario = Scenario::new();
    let (orders, flink) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("flink"),
    );
    let _traffic = orders.produce_at_rate(50.0, |n| Record::keyed(n.to_string()));
    let _job = flink
        .configure_consumer(&orders)
        .assign([0])
        .commit_every(secs(2))
        .start();
    flink.wait_for_committed_offset(&orders, 0, 1);
    let kfresh = scenario.configure_kfresh().window("10s").start();

    kfresh.wait_for_lag_and_age(&flink);
    let last =
        kfresh.assert_for_duration(secs(14), |scrape| assert_no_paging_alert(scrape, &flink));
    last.assert_eq(&flink.select_metric(MEMBERS), 0.0);
    last.assert_value_in_range(
        &flink.select_metric("kfresh_consumer_records_total"),
        300.0,
        f64::MAX,
    );
}

#[test]
fn unsubscribed_topic_keeps_series_and_is_critical_only_if_declared() {
    let scenario = Scenario::new();
    let (kept, left, billing) = (
        scenario.create_topic("kept", 1),
        scenario.create_topic("left", 1),
        scenario.register_group("billing"),
    );
    kept.append_records(0, 10);
    left.append_records(0, 10);
    let _survivor = billing.configure_consumer(&kept).start();
    let leaving_consumer = billing.configure_consumer(&left).start();
    billing.wait_for_committed_offset(&left, 0, 10);
    let instances = [(&kept, "warning"), (&left, "critical")].map(|(declared, severity)| {
        (
            scenario
                .configure_kfresh()
                .policy(build_consumer_policy(declared, &billing, ""))
                .start(),
            severity,
        )
    });

    drop(leaving_consumer);
    left.append_records(0, 5);
    for (kfresh, severity) in instances {
        let assigned = billing.select_metric("kfresh_consumer_partition_assigned");
        let scrape = kfresh.wait_until("the topic to be stuck and unassigned", |scrape| {
            let stuck =
                ["stopped", "stalled"].map(|status| billing.select_status(status).topic(&left));
            stuck.iter().any(|status| scrape.sum(status) == 1.0)
                && scrape.get(&assigned.clone().topic(&left)) == Some(0.0)
                && scrape.get(&assigned.clone().topic(&kept)) == Some(1.0)
        });
        scrape.assert_eq(&billing.select_metric(LAG).topic(&left), 5.0);
        scrape.assert_eq(
            &billing
                .select_metric(INFO)
                .topic(&left)
                .label("severity", severity),
            1.0,
        );
        scrape.assert_eq(&billing.select_status("ok").topic(&kept), 1.0);
    }
}

#[test]
fn declared_group_is_missing_before_creation_and_after_deletion() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 10);
    let kfresh = scenario
        .configure_kfresh()
        .policy(build_consumer_policy(&orders, &billing, ""))
        .start();
    let is_missing = || {
        let scrape = kfresh.wait_for_value(&billing.select_status("missing"), 1.0);
        scrape.assert_eq(
            &billing.select_metric(INFO).label("severity", "critical"),
            1.0,
        );
        scrape.assert_series_absent(&billing.select_metric(LAG));
    };
    is_missing();

    billing.commit(&orders, 0, 10);
    kfresh.wait_for_value(&billing.select_status("ok"), 1.0);
    billing.delete();
    is_missing();
}

#[test]
fn declared_consumer_that_exits_before_first_commit_is_missing() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    let consumer = billing.configure_consumer(&orders).paused().start();
    let kfresh = scenario
        .configure_kfresh()
        .policy(build_consumer_policy(&orders, &billing, ""))
        .start();
    kfresh.wait_for_value(&billing.select_metric(MEMBERS), 1.0);

    drop(consumer);
    kfresh.wait_for_value(&billing.select_metric(MEMBERS), 0.0);
    let scrape = kfresh.wait_for_value(&billing.select_status("missing"), 1.0);
    scrape.assert_eq(
        &billing.select_metric(INFO).label("severity", "critical"),
        1.0,
    );
}

#[test]
fn one_stuck_partition_sets_stalled_status_without_hot_partition() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 12),
        scenario.register_group("billing"),
    );
    (0..12).for_each(|partition| orders.append_records(partition, 490));
    let build_record = |n: u64| Record::keyed(n.to_string()).partition((n % 12) as i32);
    let _traffic = orders.produce_at_rate(600.0, build_record);
    let consumer = billing.configure_consumer(&orders).stall_at(7, 500).start();
    let kfresh = scenario.configure_kfresh().start();

    let scrape = kfresh.wait_for_value(&billing.select_status("stalled"), 1.0);
    scrape.assert_eq(
        &billing.select_metric("kfresh_consumer_max_lag_partition"),
        7.0,
    );
    scrape.assert_eq(
        &billing
            .select_metric("kfresh_consumer_cause")
            .label("cause", "stuck_record"),
        1.0,
    );
    kfresh.assert_for_duration(secs(5), |scrape| {
        scrape.assert_eq(&billing.select_status("stalled"), 1.0);
        scrape.assert_zero_or_absent(&select_metric("kfresh_hot_partition"));
    });

    consumer.resume();
    kfresh.wait_for_value(&billing.select_status("ok"), 1.0);
}

#[test]
fn replay_seen_by_one_poll_counts_one_rewind() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 1000);
    billing.commit(&orders, 0, 1000);
    let kfresh = scenario
        .configure_kfresh()
        .interval("3s")
        .window("30s")
        .start();
    let lag = billing.select_metric(LAG);
    kfresh.wait_for_value(&lag, 0.0);

    billing.commit(&orders, 0, 0);
    let replaying = kfresh.wait_for_value(&lag, 1000.0);
    billing.commit(&orders, 0, 1000);
    let rewinds = billing.select_metric("kfresh_consumer_rewinds_total");
    replaying.assert_eq(&rewinds, 1.0);
    kfresh.wait_for_value(&lag, 0.0).assert_eq(&rewinds, 1.0);
}

#[test]
fn offset_reset_counts_one_rewind() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 1000);
    billing.commit(&orders, 0, 1000);
    let kfresh = scenario.configure_kfresh().start();
    let rewinds = billing.select_metric("kfresh_consumer_rewinds_total");
    kfresh
        .wait_for_value(&billing.select_metric(LAG), 0.0)
        .assert_zero_or_absent(&rewinds);

    let reset = measure_interval(|| billing.commit(&orders, 0, 200));
    kfresh.wait_for_value(&rewinds, 1.0);
    let scrape = kfresh.wait_for_polls(4);
    scrape.assert_eq(&rewinds, 1.0);
    scrape.assert_eq(&billing.select_metric(LAG), 800.0);
    let finding = billing
        .select_metric("kfresh_last_finding_timestamp_seconds")
        .label("kind", "rewind");
    scrape.assert_value_in_range(&finding, reset.start - 2.0, scrape.get_poll_time());
}

#[test]
fn small_growing_lag_and_idle_topic_trigger_no_alert() {
    let scenario = Scenario::new();
    let (fast, lagging) = (
        scenario.create_topic("fast", 1),
        scenario.register_group("creeping"),
    );
    let (idle, caught_up) = (
        scenario.create_topic("idle", 1),
        scenario.register_group("resting"),
    );
    idle.append_records(0, 10);
    caught_up.commit(&idle, 0, 10);
    lagging.commit(&fast, 0, 0);
    let mut behind = 10;
    let _traffic = BackgroundTask::spawn_periodic(millis(100), {
        let (fast, lagging) = (fast.clone(), lagging.clone());
        move || {
            fast.append_records(0, 1000);
            lagging.commit(&fast, 0, fast.fetch_end_offset(0) - behind);
            behind = (behind + 2).min(200);
        }
    });
    let kfresh = scenario.configure_kfresh().start();

    kfresh.wait_for_lag_and_age(&lagging);
    kfresh.assert_for_duration(secs(10), |scrape| {
        for group in [&lagging, &caught_up] {
            assert_no_paging_alert(scrape, group);
            let objective =
                scrape.get_value(&group.select_metric("kfresh_consumer_max_lag_objective"));
            scrape.assert_value_in_range(
                &group.select_metric("kfresh_consumer_max_lag"),
                0.0,
                objective,
            );
            scrape.assert_series_absent(&group.select_metric("kfresh_consumer_cause"));
        }
    });
}

#[test]
fn declared_commit_interval_prevents_alerts_between_commits() {
    let scenario = Scenario::new();
    let (orders, flink) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("flink"),
    );
    flink.commit(&orders, 0, 0);
    let _traffic = orders.produce_at_rate(50.0, |n| Record::keyed(n.to_string()));
    let _job = flink
        .configure_consumer(&orders)
        .assign([0])
        .commit_every(secs(10))
        .start();
    // Both the window and the objective are shorter than the time between commits.
    let policy = build_consumer_policy(&orders, &flink, "freshness: 5s, commitInterval: 10s");
    let kfresh = scenario.configure_kfresh().policy(policy).start();

    kfresh.wait_for_lag_and_age(&flink);
    let mut oldest = 0.0_f64;
    kfresh.assert_for_duration(secs(20), |scrape| {
        assert_no_paging_alert(scrape, &flink);
        oldest = oldest.max(scrape.get_value(&flink.select_metric("kfresh_consumer_lag_seconds")));
    });
    assert!(oldest > 5.0, "the age only reached {oldest}");
}

#[test]
fn high_throughput_lag_between_commits_triggers_no_alert() {
    let scenario = Scenario::new();
    let (clicks, counter) = (
        scenario.create_topic("clicks", 1),
        scenario.register_group("counter"),
    );
    counter.commit(&clicks, 0, 0);
    let policy = build_consumer_policy(&clicks, &counter, "");
    let kfresh = scenario
        .configure_kfresh()
        .window("1m")
        .policy(policy)
        .start();

    for commit in [250_000, 500_000] {
        clicks.send(std::iter::repeat_n(Record::keyless(), 250_000));
        assert_no_paging_alert(
            &kfresh.wait_for_value(&counter.select_metric(LAG), 250_000.0),
            &counter,
        );
        counter.commit(&clicks, 0, commit);
        assert_no_paging_alert(
            &kfresh.wait_for_value(&counter.select_metric(LAG), 0.0),
            &counter,
        );
    }
}
