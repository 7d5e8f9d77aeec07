//! Verifies that each harness check fails a test when kfresh violates it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, MetadataRequest};

use crate::harness::kfresh::KfreshBuilder;
use crate::harness::load_check::assert_request_counters;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::Scrape;
use crate::harness::time::{secs, wait_for};
use crate::harness::wire::{Connection, Request, to_protocol_string};

/// Prints the first line of a Rust panic message to stderr.
const PRINT_PANIC: &str = "echo \"thread 'reader' (7) panicked at src/main.rs:1:1:\" >&2";

/// Returns a builder whose wrapper script runs the shell command `prologue` before kfresh.
fn wrap_kfresh(scenario: &Scenario, prologue: &str) -> KfreshBuilder {
    let binary = env!("CARGO_BIN_EXE_kfresh");
    let script = scenario.write_file(
        "wrapper",
        format!("#!/bin/sh\n{prologue}\nexec '{binary}' \"$@\"\n"),
    );
    fs::set_permissions(&script, Permissions::from_mode(0o700)).unwrap();
    scenario.configure_kfresh().binary(&script)
}

/// Calls `run_kfresh`, and has `send` use kfresh's broker address just before kfresh starts.
fn inject_requests(
    scenario: &Scenario,
    brokers: &str,
    run_kfresh: impl FnOnce(KfreshBuilder),
    send: impl FnOnce(&mut Connection) + Send,
) {
    let path = scenario.write_file("address", "");
    let prologue =
        format!("echo \"$KFRESH_BROKERS\" > '{path}'; while [ -e '{path}' ]; do sleep 0.1; done");
    thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let address = wait_for("the broker address", || {
                Some(
                    fs::read_to_string(&path)
                        .ok()?
                        .strip_suffix('\n')?
                        .to_owned(),
                )
            });
            let mut connection = Connection::open(&address, secs(90)).unwrap();
            send(&mut connection);
            fs::remove_file(&path).unwrap();
        });
        run_kfresh(wrap_kfresh(scenario, &prologue).brokers(brokers));
        sender.join().unwrap();
    });
}

/// Pipelines `count` requests, which a second proxy discards so that they never reach the broker.
fn exceed_rate_limit<R: Request + Sync>(run_kfresh: fn(KfreshBuilder), request: &R, count: u64) {
    let scenario = Scenario::new();
    let sink = Proxy::start(scenario.brokers());
    sink.drop_requests();
    inject_requests(&scenario, &sink.bootstrap(), run_kfresh, |connection| {
        (0..count).for_each(|_| connection.send(11, request).unwrap());
        wait_for("the requests", || {
            (sink.get_traffic().requests >= count).then_some(())
        });
    });
}

fn run_daemon(settings: KfreshBuilder) {
    settings.spawn();
}

fn run_command(settings: KfreshBuilder) {
    settings.run(&["--version"]);
}

#[test]
#[should_panic(expected = "more than 2000 requests a second")]
fn daemon_request_rate_above_limit_fails_test() {
    exceed_rate_limit(run_daemon, &MetadataRequest::default(), 30_000);
}

#[test]
#[should_panic(expected = "more than 500 fetches a second")]
fn command_fetch_rate_above_limit_fails_test() {
    exceed_rate_limit(run_command, &FetchRequest::default(), 2_000);
}

#[test]
#[should_panic(expected = "100 consecutive fetches without records")]
fn empty_fetch_loop_below_rate_limit_fails_test() {
    let scenario = Scenario::new();
    let topic = FetchTopic::default()
        .with_topic(to_protocol_string(&scenario.create_topic("empty", 1).name))
        .with_partitions(vec![FetchPartition::default()]);
    let request = FetchRequest::default().with_topics(vec![topic]);
    inject_requests(&scenario, scenario.brokers(), run_daemon, |connection| {
        (0..300).for_each(|_| drop(connection.exchange_request(11, &request).unwrap()));
    });
}

#[test]
#[should_panic(expected = "kfresh_requests_total")]
fn request_counter_above_rate_limit_fails_test() {
    let scrape = "kfresh_requests_total{kafka_cluster=\"a\",operation=\"fetch\"} 5501\n";
    assert_request_counters(&Scrape::parse(scrape), secs(10));
}

#[test]
#[should_panic(expected = "a thread of kfresh panicked")]
fn panic_in_daemon_fails_test() {
    run_daemon(wrap_kfresh(&Scenario::new(), PRINT_PANIC));
}

#[test]
#[should_panic(expected = "a thread of kfresh panicked")]
fn panic_before_restart_fails_test() {
    let scenario = Scenario::new();
    let marker = scenario.write_file("first-run", "");
    let prologue = format!("rm '{marker}' && {PRINT_PANIC}");
    wrap_kfresh(&scenario, &prologue).start().restart();
}

#[test]
#[should_panic(expected = "a thread of kfresh panicked")]
fn panic_in_command_fails_test() {
    run_command(wrap_kfresh(&Scenario::new(), PRINT_PANIC));
}
