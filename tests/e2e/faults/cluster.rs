//! One of three brokers is killed, suspended or restarted.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use super::{LAG, UNMEASURED};
use crate::harness::admin::retry_request;
use crate::harness::kafka::Kafka;
use crate::harness::kfresh::Kfresh;
use crate::harness::scenario::{Group, Scenario, Topic};
use crate::harness::scrape::{Scrape, select_metric};
use crate::harness::time::secs;

/// Locks a shared cluster, because it needs four JVMs. Each test must restore all brokers.
pub fn lock_cluster() -> (MutexGuard<'static, Arc<Kafka>>, Scenario) {
    fn start_cluster() -> Arc<Kafka> {
        let builder = Kafka::builder().brokers(3);
        builder
            .property("leader.imbalance.check.interval.seconds", "1")
            .start()
    }
    static CLUSTER: LazyLock<Mutex<Arc<Kafka>>> = LazyLock::new(|| Mutex::new(start_cluster()));
    let kafka = CLUSTER.lock().unwrap_or_else(|failed| {
        let mut kafka = failed.into_inner();
        *kafka = start_cluster();
        CLUSTER.clear_poison();
        kafka
    });
    let scenario = Scenario::on(&kafka);
    (kafka, scenario)
}

/// Returns a group whose coordinator is `broker`.
pub fn create_group_on_broker(scenario: &Scenario, broker: i32) -> Group {
    retry_request("find a group for a broker", || {
        let group = scenario.register_group(&format!("on-{broker}-{}", fastrand::u16(..)));
        anyhow::ensure!(
            scenario.admin().find_coordinator(&group.name)? == broker,
            "another coordinator"
        );
        Ok(group)
    })
}

/// Commits offset `commit` and waits until kfresh reports a lag of `100 - commit`.
#[track_caller]
fn assert_lag_updates(kfresh: &Kfresh, group: &Group, topic: &Topic, commit: i64) {
    group.commit(topic, 0, commit);
    kfresh.wait_for_value(
        &group.select_metric(LAG).topic(topic).partition(0),
        (100 - commit) as f64,
    );
}

#[test]
fn other_partitions_stay_measured_while_broker_is_killed_or_suspended() {
    let (kafka, scenario) = lock_cluster();
    let unaffected = scenario.create_topic_with_replicas("safe", &[&[1]]);
    let affected = scenario.create_topic_with_replicas("exposed", &[&[2], &[3]]);
    unaffected.append_records(0, 100);
    affected.append_records(0, 100);
    affected.append_records(1, 100);
    let groups = [1, 2, 3].map(|broker| create_group_on_broker(&scenario, broker));
    for group in &groups {
        group.commit(&unaffected, 0, 0);
        group.commit_partition_offsets(&affected, [50, 50]);
    }
    let mut kfresh = scenario
        .configure_kfresh()
        .interval("2s")
        .window("20s")
        .start();
    kfresh.wait_for_value(&select_metric(LAG), 600.0);

    kafka.kill(2);
    assert_lag_updates(&kfresh, &groups[0], &unaffected, 10);
    assert_lag_updates(&kfresh, &groups[1], &unaffected, 10);
    kafka.restart(2);
    kfresh.wait_for_value(&select_metric(UNMEASURED), 0.0);

    kafka.suspend_broker(3);
    assert_lag_updates(&kfresh, &groups[0], &unaffected, 20);
    kfresh.wait_for_min_value(&groups[0].select_metric(UNMEASURED).topic(&affected), 1.0);
    assert_lag_updates(&kfresh, &groups[2], &unaffected, 20);
    kafka.resume_broker(3);

    kfresh.wait_for_value(&affected.select_metric(LAG), 300.0);
    kfresh
        .wait_for_value(&select_metric(UNMEASURED), 0.0)
        .assert_eq(&select_metric("kfresh_up"), 1.0);
    kfresh.process.assert_running();
}

