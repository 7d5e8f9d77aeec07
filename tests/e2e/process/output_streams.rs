//! Standard output and standard error that are closed, full or never read.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Command;

use crate::harness::kfresh::{Kfresh, KfreshBuilder};
use crate::harness::process::{TempDirectory, find_free_address, run_command};
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;

const DROPPED_LINES: &str = "kfresh_log_lines_dropped_total";
const FULL_DISK: &str = "exec >/dev/full 2>&1";
/// Opens the FIFO for writing, then closes its only reader.
const CLOSED_PIPE: &str = "exec 3<>fifo >fifo 2>&1 3<&-";
/// Keeps a reader open that never reads.
const UNREAD_PIPE: &str = "exec 3<>fifo >fifo 2>&1";

/// Runs kfresh from a script that first applies `redirection`.
fn redirect_output(builder: KfreshBuilder, redirection: &str) -> (KfreshBuilder, TempDirectory) {
    let scratch = TempDirectory::new();
    let (directory, binary) = (scratch.path().display(), env!("CARGO_BIN_EXE_kfresh"));
    let script = format!("#!/bin/sh\ncd '{directory}'\n{redirection}\nexec '{binary}' \"$@\"\n");
    // A child process writes the script: a descriptor that another test's fork inherited would
    // cause ETXTBSY.
    let mut shell = Command::new("sh");
    shell.args(["-c", "mkfifo fifo && cat >kfresh && chmod +x kfresh"]);
    run_command(shell.current_dir(scratch.path()), script.as_bytes()).assert_success();
    (builder.binary(&format!("{directory}/kfresh")), scratch)
}

#[test]
fn daemon_polls_and_counts_dropped_lines_when_writes_fail() {
    let scenario = Scenario::new();
    for redirection in [FULL_DISK, CLOSED_PIPE] {
        let (builder, _scratch) = redirect_output(scenario.configure_kfresh(), redirection);
        let mut kfresh = builder.start();
        kfresh.wait_for_min_value(&select_metric(DROPPED_LINES), 2.0);
        kfresh.wait_for_polls(2);
        assert_eq!(kfresh.terminate().code(), Some(0));
    }
}

#[test]
fn daemon_polls_and_exits_when_its_log_is_not_read() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 50);
    scenario
        .register_group("billing")
        .commit_partition_offsets(&orders, [0; 50]);
    // The audit keeps librdkafka active, which is most of the debug output.
    let _traffic = orders.produce_at_rate(200.0, |index| Record::keyed(index.to_string()));
    let verbose = scenario
        .configure_kfresh()
        .policy(format!(
            "topics: {{{orders}: {{ordering: {{sequenceField: version}}}}}}"
        ))
        .args(["--log-level", "debug", "-X", "debug=all"]);
    let (builder, scratch) = redirect_output(verbose, UNREAD_PIPE);
    let mut kfresh = builder.start();
    kfresh.wait_for_min_value(&select_metric(DROPPED_LINES), 1.0);
    kfresh.wait_for_polls(2);
    assert_eq!(kfresh.get("/healthz").status, 200);
    let log = BufReader::new(File::open(scratch.path().join("fifo")).unwrap());
    assert_eq!(kfresh.terminate().code(), Some(0));
    assert!(log.lines().count() > 0);
}

#[test]
fn last_log_line_is_written_before_exit() {
    let mut kfresh = Kfresh::builder().brokers(&find_free_address()).spawn();
    assert_eq!(kfresh.terminate().code(), Some(0));
    assert!(
        kfresh.read_logs().contains("stopping"),
        "{}",
        kfresh.read_logs()
    );
}

#[test]
fn commands_and_demo_do_not_panic_when_writes_fail() {
    for redirection in [FULL_DISK, CLOSED_PIPE] {
        let (builder, _scratch) = redirect_output(Kfresh::builder(), redirection);
        builder.run(&["status"]).assert_exit_code(2);
        builder.run(&["hash-key"]).assert_exit_code(2);
        let mut demo = builder.subcommand("demo").start();
        assert_eq!(demo.terminate().code(), Some(0));
    }
}
