//! The wall time of each one-shot command. `audit` needs decodable payloads and has its own
//! benchmark.

use crate::Options;
use crate::figures::{format_summary, measure_elapsed_millis, print_table};
use crate::group::CommitPattern;
use crate::harness::kfresh::{Kfresh, KfreshBuilder};
use crate::harness::monitor::ExporterKind;
use crate::harness::time::wait_until;
use crate::workload::Workload;

/// Returns whether every command exited with code 0 or 1.
pub fn measure_commands(options: &Options, workload: &Workload) -> bool {
    let (broker, _proxy) = options.connect_broker(workload);
    let program = options.get_program(ExporterKind::Kfresh, workload);
    let program = program.expect("kfresh's default path");
    let group = workload.find_group(|pattern| matches!(pattern, CommitPattern::KeepsUp));
    let stuck_group = workload.find_group(|pattern| matches!(pattern, CommitPattern::Stuck(_)));
    let topic = workload.shape.get_topic_name(0);
    let kfresh = Kfresh::builder().binary(&program.path);
    let direct = kfresh.clone().brokers(&broker).args(&program.args);

    let _traffic = workload.start_traffic();
    let policy = direct.run(&["init"]).assert_success().stdout;
    let with_policy = direct.clone().policy(policy);
    let mut all_succeeded = true;
    let mut measure_row = |name: &str, kfresh: &KfreshBuilder, args: &[&str]| {
        let runs = (0..options.repeats).filter_map(|_| {
            let mut output = None;
            let elapsed_ms = measure_elapsed_millis(|| {
                Some(output.insert(kfresh.run_with_input(args, b"key")).code)
            });
            // Exit code 1 reports a finding, such as a late group.
            let failure = output.filter(|output| !matches!(output.code, Some(0 | 1)));
            all_succeeded &= failure
                .inspect(|output| eprintln!("{name}: {}", output.stderr))
                .is_none();
            elapsed_ms
        });
        vec![format!("`{name}`"), format_summary(runs)]
    };
    let mut rows = vec![
        measure_row("status", &direct, &["status"]),
        measure_row("explain, keeping up", &direct, &["explain", &group]),
        measure_row("explain, stuck", &direct, &["explain", &stuck_group]),
        measure_row("keys", &direct, &["keys", &topic]),
        measure_row("init", &direct, &["init"]),
        measure_row("check", &with_policy, &["check"]),
        measure_row("check --offline", &with_policy, &["check", "--offline"]),
        measure_row(
            "hash-key",
            &kfresh
                .clone()
                .env("KFRESH_KEY_SECRET", "a secret for the benchmark"),
            &["hash-key"],
        ),
    ];

    let daemon = program.start(&broker, options.interval);
    wait_until("the topic's rates", || {
        (daemon.get(&format!("/api/v1/keys?topic={topic}"), "identity")).is_some()
    });
    let remote = kfresh.args(["--url", &daemon.get_url("")]);
    rows.push(measure_row("status --url", &remote, &["status"]));
    rows.push(measure_row("explain --url", &remote, &["explain", &group]));
    rows.push(measure_row("keys --url", &remote, &["keys", &topic]));
    print_table(&["Command", "ms"], rows);
    all_succeeded
}
