//! The ordering audit.

mod attribution;
mod change_events;
mod command;
mod fairness;
mod findings;
mod formats;
mod java_records;
mod key_splits;
mod large_batches;
mod lifetime;
mod listing;
mod positions;
mod recovery;
mod registry;
mod serializer;
mod unobserved_records;

use serde_json::json;

use crate::harness::kfresh::{Kfresh, KfreshBuilder};
use crate::harness::producer::Record;
use crate::harness::scenario::{Scenario, Topic};
use crate::harness::scrape::{Scrape, Selector};
use crate::harness::time::secs;

const TOPIC_POLICY: &str =
    "key: {field: caseId, required: true}, ordering: {sequenceField: aggregateVersion}";

/// Returns a policy that applies `topic_policy` to all of the scenario's topics.
fn build_policy(scenario: &Scenario, topic_policy: &str) -> String {
    format!(
        "topics:\n  \"{}\": {{{topic_policy}}}\n",
        scenario.qualify_name("*")
    )
}

fn configure_audit(scenario: &Scenario) -> KfreshBuilder {
    scenario
        .configure_kfresh()
        .policy(build_policy(scenario, TOPIC_POLICY))
}

fn build_event(id: &str, version: i64) -> Record {
    Record::keyed(id)
        .json(json!({"caseId": id, "aggregateVersion": version, "eventType": "Updated"}))
}

fn build_events(id: &str, versions: impl IntoIterator<Item = i64>) -> Vec<Record> {
    versions
        .into_iter()
        .map(|version| build_event(id, version))
        .collect()
}

/// Returns a scrape after `record_count` records are audited and deferred gaps are resolved.
#[track_caller]
fn wait_for_audit(kfresh: &Kfresh, topic: &Topic, record_count: usize) -> Scrape {
    kfresh.wait_for_value(
        &topic.select_metric("kfresh_producer_events_total"),
        record_count as f64,
    );
    kfresh.assert_for_duration(secs(2), |_| {});
    kfresh.wait_for_polls(2);
    kfresh.wait_for_value(&topic.select_metric("kfresh_audit_lag_seconds"), 0.0)
}

/// Returns the counts of gaps, out-of-order events, duplicates and open gaps.
fn get_sequence_counts(scrape: &Scrape, topic: &Topic) -> [u32; 4] {
    [
        "gaps_total",
        "out_of_order_total",
        "duplicates_total",
        "open_gaps",
    ]
    .map(|name| scrape.sum(&topic.select_metric(&format!("kfresh_sequence_{name}"))) as u32)
}

fn select_last_finding(topic: &Topic, kind: &str) -> Selector {
    topic
        .select_metric("kfresh_last_finding_timestamp_seconds")
        .label("kind", kind)
}

fn select_undecodable_records(topic: &Topic, reason: &str) -> Selector {
    topic
        .select_metric("kfresh_undecodable_records_total")
        .label("reason", reason)
}