#[test]
fn stopped_broker_partitions_are_unmeasured_instead_of_zero_lag() {
    let (kafka, scenario) = lock_cluster();
    let orders = scenario.create_topic_with_replicas("orders", &[&[1], &[2]]);
    orders.append_records(1, 100);
    let billing = create_group_on_broker(&scenario, 1);
    billing.commit_partition_offsets(&orders, [0, 0]);
    let kfresh = scenario.configure_kfresh().interval("1s").start();
    kfresh.wait_for_value(&billing.select_status("stopped"), 1.0);

    kafka.stop(2);
    // An alert keeps firing while the info series exists and the group is unhealthy or unmeasured.
    let assert_not_healthy = |scrape: &Scrape| {
        scrape.assert_eq(&billing.select_metric("kfresh_consumer_info"), 1.0);
        scrape.assert_zero_or_absent(&billing.select_status("ok"));
        for rollup in ["max_lag", "total_lag", "max_lag_seconds"] {
            let value = scrape.get(&billing.select_metric(&format!("kfresh_consumer_{rollup}")));
            assert_ne!(value, Some(0.0), "{rollup} in:\n{scrape}");
        }
        assert_ne!(
            scrape.get(&billing.select_metric(LAG).partition(1)),
            Some(0.0),
            "{scrape}"
        );
    };
    kfresh.wait_until("the partition to be unmeasured", |scrape| {
        assert_not_healthy(scrape);
        scrape.get_value(&billing.select_metric(UNMEASURED)) == 1.0
    });
    let down = kfresh.assert_for_duration(secs(7), assert_not_healthy);
    down.assert_eq(&billing.select_metric(UNMEASURED), 1.0);
    down.assert_eq(&billing.select_metric(LAG).partition(0), 0.0);
    down.assert_series_absent(&billing.select_metric(LAG).partition(1));

    kafka.restart(2);
    kfresh.wait_until("the partition to be measured again", |scrape| {
        assert_not_healthy(scrape);
        scrape.get(&billing.select_metric("kfresh_consumer_max_lag")) == Some(100.0)
    });
}

#[test]
fn coordinator_failover_causes_no_rewind_or_missing_or_duplicate_series() {
    let (kafka, scenario) = lock_cluster();
    let orders = scenario.create_topic_with_replicas("orders", &[&[1]]);
    orders.append_records(0, 100);
    let billing = create_group_on_broker(&scenario, 3);
    billing.commit(&orders, 0, 10);
    let kfresh = scenario
        .configure_kfresh()
        .interval("1s")
        .window("20s")
        .start();
    kfresh.wait_for_value(&billing.select_metric(LAG), 90.0);

    let assert_series_stable = |scrape: &Scrape| {
        // Both calls also panic on a duplicate series.
        scrape.assert_eq(&billing.select_metric("kfresh_consumer_info"), 1.0);
        scrape.get(&billing.select_metric(LAG));
        scrape.assert_zero_or_absent(&billing.select_metric("kfresh_consumer_rewinds_total"));
        scrape.assert_zero_or_absent(&billing.select_status("missing"));
    };
    let wait_for_coordinator = |is_expected: &dyn Fn(i32) -> bool| {
        kfresh.wait_until("the coordinator to move", |scrape| {
            assert_series_stable(scrape);
            scenario
                .admin()
                .find_coordinator(&billing.name)
                .is_ok_and(is_expected)
        })
    };
    let wait_for_lag = |lag| {
        kfresh.wait_until("the new commit", |scrape| {
            assert_series_stable(scrape);
            scrape.get(&billing.select_metric(LAG)) == Some(lag)
        })
    };

    // The suspended broker serves the stale committed offset until it detects the coordinator change.
    kafka.suspend_broker(3);
    wait_for_coordinator(&|broker| broker != 3);
    billing.commit(&orders, 0, 60);
    wait_for_lag(40.0);
    kafka.resume_broker(3);
    wait_for_coordinator(&|broker| broker == 3);
    billing.commit(&orders, 0, 70);
    wait_for_lag(30.0);
    kfresh.assert_for_duration(secs(4), assert_series_stable);
}
