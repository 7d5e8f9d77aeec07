//! Hot partitions, their causes, and key sampling.

mod commands;
mod hashes;
mod placement;
mod sampling;
mod skew;

use serde_json::Value;

use crate::harness::kfresh::Kfresh;
use crate::harness::producer::Record;
use crate::harness::scenario::Topic;
use crate::harness::scrape::Selector;
use crate::harness::time::wait_for;

const HOT_KEY: &str = "tenant-whale@example.com";

/// Generates records of which 60% have the key `HOT_KEY` and the rest one of 10,000 random keys.
fn create_hot_key_generator(seed: u64) -> impl FnMut(u64) -> Record {
    let mut random = fastrand::Rng::with_seed(seed);
    move |number| match number % 5 {
        0..3 => Record::keyed(HOT_KEY),
        _ => Record::keyed(format!("tenant-{}@example.com", random.u32(..10_000))),
    }
}

fn build_distinct_key_records(keys: u32) -> impl Iterator<Item = Record> {
    (0..keys).map(|key| Record::keyed(format!("order-{key}")))
}

fn select_finding(topic: &Topic, kind: &str) -> Selector {
    let findings = topic.select_metric("kfresh_last_finding_timestamp_seconds");
    findings.label("kind", kind)
}

/// Polls the API for `topic` until `is_ready` returns true, and returns the response.
#[track_caller]
fn wait_for_topic_traffic(
    kfresh: &Kfresh,
    topic: &Topic,
    is_ready: impl Fn(&Value) -> bool,
) -> Value {
    wait_for("the topic's traffic in the API", || {
        let reply = kfresh.get(&format!("/api/v1/topics/{topic}"));
        let document: Value = serde_json::from_str(reply.text()).unwrap();
        Some(document).filter(&is_ready)
    })
}

fn list_partitioners(traffic: &Value) -> Vec<&str> {
    let used = traffic["partitioners"].as_array().into_iter().flatten();
    let mut names: Vec<_> = used
        .map(|used| used["partitioner"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    names
}

#[track_caller]
fn assert_within_tolerance(value: &Value, expected: f64, tolerance: f64) {
    let near = value
        .as_f64()
        .is_some_and(|value| (value - expected).abs() <= tolerance);
    assert!(near, "{value} is not within {tolerance} of {expected}");
}
