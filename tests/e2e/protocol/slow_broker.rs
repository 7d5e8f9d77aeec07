//! Brokers that reply slowly, throttle, or do not reply.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use kafka_protocol::messages::ApiKey;

use super::{LAG, limit_api_versions};
use crate::harness::admin::{build_commit_request, retry_request};
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::{millis, now};

#[test]
fn all_groups_of_slow_broker_are_measured_with_or_without_batching() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    orders.append_records(0, 100);
    let commits = (0..300).map(|index| {
        build_commit_request(
            &scenario.register_group(&format!("group-{index}")).name,
            &orders.name,
            &[(0, 58)],
        )
    });
    let commits: Vec<_> = commits.collect();
    retry_request("commit for 300 groups", || {
        scenario.admin().send_pipelined_commits(&commits)
    });

    for (max_version, requests_per_poll) in [(8, 2), (7, 300)] {
        let proxy = Proxy::start(scenario.brokers());
        proxy.edit_replies(move |api, frame| {
            limit_api_versions(api, frame, &[(ApiKey::OffsetFetch, Some(max_version))]);
            thread::sleep(millis(50));
        });
        let kfresh = scenario
            .configure_kfresh()
            .brokers(&proxy.bootstrap())
            .interval("60s")
            .window("10m")
            .start();
        kfresh.wait_until("the lag of all groups", |scrape| {
            scrape.sum(&select_metric(LAG)) == 300.0 * 42.0
        });
        assert_eq!(
            proxy.get_traffic().count_requests(ApiKey::OffsetFetch),
            requests_per_poll
        );
    }
}

#[test]
fn no_request_is_sent_during_throttle_time() {
    const THROTTLE_TIME_MS: i32 = 1500;
    let scenario = Scenario::new();
    let proxy = Proxy::start(scenario.brokers());
    let reply_times = Arc::new(Mutex::new(Vec::new()));
    let recorded_times = reply_times.clone();
    proxy.edit_replies(move |api, frame| {
        if api == ApiKey::ListGroups {
            // `throttle_time_ms` follows the length, the correlation id and the header's tagged
            // fields.
            frame[9..13].copy_from_slice(&THROTTLE_TIME_MS.to_be_bytes());
        }
        recorded_times.lock().unwrap().push((api, now()));
    });
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .start();
    kfresh
        .wait_for_polls(3)
        .assert_eq(&select_metric("kfresh_up"), 1.0);

    let reply_times = reply_times.lock().unwrap();
    let pauses: Vec<f64> = (reply_times.iter().zip(reply_times.iter().skip(1)))
        .filter(|((api, _), _)| *api == ApiKey::ListGroups)
        .map(|((_, time), (_, next_time))| (next_time - time) * 1000.0)
        .collect();
    assert!(pauses.len() >= 2, "{pauses:?}");
    assert!(
        pauses.iter().all(|&pause| pause >= THROTTLE_TIME_MS.into()),
        "{pauses:?}"
    );
}

#[test]
fn unresponsive_bootstrap_address_fails_no_poll() {
    let scenario = Scenario::new();
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let mut addresses = Vec::from(
        listeners
            .each_ref()
            .map(|listener| listener.local_addr().unwrap().to_string()),
    );
    addresses.push(scenario.brokers().into());
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&addresses.join(","))
        .start();
    kfresh.scrape().assert_eq(&select_metric("kfresh_up"), 1.0);
    kfresh.wait_for_polls(3).assert_zero_or_absent(
        &select_metric("kfresh_errors_total").label("operation", "metadata"),
    );
}
