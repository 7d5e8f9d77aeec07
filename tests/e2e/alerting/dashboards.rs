//! Runs every dashboard variable and query against a Prometheus that scrapes two replicas.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Captures;
use serde_json::{Value, json};

use super::shipped::{
    compile_regex, get_array, get_string, list_queries, list_query_variables, load_dashboards,
    load_fast_rules,
};
use crate::harness::producer::Record;
use crate::harness::prometheus::Prometheus;
use crate::harness::scenario::Scenario;
use crate::harness::time::{WAIT_TIMEOUT, now, retry_until_ok, to_timestamp};

/// Query id, and the minimum and maximum sum of its series. Replicas must be deduplicated.
const EXPECTED: [(&str, f64, f64); 27] = [
    ("kfresh-overview/Not moving/A", 1.0, 1.0),
    ("kfresh-overview/Hot partitions/A", 1.0, 1.0),
    ("kfresh-overview/Furthest behind/A", 3600.0, 4200.0),
    ("kfresh-overview/Pipelines/A", 3600.0, 4200.0),
    ("kfresh-overview/Pipelines/C", 60.0, 60.0),
    ("kfresh-group/End-to-end freshness/A", 3600.0, 4200.0),
    ("kfresh-group/Behind/A", 3600.0, 4200.0),
    ("kfresh-group/Total lag/A", 50.0, 50.0),
    ("kfresh-group/Members/A", 1.0, 1.0),
    ("kfresh-group/Idle members/A", 0.0, 0.0),
    ("kfresh-group/Loses data in/A", 3000.0, 3600.0),
    ("kfresh-group/Topics/C", 42.0, 42.0),
    ("kfresh-group/Lag by partition/A", 50.0, 50.0),
    ("kfresh-topic/Partitions/A", 4.0, 4.0),
    ("kfresh-topic/Records a second/A", 250.0, 550.0),
    ("kfresh-topic/Traffic by partition/A", 0.98, 1.02),
    ("kfresh-topic/Hot keys/A", 0.7, 0.95),
    ("kfresh-topic/Silence/B", 600.0, 600.0),
    ("kfresh-ordering/Undecodable records/A", 1.0, 1.0),
    ("kfresh-ordering/Policy violations/A", 1.0, 1.0),
    ("kfresh-slo/Owners/A", 30.0, 300.0),
    ("kfresh-slo/Owners/B", 0.0, 0.0),
    ("kfresh-slo/Groups/C", 0.99, 0.99),
    ("kfresh-slo/Groups/D", -10.0, 0.2),
    ("kfresh-health/Instances polling/A", 2.0, 2.0),
    ("kfresh-health/Blind shards/A", 0.0, 0.0),
    ("kfresh-health/Brokers/A", 1.0, 1.0),
];

/// A dashboard with a selected value for each variable.
struct DashboardSelection<'a> {
    dashboard: &'a Value,
    selected: BTreeMap<&'a str, &'a str>,
}

impl<'a> DashboardSelection<'a> {
    /// A variable missing from `choices` defaults to its `allValue`.
    fn new(dashboard: &'a Value, choices: &[(&'a str, &'a str)]) -> Self {
        let all = list_query_variables(dashboard).filter_map(|variable| {
            Some((
                get_string(&variable["name"]),
                variable["allValue"].as_str()?,
            ))
        });
        let mut selected: BTreeMap<_, _> = all.collect();
        selected.extend([
            ("__rate_interval", "10s"),
            ("__range", "1h"),
            ("__range_s", "3600"),
            ("cluster", "default"),
        ]);
        selected.extend(choices.iter().copied());
        Self {
            dashboard,
            selected,
        }
    }

    fn interpolate_variables(&self, query: &str) -> String {
        let value = |name: &Captures| self.selected[&name[1]];
        compile_regex(r"\$(\w+)")
            .replace_all(query, value)
            .into_owned()
    }

    fn query_variable_values(&self, prometheus: &Prometheus, variable: &Value) -> BTreeSet<String> {
        let query = self.interpolate_variables(get_string(&variable["query"]));
        let call = compile_regex(r"^label_values\((.+), (\w+)\)$")
            .captures(&query)
            .unwrap();
        let series = prometheus.call_api("series", &[("match[]", &call[1])]);
        let values = get_array(&series)
            .iter()
            .map(|labels| get_string(&labels[&call[2]]).to_owned());
        values.collect()
    }
}

fn build_event(case: &str, version: u64, kind: &str) -> Record {
    Record::keyed(case).json(json!({"id": case, "version": version, "eventType": kind}))
}

/// Cycles through every finding kind, with a new entity id for each 8 records.
fn build_finding_record(n: u64) -> Record {
    let case = format!("case-{}", n / 8);
    let payload = json!({"id": format!("{case}-{n}"), "version": 1, "eventType": "Opened"});
    match n % 8 {
        0 => build_event(&case, 1, "Opened"),
        1 | 2 => build_event(&case, 2, "Opened"),
        3 => build_event(&case, 5, "Closed"),
        4 => build_event(&case, 4, "Closed"),
        5 => Record::keyless().json(payload),
        6 => Record::keyed("").json(payload),
        _ => Record::keyed(format!("other-{n}")).json(payload),
    }
}

