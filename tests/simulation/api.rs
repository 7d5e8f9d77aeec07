//! Golden tests of the JSON API's responses.

use kfresh::model::Snapshot;
use kfresh::report::api::{self, Query};
use serde_json::{Value, json};

use crate::golden::assert_file_matches;
use crate::routes::get_json;
use crate::simulation::*;

const POLICY: &str = "
topics:
  orders:
    owner: shop
    labels: {tier: gold}
    producer: {maxSilence: 1h}
    partitions: {count: 3}
    consumers:
      billing: {freshness: 2m, maxLag: 500, maxInstances: 4}
  refunds:
    consumers: {ledger: {}}
groups:
  never-started: {owner: data}
  other-000: {orderingRequired: true, retryPolicy: delayed-retry-topic}
";

fn collect_responses(snapshot: &Snapshot) -> Value {
    for url in [
        "clusters",
        "groups?trend=true",
        "groups/billing?trend=true",
        "groups/never-started",
        "topics",
        "topics/orders",
        "topics/refunds",
        "findings",
    ] {
        get_json(snapshot, url);
    }
    let query = Query::default();
    let get_group = |id| api::get_group(snapshot, id, &query);
    json!({
        "cluster": api::get_cluster(snapshot),
        "groups": api::list_groups(snapshot, &query),
        "billing": get_group("billing"),
        "ledger": get_group("ledger"),
        "never-started": get_group("never-started"),
        "topics": api::list_topics(snapshot, &query),
        "orders": api::get_topic(snapshot, "orders", &query),
        "findings": api::list_findings(snapshot, &query),
    })
}

#[test]
fn responses_match_the_golden_file_during_a_backlog_and_an_outage() {
    let mut simulation = Simulation::new(2, POLICY);
    simulation.other_commits = vec![0];
    simulation.simulate_duration(10 * MINUTE, |simulation, second| {
        simulation.produce_records(4);
        let rewind = if second > 300 { 200 } else { 0 };
        simulation.logs[0].commit = Some(2 * second - rewind);
    });
    let backlog = collect_responses(&simulation.snapshot);
    simulation.down = true;
    simulation.simulate_duration(MINUTE, |_, _| {});
    let outage = collect_responses(&simulation.snapshot);

    let responses = json!({"backlog": backlog, "outage": outage});
    let text = serde_json::to_string_pretty(&responses).unwrap() + "\n";
    assert_file_matches("tests/simulation/api.json", &text);
}
