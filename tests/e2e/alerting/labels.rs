//! A policy label is either propagated to the alert or rejected as reserved.

use std::collections::BTreeSet;

use kfresh::metrics::catalog;
use serde_json::json;

use super::shipped::{RULES, compile_regex, load_fast_rules};
use crate::harness::kfresh::Kfresh;
use crate::harness::process::Output;
use crate::harness::producer::Record;
use crate::harness::prometheus::Prometheus;
use crate::harness::scenario::Scenario;

/// The labels that the rules match, aggregate, write or read, and those of the series that carry
/// policy labels.
fn derive_reserved_labels() -> BTreeSet<String> {
    let uses = [
        r"\b(?:by|without|on|ignoring|group_left|group_right) \(([^)]*)\)",
        r#"[{,] ?(\w+)(?:=|!=|=~|!~)["%]"#,
        r#""(\w+)", "[^"]*", "\w*", "[^"]*"\)"#,
        r"\$labels\.(\w+)",
    ];
    let mut names = BTreeSet::new();
    for regex in uses.map(compile_regex) {
        assert!(regex.is_match(RULES), "{regex}");
        for captures in regex.captures_iter(RULES) {
            names.extend(captures[1].split(',').map(|name| name.trim().to_owned()));
        }
    }
    for block in compile_regex(r"(?m)^ +labels:(.*(?:\n {10}.*)*)").captures_iter(RULES) {
        let key = compile_regex(r"(\w+): ");
        names.extend(key.captures_iter(&block[1]).map(|key| key[1].to_owned()));
    }
    for metric in [&catalog::INFO, &catalog::GROUP_INFO, &catalog::CHECK] {
        names.extend(metric.labels.iter().map(|name| name.to_string()));
    }
    names.remove("");
    // Only series without policy labels have `state`. alerts/tests/slo.yml passes it to an alert.
    names.remove("state");
    names
}

fn check_label(name: &str) -> Output {
    let policy = format!("topics: {{orders: {{labels: {{{name}: checkout}}}}}}");
    Kfresh::builder().policy(policy).run(&["check"])
}

#[test]
fn reserved_labels_are_rejected_and_documented() {
    let names = derive_reserved_labels();
    for expected in ["namespace", "service", "max_lag", "category", "declared"] {
        assert!(names.contains(expected), "{names:?}");
    }
    let manual = include_str!("../../../docs/alerts.md");
    let (_, section) = manual.split_once("## Reserved labels").unwrap();
    for name in ["namespace".to_owned()].iter().chain(&names) {
        let output = format!("{:?}", check_label(name).assert_exit_code(2));
        assert!(output.contains(&format!("{name} is reserved")), "{output}");
        assert!(
            section.contains(&format!("`{name}`")),
            "{name} is undocumented"
        );
    }
}

#[test]
fn accepted_labels_propagate_to_alerts_of_static_and_kubernetes_targets() {
    let kubernetes_labels = json!({
        "namespace": "monitoring", "service": "kfresh", "pod": "kfresh-0",
        "container": "kfresh", "endpoint": "http",
    });
    let mut names = derive_reserved_labels();
    let metric_labels = catalog::ALL.iter().flat_map(|metric| metric.labels);
    names.extend(metric_labels.map(|name| name.to_string()));
    names.extend(["app_namespace", "app_service", "team"].map(String::from));
    names.retain(|name| check_label(name).code != Some(2));
    assert!(names.contains("app_service"), "{names:?}");

    let scenario = Scenario::new();
    let (topic, group) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    topic.append_records(0, 10);
    group.commit(&topic, 0, 1);
    let labels: Vec<_> = names
        .iter()
        .map(|name| format!("{name}: checkout"))
        .collect();
    let policy = format!(
        "topics:\n  {topic}:\n    labels: {{{}}}\n    key: {{required: true}}\n    \
         consumers: {{app: {{groupId: {group}, freshness: 2s, maxLag: 1}}}}",
        labels.join(", ")
    );
    let kfresh = scenario.configure_kfresh().policy(policy).start();
    let _traffic = topic.produce_at_rate(5.0, |_| Record::keyless());
    let rules = scenario.write_file("rules.yml", load_fast_rules());
    for target_labels in [json!({}), kubernetes_labels] {
        let target = json!({"targets": [kfresh.address], "labels": target_labels});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [rules],
            "scrape_configs": [{"job_name": "kfresh", "static_configs": [target]}],
        });
        let prometheus = Prometheus::with_config(&config.to_string());
        for alert in [
            "ConsumerStale",
            "ConsumerStalled",
            "PartitionLagHigh",
            "NullKeys",
        ] {
            let sample = &prometheus.wait_for_firing_alert(&format!("Kafka{alert}"))[0];
            for name in &names {
                assert_eq!(sample.get_label(name), "checkout", "{name} on {sample:?}");
            }
        }
    }
}
