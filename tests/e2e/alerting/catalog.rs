//! Rules and dashboards reference only cataloged metrics. Prometheus reports no error for a typo.

use std::collections::BTreeSet;

use kfresh::metrics::catalog::ALL;
use kfresh::model::{Check, FindingKind, Status};

use super::shipped::{
    RULES, compile_regex, get_array, get_string, list_queries, list_query_variables,
    load_dashboards,
};

/// Target labels that Prometheus adds to every series.
const TARGET_LABELS: [&str; 3] = ["job", "instance", "namespace"];
const ALERT_LABELS: [&str; 6] = [
    "alertname",
    "severity",
    "owner",
    "kafka_cluster",
    "consumer_group",
    "topic",
];

fn find_captures<'a>(regex: &str, source: &'a str) -> Vec<&'a str> {
    let regex = compile_regex(regex);
    let matched = regex.captures_iter(source);
    matched
        .map(|matched| matched.get(1).unwrap().as_str())
        .collect()
}

fn get_metric_labels(name: &str) -> Vec<&'static str> {
    let Some(metric) = ALL.iter().find(|metric| metric.name == name) else {
        panic!("{name} is not in the catalogue");
    };
    [metric.labels, &TARGET_LABELS].concat()
}

/// Checks each selector's name and matchers, and returns all the labels of the metrics selected.
fn validate_selectors(source: &str) -> BTreeSet<&'static str> {
    let mut all = BTreeSet::from(TARGET_LABELS);
    for selector in compile_regex(r"\b(kfresh_\w+)(\{[^}]*\})?").captures_iter(source) {
        if &selector[1] == "kfresh_shard" {
            continue;
        }
        let labels = get_metric_labels(&selector[1]);
        for label in find_captures(r"(\w+)[=!]", &selector[0]) {
            assert!(labels.contains(&label), "no {label} on {}", &selector[0]);
        }
        all.extend(labels);
    }
    all
}

/// Returns the labels of the recorded series in `source`, which the rules must record.
fn validate_recorded_series(source: &str) -> &'static [&'static str] {
    let (recorded, used) = (
        find_captures(r"- record: (\S+)", RULES),
        find_captures(r"(kfresh:\w+)", source),
    );
    for name in &used {
        assert!(recorded.contains(name), "{name} is not recorded");
    }
    match used.is_empty() {
        true => &[],
        false => &["kafka_cluster", "consumer_group", "topic", "owner"],
    }
}

fn assert_grouping(source: &str, allowed: &BTreeSet<&str>) {
    for labels in find_captures(r"\b(?:by|on|ignoring) \(([^)]+)\)", source) {
        for label in labels.split(", ") {
            assert!(allowed.contains(label), "no {label} in ({labels})");
        }
    }
}

fn assert_values(source: &str) {
    let enum_labels: [(&str, Vec<_>); 3] = [
        ("status", Status::ALL.iter().map(|v| v.as_str()).collect()),
        (
            "kind",
            FindingKind::ALL.iter().map(|v| v.as_str()).collect(),
        ),
        ("check", Check::ALL.iter().map(|v| v.as_str()).collect()),
    ];
    for (label, allowed) in enum_labels {
        let matched = find_captures(&format!(r#"\b{label}=~?"([^"]*)""#), source);
        for value in matched.iter().flat_map(|values| values.split('|')) {
            assert!(allowed.contains(&value), "{value} is no {label}");
        }
    }
}

#[test]
fn rules_reference_only_existing_metrics_labels_and_values() {
    assert_grouping(
        RULES,
        &validate_selectors(RULES)
            .into_iter()
            .chain(["reason"])
            .collect(),
    );
    assert_values(RULES);
    validate_recorded_series(RULES);
}

#[test]
fn dashboards_reference_only_existing_metrics_labels_and_values() {
    for dashboard in load_dashboards() {
        for query in list_queries(&dashboard) {
            let mut labels = validate_selectors(query.expr);
            labels.extend(validate_recorded_series(query.expr));
            if query.expr.contains("ALERTS") {
                labels.extend(ALERT_LABELS);
            }
            assert_grouping(query.expr, &labels);
            assert_values(query.expr);
            for label in find_captures(r"\{\{(\w+)\}\}", query.legend) {
                assert!(labels.contains(label), "no {label} in {}", query.query_id);
            }
        }
        for variable in list_query_variables(&dashboard) {
            let query = get_string(&variable["query"]);
            let label = find_captures(r", (\w+)\)$", query)[0];
            assert!(
                validate_selectors(query).contains(label)
                    || validate_recorded_series(query).contains(&label),
                "{query}"
            );
        }
    }
}

#[test]
fn dashboard_links_reference_existing_dashboards_and_variables() {
    let dashboards = load_dashboards();
    let all = serde_json::to_string(&dashboards).unwrap();
    let links = compile_regex(r"/d/([\w-]+)\?[^ ]*?&var-(\w+)=");
    assert!(links.is_match(&all));
    for link in links.captures_iter(&all) {
        let target = dashboards
            .iter()
            .find(|dashboard| dashboard["uid"] == link[1]);
        let variables = get_array(&target.expect(&link[1])["templating"]["list"]);
        assert!(
            variables.iter().any(|v| v["name"] == link[2]),
            "{}",
            &link[0]
        );
    }
}

#[test]
fn header_links_pass_only_variables_that_are_equal_on_both_dashboards() {
    let dashboards = load_dashboards();
    let find_variable = |dashboard: &serde_json::Value, name: &str| {
        let mut variables = get_array(&dashboard["templating"]["list"]).iter();
        variables
            .find(|variable| variable["name"] == name)
            .expect(name)
            .clone()
    };
    for source in &dashboards {
        assert_eq!(get_array(&source["links"]).len(), dashboards.len() - 1);
        for link in get_array(&source["links"]) {
            assert_eq!(link["includeVars"], false);
            let url = get_string(&link["url"]);
            let uid = find_captures(r"^/d/([\w-]+)", url)[0];
            let target = dashboards.iter().find(|dashboard| dashboard["uid"] == uid);
            for name in find_captures(r"\$\{(\w+)", url) {
                assert_eq!(
                    find_variable(source, name),
                    find_variable(target.expect(uid), name)
                );
            }
        }
    }
}

#[test]
fn assert_absent_rejects_selector_missing_from_catalog() {
    use crate::harness::scrape::{Scrape, select_metric};

    let is_accepted = |selector| {
        std::panic::catch_unwind(|| Scrape::parse("").assert_series_absent(&selector)).is_ok()
    };
    let status = || select_metric("kfresh_consumer_status");
    assert!(is_accepted(status().label("status", "stalled")));
    assert!(!is_accepted(select_metric("kfresh_consumer_state")));
    assert!(!is_accepted(status().label("group", "billing")));
    assert!(!is_accepted(status().label("status", "stuck")));
}
