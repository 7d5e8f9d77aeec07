//! `/healthz` fails only if the poll loop hangs.

use std::fs;
use std::process::Command;

use crate::harness::process::{TempDirectory, run_command};
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::wait_until;

#[test]
fn healthz_fails_only_while_poll_loop_hangs() {
    let scenario = Scenario::new();
    let proxy = Proxy::start(scenario.brokers());
    let disconnected = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .start();
    proxy.drop_requests();
    let idle = scenario
        .configure_kfresh()
        .interval("10m")
        .window("1h")
        .start();
    let policy_directory = TempDirectory::new();
    policy_directory.write_file("a.yaml", "{}");
    let hung = (scenario
        .configure_kfresh()
        .env("KFRESH_POLICY", policy_directory.path().display()))
    .start();

    // Opening a FIFO blocks until it has a writer, like a file on an unresponsive mount.
    let fifo = policy_directory.path().join("b.yaml");
    run_command(Command::new("mkfifo").arg(&fifo), b"").assert_success();
    wait_until("/healthz to fail", || hung.get("/healthz").status == 503);
    assert_eq!(idle.get("/healthz").status, 200);
    assert_eq!(disconnected.get("/healthz").status, 200);
    disconnected
        .scrape()
        .assert_eq(&select_metric("kfresh_up"), 0.0);

    let writer = fs::File::options().write(true).open(&fifo).unwrap();
    fs::remove_file(&fifo).unwrap();
    drop(writer);
    hung.wait_for_polls(1);
    assert_eq!(hung.get("/healthz").status, 200);
}
