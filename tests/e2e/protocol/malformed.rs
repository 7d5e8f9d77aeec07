//! Corrupted replies are counted as errors. They cause no crash and no default value.
//!
//! The proxy that checks the load cannot relay corrupted frames, so these tests run without it.

use std::sync::Mutex;

use kafka_protocol::messages::ApiKey;

use super::LAG;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::secs;

/// The length prefix, the correlation id, the header's tagged fields and `throttle_time_ms`.
const BODY_OFFSET: usize = 13;

fn replace_body(frame: &mut Vec<u8>, body: &[u8]) {
    frame.splice(BODY_OFFSET.., body.iter().copied());
    let length = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&length.to_be_bytes());
}

#[test]
fn each_corruption_of_each_reply_is_counted_and_recovered_from() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    let _consumer = billing.configure_consumer(&orders).stall_at(0, 58).start();
    let proxy = Proxy::start(scenario.brokers());
    let mut kfresh = (scenario
        .configure_kfresh()
        .without_proxy()
        .brokers(&proxy.bootstrap()))
    .args(["--read-records", "none"])
    .start();
    kfresh.wait_for_value(&billing.select_metric(LAG), 42.0);

    let corruptions: [fn(&mut Vec<u8>); 5] = [
        |frame| replace_body(frame, &[]),
        // An array length near 2^32.
        |frame| replace_body(frame, &[0xff; 64]),
        // The length prefix, then the correlation id.
        |frame| frame[0] = 0x7f,
        |frame| frame[4] ^= 0x40,
        // A valid reply whose array is empty.
        |frame| replace_body(frame, &[1, 0]),
    ];
    for (corrupted_api, operation) in [
        (ApiKey::Metadata, "metadata"),
        (ApiKey::ListGroups, "list_groups"),
        (ApiKey::DescribeGroups, "describe_groups"),
        (ApiKey::OffsetFetch, "commits"),
        (ApiKey::ListOffsets, "offsets"),
    ] {
        let errors = select_metric("kfresh_errors_total")
            .label("operation", operation)
            .label("reason", "malformed_reply");
        for corrupt in corruptions {
            let initial_count = kfresh.wait_for_polls(1).sum(&errors);
            proxy.edit_replies(move |api, frame| {
                if api == corrupted_api {
                    corrupt(frame);
                }
            });
            kfresh.wait_until(&format!("a {operation} error"), |scrape| {
                assert!(
                    matches!(scrape.get(&billing.select_metric(LAG)), None | Some(42.0)),
                    "{scrape}"
                );
                scrape.sum(&errors) > initial_count
            });
            proxy.edit_replies(|_, _| {});
        }
    }
    kfresh
        .wait_for_polls(2)
        .assert_eq(&billing.select_metric(LAG), 42.0);
    kfresh.process.assert_running();
}

#[test]
fn random_byte_changes_never_crash_daemon() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 3),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    let _consumer = billing.configure_consumer(&orders).stall_at(0, 58).start();
    let proxy = Proxy::start(scenario.brokers());
    let mut kfresh = (scenario
        .configure_kfresh()
        .without_proxy()
        .brokers(&proxy.bootstrap()))
    .args(["--read-records", "none"])
    .start();
    let lag = billing.select_metric(LAG).partition(0);
    kfresh.wait_for_value(&lag, 42.0);

    let random = Mutex::new(fastrand::Rng::with_seed(1));
    proxy.edit_replies(move |api, frame| {
        let mut random = random.lock().unwrap();
        // A changed broker address would send kfresh to a socket that this test does not own.
        let has_addresses = matches!(api, ApiKey::Metadata | ApiKey::FindCoordinator);
        if !has_addresses && frame.len() > BODY_OFFSET && random.bool() {
            let index = random.usize(BODY_OFFSET..frame.len());
            frame[index] = random.u8(..);
        }
    });
    kfresh.assert_for_duration(secs(15), |_| {});
    proxy.edit_replies(|_, _| {});
    proxy.disconnect();
    kfresh.wait_for_polls(2);
    kfresh.wait_for_value(&lag, 42.0);
    kfresh.process.assert_running();
    assert!(
        !kfresh.read_logs().contains("panicked"),
        "{}",
        kfresh.read_logs()
    );
}

#[test]
fn batch_is_split_when_its_reply_exceeds_size_limit() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    orders.append_records(0, 100);
    for index in 0..8 {
        scenario
            .register_group(&format!("group-{index}"))
            .commit(&orders, 0, 58);
    }
    let proxy = Proxy::start(scenario.brokers());
    proxy.edit_replies(|api, frame| {
        // One group takes about 70 bytes.
        if api == ApiKey::OffsetFetch && frame.len() > 200 {
            frame[0] = 0x7f;
        }
    });
    let kfresh = scenario
        .configure_kfresh()
        .without_proxy()
        .brokers(&proxy.bootstrap())
        .start();
    kfresh.wait_until("the lag of all groups", |scrape| {
        scrape.sum(&select_metric(LAG)) == 8.0 * 42.0
    });
}
