//! Outlier timestamps and log truncation.

use super::{MAX_SECONDS, SECONDS};
use crate::harness::kafka::Kafka;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::{measure_interval, now, secs, to_timestamp};
use crate::harness::truncation::truncate_log;

const MONTH: f64 = 30.0 * 86_400.0;

#[test]
fn outlier_timestamps_neither_raise_nor_hide_age() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic_with_config("orders", 5, &[("retention.ms", "-1")]);
    let billing = scenario.register_group("billing");
    let started = now();
    let backfill = [&[90.0, 60.0][..], &[MONTH; 3_000]].concat();
    // The timestamps' ages, the committed offset and the expected age.
    let partitions = [
        (&[0.0, 0.0, 0.0, MONTH][..], 3, 0.0),
        (&backfill, 2_000, 60.0),
        (&[100.0, 0.0, 100.0, 100.0, 100.0], 1, 100.0),
        (&[100.0, 0.0, 100.0, 100.0, 100.0], 2, 100.0),
        (&[100.0, MONTH, 100.0], 1, 100.0),
    ];
    for (partition, (ages, commit, _)) in (0..).zip(partitions) {
        let build_record = |age| {
            Record::keyless()
                .partition(partition)
                .timestamp(to_timestamp(started - age))
        };
        orders.send(ages.iter().copied().map(build_record));
        billing.commit(&orders, partition, commit);
    }

    let scrape = scenario
        .configure_kfresh()
        .start()
        .wait_for_lag_and_age(&billing);
    for (partition, (_, _, age)) in (0..).zip(partitions) {
        let arrived = started - age - 1.0..started - age;
        scrape.assert_age(
            &billing.select_metric(SECONDS).partition(partition),
            &arrived,
        );
    }
}

#[test]
fn one_late_event_does_not_hide_existing_backlog() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let written = now() - 1_200.0;
    orders.send([Record::keyless().timestamp(to_timestamp(written))]);
    billing.commit(&orders, 0, 0);
    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_lag_and_age(&billing);

    orders.send([Record::keyless().timestamp(to_timestamp(now() - 1_150.0))]);
    kfresh.wait_for_series(&orders.select_metric("kfresh_producer_delay_seconds"));
    kfresh.assert_for_duration(secs(3), |scrape| {
        scrape.assert_age(&billing.select_metric(MAX_SECONDS), &(written..written))
    });
}

#[test]
fn truncation_between_polls_is_reported_and_resets_age() {
    let kafka = Kafka::builder().start();
    let scenario = Scenario::on(&kafka);
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let written = now() - 3_600.0;
    for _ in 0..2 {
        orders.send(vec![Record::keyless().timestamp(to_timestamp(written)); 50]);
    }
    billing.commit(&orders, 0, 60);
    let kfresh = scenario.configure_kfresh().start();
    let age = billing.select_metric(MAX_SECONDS);
    kfresh.wait_for_age(&age, 3_000.0, &(written..written));

    let suspended = measure_interval(|| {
        kfresh.send_signal("STOP");
        truncate_log(&kafka, &orders, 0, 50);
        (scenario.create_producer(&[])).send(&orders, vec![Record::keyless(); 80]);
    });
    kfresh.send_signal("CONT");
    kfresh
        .wait_for_value(&billing.select_metric(super::LAG), 70.0)
        .assert_age(&age, &suspended);
    let findings = kfresh.get("/api/v1/findings?kind=truncation").json();
    assert_eq!(findings["total"], 1);
    assert_eq!(findings["items"][0]["offset"], 50);
    assert!(
        findings["items"][0]["detail"]
            .as_str()
            .unwrap()
            .contains("50 to 99")
    );
}