#[test]
fn dashboard_variables_and_queries_return_expected_values() {
    let scenario = Scenario::new();
    let documents =
        scenario.create_topic_with_config("documents", 2, &[("retention.ms", "7200000")]);
    let (clicks, cases, backlog) = (
        scenario.create_topic("clicks", 4),
        scenario.create_topic("cases", 1),
        scenario.create_topic("backlog", 1),
    );
    let [indexer, counter, drainer, broken, mirror] =
        ["indexer", "counter", "drainer", "broken", "mirror"]
            .map(|name| scenario.register_group(name));
    let hour_old = Record::keyed("document").timestamp(to_timestamp(now() - 3600.0));
    documents.send(vec![hour_old.clone().partition(0); 43]);
    documents.send(vec![hour_old.partition(1); 9]);
    let _stalled_consumer = indexer
        .configure_consumer(&documents)
        .stall_at(0, 1)
        .stall_at(1, 1)
        .start();
    let _clicks = clicks.produce_at_rate(400.0, |n| match n % 5 {
        0 => Record::keyed(format!("visitor-{n}")),
        _ => Record::keyed("crawler"),
    });
    let _counter = counter.configure_consumer(&clicks).rate(100.0).start();
    backlog.append_records(0, 20_000);
    let _drainer = drainer.configure_consumer(&backlog).rate(50.0).start();
    cases.send([Record::keyed("torn").value("{")]);
    let _cases = cases.produce_at_rate(16.0, build_finding_record);
    mirror.commit(&backlog, 0, 20_000);
    broken.commit(&backlog, 0, -5);
    let policy = format!(
        "topics:
  {documents}: {{consumers: {{indexer: {{groupId: {indexer}, freshnessTarget: 99}}}}}}
  {clicks}:
    producer: {{maxSilence: 10m}}
    consumers: {{counter: {{groupId: {counter}, freshness: 2s}}}}
  {cases}:
    key: {{field: id}}
    partitions: {{count: 2}}
    ordering: {{sequenceField: version, transitions: {{Opened: [Closed]}}}}
groups:
  {indexer}: {{outputTopics: {backlog}, endToEndFreshness: 1m}}"
    );
    let kfresh = scenario.configure_kfresh().policy(policy);
    let kfresh = kfresh.env("KFRESH_KEY_SECRET", "shared by both of the replicas");
    let replicas = [kfresh.clone().start(), kfresh.start()];
    let addresses = replicas.each_ref().map(|replica| replica.address.as_str());
    let scrape = json!({"job_name": "kfresh", "static_configs": [{"targets": addresses, "labels": {"namespace": "live"}}]});
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [scenario.write_file("rules.yml", load_fast_rules())],
        "scrape_configs": [scrape],
    });
    let prometheus = Prometheus::with_config(&config.to_string());

    let dashboards = load_dashboards();
    let view = |uid: &str, choices: &[_]| {
        DashboardSelection::new(
            dashboards
                .iter()
                .find(|dashboard| dashboard["uid"] == uid)
                .unwrap(),
            choices,
        )
    };
    let views = [
        view("kfresh-overview", &[]),
        view("kfresh-group", &[("group", &indexer.name)]),
        view("kfresh-topic", &[("topic", &clicks.name)]),
        view("kfresh-ordering", &[]),
        view("kfresh-slo", &[]),
        view("kfresh-health", &[]),
    ];
    let mut pending_queries = BTreeMap::new();
    for view in &views {
        pending_queries.extend(
            list_queries(view.dashboard)
                .into_iter()
                .map(|query| (query.query_id, view.interpolate_variables(query.expr))),
        );
    }
    // A stalled group has no catch-up time, so this query uses `drainer` instead.
    let catching_up = pending_queries
        .get_mut("kfresh-group/Catches up in/A")
        .unwrap();
    *catching_up = catching_up.replace(&indexer.name, &drainer.name);
    // `indexer` is a first stage. The backlog of `drainer` predates kfresh, so it has a lower bound.
    for (ref_id, group) in [("A", &mirror), ("B", &drainer)] {
        let query_id = format!("kfresh-group/End-to-end freshness/{ref_id}");
        let query = pending_queries.get_mut(&query_id).unwrap();
        *query = query.replace(&indexer.name, &group.name);
    }
    assert!(
        EXPECTED
            .iter()
            .all(|(query_id, ..)| pending_queries.contains_key(*query_id))
    );

    let result = retry_until_ok(WAIT_TIMEOUT, || {
        pending_queries.retain(|query_id, expr| !returns_expected_sum(&prometheus, query_id, expr));
        pending_queries.is_empty().then_some(()).ok_or(())
    });
    let actual = pending_queries
        .iter()
        .map(|(query_id, expr)| (query_id, prometheus.query(expr)));
    assert!(result.is_ok(), "{:#?}", actual.collect::<Vec<_>>());

    for view in &views {
        for variable in list_query_variables(view.dashboard) {
            let name = get_string(&variable["name"]);
            let expected = match name {
                "job" => vec!["kfresh"],
                "namespace" => vec!["live"],
                "instance" => addresses.to_vec(),
                "owner" => vec!["unowned"],
                "cluster" => vec!["default"],
                "group" => [&indexer, &counter, &drainer, &broken, &mirror]
                    .map(|group| group.name.as_str())
                    .to_vec(),
                "topic" if view.selected.contains_key("group") => vec![documents.name.as_str()],
                _ => [&documents, &clicks, &cases, &backlog]
                    .map(|topic| topic.name.as_str())
                    .to_vec(),
            };
            let expected = expected.into_iter().map(String::from).collect();
            assert_eq!(
                view.query_variable_values(&prometheus, variable),
                expected,
                "{name}"
            );
        }
    }
}

fn returns_expected_sum(prometheus: &Prometheus, query_id: &str, expr: &str) -> bool {
    let samples = prometheus.query(expr);
    let sum: f64 = samples.iter().map(|sample| sample.value).sum();
    let expected = EXPECTED.iter().find(|(id, ..)| *id == query_id);
    let (low, high) = expected.map_or((f64::MIN, f64::MAX), |&(_, low, high)| (low, high));
    !samples.is_empty() && (low..=high).contains(&sum)
}
