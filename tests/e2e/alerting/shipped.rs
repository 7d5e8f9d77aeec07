//! Loads the files in alerts/ and dashboards/, with shortened durations for tests.

use std::fs;

use regex_lite::Regex;
use serde_json::Value;

use crate::harness::alertmanager::{Webhook, add_webhook_routes};

pub const RULES: &str = include_str!("../../../alerts/kfresh.rules.yml");
pub const ROUTING: &str = include_str!("../../../alerts/alertmanager.yml");

pub fn compile_regex(source: &str) -> Regex {
    Regex::new(source).unwrap()
}

/// Returns `RULES` with each `for` duration in seconds instead of minutes.
pub fn load_fast_rules() -> String {
    let for_duration = compile_regex(r"(?m)^( +for: \d+)m$");
    // Target discovery takes about 5 s, during which `KfreshDown` is pending.
    let down_rule = compile_regex(r"(?s)(alert: KfreshDown.*?for: )\w+");
    down_rule
        .replace(&for_duration.replace_all(RULES, "${1}s"), "${1}30s")
        .into_owned()
}

/// Returns `ROUTING` with 1 s group timers, a route for each of `teams`, and `webhook` on each receiver.
pub fn load_fast_routing(webhook: &Webhook, teams: &[&str]) -> String {
    let routing = compile_regex(r"(group_wait|group_interval): \w+").replace_all(ROUTING, "$1: 1s");
    add_webhook_routes(&routing, webhook, teams)
}

pub fn load_dashboards() -> Vec<Value> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/dashboards")).unwrap();
    let dashboards: Vec<Value> = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
        .collect();
    assert_eq!(dashboards.len(), 6);
    dashboards
}

pub fn get_array(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn get_string(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub struct Query<'a> {
    /// Dashboard uid, panel title and `refId`, such as `kfresh-group/Behind/A`.
    pub query_id: String,
    pub expr: &'a str,
    pub legend: &'a str,
}

pub fn list_queries(dashboard: &Value) -> Vec<Query<'_>> {
    let mut queries = Vec::new();
    for panel in get_array(&dashboard["panels"]) {
        for target in get_array(&panel["targets"]) {
            let query_id = [&dashboard["uid"], &panel["title"], &target["refId"]];
            queries.push(Query {
                query_id: query_id.map(get_string).join("/"),
                expr: get_string(&target["expr"]),
                legend: target["legendFormat"].as_str().unwrap_or_default(),
            });
        }
    }
    queries
}

/// Returns the dashboard's variables of type `query`, in Grafana's evaluation order.
pub fn list_query_variables(dashboard: &Value) -> impl Iterator<Item = &Value> {
    let all = get_array(&dashboard["templating"]["list"]).iter();
    all.filter(|variable| variable["type"] == "query")
}
