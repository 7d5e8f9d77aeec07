//! The wall clock of kfresh's host is stepped, while producers and brokers keep the correct time.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::clock::FakeClock;
use crate::harness::kfresh::Kfresh;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::{Scrape, select_metric};
use crate::harness::time::{now, to_timestamp, wait_for, wait_until};

const STEP_SECONDS: i64 = 1200;
/// The tolerance is much less than `STEP_SECONDS`, and greater than the scheduling delays of a
/// loaded machine.
const TOLERANCE_SECONDS: f64 = 60.0;

#[track_caller]
fn assert_within_tolerance(actual: f64, expected: f64) {
    assert!(
        (actual - expected).abs() < TOLERANCE_SECONDS,
        "{actual}, expected {expected}"
    );
}

fn check_clock_step(initial_offset: i64, final_offset: i64) {
    let scenario = Scenario::new();
    let (busy, idle) = (
        scenario.create_topic("busy", 1),
        scenario.create_topic("idle", 1),
    );
    let (healthy, lagging) = (
        scenario.register_group("healthy"),
        scenario.register_group("lagging"),
    );
    let produced_at = now() - 1500.0;
    let make_record = |version: u32| {
        (Record::keyed("a").json(json!({"version": version}))).timestamp(to_timestamp(produced_at))
    };
    busy.send([make_record(1)]);
    idle.send([make_record(1), make_record(1)]);
    lagging.commit(&busy, 0, 0);
    lagging.commit(&idle, 0, 0);
    let _traffic = busy.produce_at_rate(10.0, |n| Record::keyed(n.to_string()));
    let _consumer = healthy.configure_consumer(&busy).start();
    wait_until("a commit", || {
        healthy.fetch_committed_offset(&busy, 0) > Some(0)
    });

    let clock = FakeClock::new(initial_offset);
    let policy = format!("topics:\n  {idle}:\n    ordering: {{sequenceField: version}}\n");
    let builder = scenario
        .configure_kfresh()
        .window("2m")
        .policy(policy)
        .args(["--audit-lookback", "2h"]);
    let kfresh = clock.install(builder).start();
    let finding_time = idle.select_metric("kfresh_last_finding_timestamp_seconds");
    let producer_delay = busy.select_metric("kfresh_producer_delay_seconds");
    kfresh.wait_for_lag_and_age(&lagging);
    // The age is provisional until two polls have observed the producer delay.
    let busy_age = lagging
        .select_metric("kfresh_consumer_lag_seconds")
        .topic(&busy);
    kfresh.wait_for_value_in_range(&busy_age, 1450.0, 1800.0);
    kfresh.wait_for_series(&producer_delay);
    assert_within_tolerance(
        kfresh.wait_for_series(&finding_time).sum(&finding_time),
        produced_at,
    );

    clock.set_offset(final_offset);
    let get_wall_time = || now() + final_offset as f64;
    let age = |topic| {
        lagging
            .select_metric("kfresh_consumer_lag_seconds")
            .topic(topic)
    };
    let check_scrape = |scrape: &Scrape| {
        assert_within_tolerance(scrape.get_value(&age(&busy)), now() - produced_at);
        assert_within_tolerance(
            scrape.get_value(&healthy.select_metric("kfresh_consumer_lag_seconds")),
            0.0,
        );
        scrape.assert_zero_or_absent(&healthy.select_status("stalled"));
        scrape.assert_zero_or_absent(&lagging.select_status("stopped").topic(&busy));
        assert!(scrape.sum(&finding_time) < produced_at + 1.0);
    };
    kfresh.wait_until("a poll timestamp on the stepped clock", |scrape| {
        check_scrape(scrape);
        (scrape.get_poll_time() - get_wall_time()).abs() < TOLERANCE_SECONDS
    });
    let scrape = kfresh.wait_for_polls(4);
    check_scrape(&scrape);
    assert_within_tolerance(scrape.get_value(&producer_delay), final_offset as f64);
    // Without an observed arrival for calibration, the age is the wall clock minus the cached timestamp.
    assert_within_tolerance(scrape.get_value(&age(&idle)), get_wall_time() - produced_at);

    let group = kfresh
        .get(&format!("/api/v1/groups/{lagging}?trend=true"))
        .json();
    let cluster = &kfresh.get("/api/v1/clusters").json()["items"][0];
    let trend = &group["topics"][0]["trend"];
    for time in [
        &group["at"],
        &cluster["at"],
        &cluster["last_poll"],
        &trend[0]["at"],
    ] {
        assert_within_tolerance(time.as_f64().unwrap(), get_wall_time());
    }

    // The audit continues, and timestamps a new finding with the stepped clock.
    idle.send([Record::keyed("a").json(json!({"version": 1}))]);
    let scrape =
        kfresh.wait_for_value(&idle.select_metric("kfresh_sequence_duplicates_total"), 2.0);
    assert_within_tolerance(scrape.sum(&finding_time), get_wall_time());
}

#[test]
fn fast_clock_is_corrected() {
    check_clock_step(STEP_SECONDS, 0);
}

#[test]
fn slow_clock_is_corrected() {
    check_clock_step(-STEP_SECONDS, 0);
}

#[test]
fn correct_clock_steps_forward() {
    check_clock_step(0, STEP_SECONDS);
}

#[test]
fn correct_clock_steps_backward() {
    check_clock_step(0, -STEP_SECONDS);
}

#[test]
fn backward_step_does_not_extend_kafka_timeout() {
    let clock = FakeClock::new(0);
    let silent_broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent_broker.local_addr().unwrap().to_string();
    let mut kfresh = clock.install(Kfresh::builder().brokers(&address)).spawn();
    silent_broker.set_nonblocking(true).unwrap();
    let _connection = wait_for("a connection", || silent_broker.accept().ok());
    clock.set_offset(-STEP_SECONDS);
    kfresh.wait_for_readiness();
    kfresh.scrape().assert_eq(&select_metric("kfresh_up"), 0.0);
}
