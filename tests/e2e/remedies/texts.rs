//! Checks remedy texts, alert annotations and the runbook's Kafka commands.

use std::fs;
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;

use super::find_destructive_advice;
use crate::harness::java::build_java_command;
use crate::harness::process::{TempDirectory, run_command};
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;

const TOOL_CLASSES: [(&str, &str); 6] = [
    ("kafka-configs.sh", "org.apache.kafka.tools.ConfigCommand"),
    (
        "kafka-console-consumer.sh",
        "org.apache.kafka.tools.consumer.ConsoleConsumer",
    ),
    (
        "kafka-consumer-groups.sh",
        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    ),
    (
        "kafka-get-offsets.sh",
        "org.apache.kafka.tools.GetOffsetShell",
    ),
    ("kafka-topics.sh", "org.apache.kafka.tools.TopicCommand"),
    (
        "kafka-transactions.sh",
        "org.apache.kafka.tools.TransactionsCommand",
    ),
];
const RUNBOOK: &str = include_str!("../../../docs/runbook.md");

fn find_all<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let regex = Regex::new(pattern).unwrap();
    regex
        .find_iter(text)
        .map(|matched| matched.as_str())
        .collect()
}

fn list_kafka_commands(text: &str) -> Vec<&str> {
    find_all(r"(?m)^kafka-(?:.*\\\n)*.*", text)
}

/// Pairs of a path and its content, for every file under `path` apart from tests.
fn read_sources(path: &Path) -> Vec<(String, String)> {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        return Vec::new();
    }
    match fs::read_dir(path) {
        Ok(entries) => (entries.flat_map(|entry| read_sources(&entry.unwrap().path()))).collect(),
        Err(_) => vec![(
            path.display().to_string(),
            fs::read_to_string(path).unwrap(),
        )],
    }
}

#[test]
fn no_remedy_annotation_or_page_text_advises_destructive_step() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = [
        "src/analysis",
        "src/model",
        "src/report",
        "src/http/site/page",
        "alerts",
    ];
    let comment_regex = Regex::new(r"(?m)^\s*(//|#|/?\*).*|\\\n").unwrap();
    for (path, source) in paths.iter().flat_map(|path| read_sources(&root.join(path))) {
        let code = comment_regex.replace_all(&source, "");
        let text = code.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(find_destructive_advice(&text), None, "{path}");
        for section in find_all(r#"\\"[^"]+\\" in the runbook"#, &text) {
            let heading = format!("### {}\n", section.split("\\\"").nth(1).unwrap());
            assert!(RUNBOOK.contains(&heading), "{path} cites {section}");
        }
    }
}

#[test]
fn every_destructive_runbook_step_follows_evidence_and_backup() {
    let (alerts, procedures) = (RUNBOOK.split_once("\n## Changes that can lose data")).unwrap();
    let destructive = r"--delete|--reset-offsets|--execute|delete-records| abort --";
    assert_eq!(find_all(destructive, alerts), [""; 0]);
    let imperative = r"(?m)(?:^|\. |\| |To )(?i:skip|park|delete|reset|abort|purge) .*";
    assert_eq!(find_all(imperative, alerts), [""; 0]);
    // A finite value may be lower than the topic's current retention limit.
    assert_eq!(find_all(r"retention\.\w+=\d+", RUNBOOK), [""; 0]);
    for section in procedures.split("\n### ").skip(1) {
        let first_paragraph = section.split("\n\n").nth(1).unwrap();
        assert!(first_paragraph.starts_with("Check first: "), "{section}");
    }
    for section in RUNBOOK.split("\n### ") {
        let mut has_backup = false;
        for command in list_kafka_commands(section) {
            has_backup |= command.contains("| tee ");
            let writes = !find_all(&format!("{destructive}|--alter"), command).is_empty();
            assert!(has_backup || !writes, "no backup precedes {command}");
            assert_eq!(
                command.contains("--reset-offsets"),
                command.contains("--dry-run")
            );
        }
    }
}

#[test]
fn every_kafka_command_in_runbook_runs_and_only_deletions_change_offsets() {
    let scenario = Scenario::new();
    let (topic, group) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    topic.append_records(0, 10);
    let producer = scenario.create_transactional_producer(&[]);
    producer.begin_transaction();
    producer.send(&topic, [Record::keyed("a")]);
    let output_directory = TempDirectory::new();
    let run_command = |command: &str| {
        let tool = command.split(' ').next().unwrap();
        let (_, class) = TOOL_CLASSES.iter().find(|(name, _)| *name == tool).unwrap();
        let script = format!("set -euo pipefail; {}", command.replacen(tool, "\"$@\"", 1));
        let create_shell = |class: &str| {
            let mut shell = Command::new("bash");
            shell
                .args(["-c", &script, "bash", "java"])
                .args(build_java_command(&[], class).get_args())
                .current_dir(output_directory.path())
                .envs([("BROKER", scenario.brokers()), ("BACKUP", "offsets.csv")])
                .envs([("TOPIC", &topic.name), ("GROUP", &group.name)])
                .envs([("PARTITION", "0"), ("OFFSET", "10")]);
            shell
        };
        let mut output = run_command(&mut create_shell(class), b"");
        if output.stderr.contains("ClassNotFoundException") {
            // Older releases have `ConfigCommand` in this package.
            output = run_command(
                &mut create_shell(&class.replace("org.apache.kafka.tools", "kafka.admin")),
                b"",
            );
        }
        // Some tools report an error and exit with 0.
        let output = format!("{:?}", output.assert_success());
        assert_eq!(
            find_all("Error|Exception", &output),
            [""; 0],
            "{command}: {output}"
        );
    };
    for command in list_kafka_commands(RUNBOOK) {
        group.commit(&topic, 0, 3);
        // Describing every topic fails when another test concurrently deletes a topic.
        run_command(&command.replace("kafka-topics.sh", r#"kafka-topics.sh --topic="$TOPIC""#));
        let expected = (!command.contains("--delete")).then_some(3);
        assert_eq!(
            group.fetch_committed_offset(&topic, 0),
            expected,
            "{command}"
        );
        if command.contains("--from-file") {
            group.commit(&topic, 0, 7);
            run_command(&command.replace("--dry-run", "--execute"));
            assert_eq!(
                group.fetch_committed_offset(&topic, 0),
                Some(3),
                "the restored offset"
            );
        }
    }
    producer.abort_transaction();
}
