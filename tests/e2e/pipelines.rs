//! End-to-end freshness through a librdkafka stage, a Kafka Streams application and a sink.

use serde_json::{Value, json};

use crate::harness::forwarder::Forwarder;
use crate::harness::java::get_kafka_version;
use crate::harness::kfresh::Kfresh;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::{Selector, select_metric};
use crate::harness::streams::StreamsApplication;
use crate::harness::time::{now, wait_for, wait_until};
use crate::web::wait_for_json_response;

const END_TO_END_LAG: &str = "kfresh_consumer_end_to_end_lag_seconds";
const MAX_LAG_SECONDS: &str = "kfresh_consumer_max_lag_seconds";
const POLL_SECONDS: f64 = 2.0;
/// One poll for each of the three stages.
const TOLERANCE_SECONDS: f64 = 3.0 * POLL_SECONDS;
const STALL_SECONDS: f64 = 20.0;

/// The time of a poll, and the end-to-end freshness at that poll.
type Sample = (f64, f64);

/// Returns the value of `selector` at each poll, until `is_done` accepts one.
fn collect_samples(
    kfresh: &Kfresh,
    selector: &Selector,
    is_done: impl Fn(&[Sample]) -> bool,
) -> Vec<Sample> {
    let mut samples = Vec::new();
    wait_until("the samples of one phase", || {
        let scrape = kfresh.scrape();
        if let Some(seconds) = scrape.get(selector) {
            samples.pop_if(|&mut (polled_at, _)| polled_at == scrape.get_poll_time());
            samples.push((scrape.get_poll_time(), seconds));
        }
        is_done(&samples)
    });
    samples
}

fn has_stalled(samples: &[Sample]) -> bool {
    samples
        .last()
        .is_some_and(|&(_, seconds)| seconds > STALL_SECONDS)
}

/// Each payload is the time at which its source record was produced.
fn list_origins(sink: &Forwarder) -> Vec<(f64, f64)> {
    let records = sink.list_processed_records().into_iter();
    (records.map(|(at, payload)| (at, serde_json::from_slice(&payload).unwrap()))).collect()
}

fn run_pipeline(protocol: &str) {
    let scenario = Scenario::new();
    let [raw, valid, priced] =
        ["raw", "valid", "priced"].map(|name| scenario.create_topic(name, 2));
    let [validator, pricer, loader] =
        ["validator", "pricer", "loader"].map(|name| scenario.register_group(name));
    let mut first = Forwarder::start(&scenario, &validator, &raw, Some(&valid));
    let second = StreamsApplication::start(&scenario, &pricer, protocol, &valid, Some(&priced));
    let sink = Forwarder::start(&scenario, &loader, &priced, None);
    let _traffic = raw.produce_at_rate(10.0, |index| {
        Record::keyed(index.to_string()).json(json!(now()))
    });
    // Only a described topology has the sink topic. The repartition topic is never declared.
    let pricer_outputs = if protocol == "streams" {
        json!([])
    } else {
        json!([priced.name])
    };
    let builder = scenario
        .configure_kfresh()
        .interval("2s")
        .window("60s")
        .policy(format!(
            "groups:
  {validator}: {{owner: checkout, freshness: 1h, outputTopics: {valid}}}
  {pricer}: {{outputTopics: {pricer_outputs}}}
  {loader}: {{endToEndFreshness: 15s}}"
        ));
    let kfresh = builder.clone().start();
    kfresh.wait_for_value(&pricer.select_metric("kfresh_consumer_members"), 1.0);
    loader.wait_for_committed_offset(&priced, 0, 1);
    let lag = loader.select_metric(END_TO_END_LAG);
    let wait_for_recovery = || kfresh.wait_for_value_in_range(&lag, 0.0, POLL_SECONDS);
    let pipelines = wait_for_json_response(&kfresh, "/api/v1/pipelines", |page| {
        page["items"][0]["stages"][3]["end_to_end_seconds"].is_number()
    });
    let stages = pipelines["items"][0]["stages"].as_array().unwrap();
    let repartition_topic = stages[2]["topic"].as_str().unwrap();
    assert!(repartition_topic.ends_with("-repartition"), "{pipelines:#}");
    let groups = Value::from_iter(stages.iter().map(|stage| stage["group"].clone()));
    assert_eq!(
        groups,
        json!([validator.name, pricer.name, pricer.name, loader.name])
    );
    if protocol == "streams" {
        assert_eq!(stages[1]["output_topics"], json!([repartition_topic]));
        assert_eq!(stages[2]["output_topics"], json!([priced.name]));
    }
    wait_for_recovery();
    let healthy = collect_samples(&kfresh, &lag, |samples| samples.len() > 3);

    drop(first);
    let dead_first_stage = collect_samples(&kfresh, &lag, has_stalled);
    let scrape = kfresh.scrape();
    scrape.assert_eq(&loader.select_metric(MAX_LAG_SECONDS), 0.0);
    scrape.assert_eq(
        &loader
            .select_metric("kfresh_consumer_cause")
            .label("cause", "upstream"),
        1.0,
    );
    let late_stage = loader.select_metric("kfresh_consumer_late_stage_info");
    scrape.assert_eq(&late_stage.label("stage_group", &validator), 1.0);
    let explanation = builder
        .run(&["explain", "--observe", "3s", &loader.name])
        .assert_exit_code(1)
        .stdout;
    let expected = format!("upstream. An earlier stage is late: {validator} on {raw}.");
    assert!(explanation.contains(&expected), "{explanation}");
    first = Forwarder::start(&scenario, &validator, &raw, Some(&valid));
    wait_for_recovery();

    // The stages stop from the sink backwards, so that each has pending records.
    sink.set_paused(true);
    kfresh.wait_for_min_value(&loader.select_metric(MAX_LAG_SECONDS), 1.0);
    second.process.send_signal("STOP");
    kfresh.wait_for_min_value(&pricer.select_metric(MAX_LAG_SECONDS).topic(&valid), 1.0);
    first.set_paused(true);
    let shared_stall = collect_samples(&kfresh, &lag, has_stalled);
    let scrape =
        kfresh.wait_for_min_value(&validator.select_metric(MAX_LAG_SECONDS), TOLERANCE_SECONDS);
    let sum_of_stages = scrape.sum(&select_metric(MAX_LAG_SECONDS));
    assert!(sum_of_stages > scrape.get_value(&lag) + TOLERANCE_SECONDS);
    first.set_paused(false);
    second.process.send_signal("CONT");
    sink.set_paused(false);
    let resumed_at = now();
    wait_for_recovery();

    let origins = wait_for("the backlog to reach the sink", || {
        Some(list_origins(&sink))
            .filter(|origins| origins.iter().any(|&(_, origin)| origin > resumed_at))
    });
    for (phase, samples) in [
        ("healthy", healthy),
        ("dead first stage", dead_first_stage),
        ("shared stall", shared_stall),
    ] {
        let errors = Vec::from_iter(samples.iter().map(|&(polled_at, seconds)| {
            let pending = origins
                .iter()
                .filter(|&&(processed_at, _)| processed_at > polled_at);
            seconds
                - pending
                    .map(|(_, origin)| polled_at - origin)
                    .fold(0.0, f64::max)
        }));
        println!("{protocol}, {phase}: errors in seconds {errors:.2?}");
        assert!(
            errors.iter().all(|error| error.abs() <= TOLERANCE_SECONDS),
            "{phase}: {samples:?}"
        );
    }

    let draft = scenario
        .configure_kfresh()
        .run(&["init", "--json"])
        .assert_success()
        .json();
    let outputs = &draft["topics"][&valid.name]["consumers"][&pricer.name]["outputTopics"];
    assert_eq!(*outputs, json!([repartition_topic]));
}

#[test]
fn age_through_classic_streams_application_matches_the_records() {
    run_pipeline("classic");
}

#[test]
fn age_through_described_topology_matches_the_records() {
    if get_kafka_version().as_str() >= "4.4" {
        run_pipeline("streams");
    }
}

#[test]
fn shards_each_serve_their_stages_with_the_age_of_the_whole_pipeline() {
    let scenario = Scenario::new();
    let topics = Vec::from_iter((0..8).map(|index| scenario.create_topic(&format!("t{index}"), 1)));
    let groups = Vec::from_iter((0..8).map(|index| scenario.register_group(&format!("g{index}"))));
    let mut policy = String::from("groups:\n");
    for (index, group) in groups.iter().enumerate() {
        group.commit(&topics[index], 0, 0);
        policy += &match topics.get(index + 1) {
            Some(output) => format!("  {group}: {{outputTopics: {output}}}\n"),
            None => format!("  {group}: {{endToEndFreshness: 2s}}\n"),
        };
    }
    topics[0].append_records(0, 1);
    let builder = scenario.configure_kfresh().policy(policy);
    let shards = ["0/2", "1/2"].map(|shard| builder.clone().args(["--shard", shard]).start());

    let scrapes = wait_for("seven stale stages", || {
        Some(shards.each_ref().map(Kfresh::scrape)).filter(|scrapes| {
            let samples = (scrapes.iter())
                .flat_map(|scrape| scrape.find_matching_samples(&select_metric(END_TO_END_LAG)));
            samples.filter(|sample| sample.value > 3.0).count() == 7
        })
    });
    let count_series = |selector: Selector| -> usize {
        (scrapes
            .iter()
            .map(|scrape| scrape.find_matching_samples(&selector).len()))
        .sum()
    };
    assert_eq!(count_series(select_metric("kfresh_consumer_status")), 8);
    assert_eq!(count_series(select_metric("kfresh_topic_partitions")), 8);
}

#[test]
fn check_reports_missing_output_topic_and_objective_without_upstream() {
    let scenario = Scenario::new();
    let [raw, valid] = ["raw", "valid"].map(|name| scenario.create_topic(name, 1));
    let [validator, loader] = ["validator", "loader"].map(|name| scenario.register_group(name));
    validator.commit(&raw, 0, 0);
    loader.commit(&valid, 0, 0);
    let run_check = |output: &str| {
        let policy = format!(
            "groups: {{{validator}: {{outputTopics: '{output}'}}, {loader}: {{endToEndFreshness: 1m}}}}"
        );
        scenario.configure_kfresh().policy(policy).run(&["check"])
    };
    run_check(&valid.name).assert_success();
    let report = run_check(&scenario.qualify_name("vaild"))
        .assert_exit_code(1)
        .stdout;
    assert!(
        report.contains("output_topic_missing") && report.contains("no_upstream_stage"),
        "{report}"
    );
    let output = run_check("valid-*").assert_exit_code(2);
    let errors = output.stdout + &output.stderr;
    assert!(
        errors.contains("\"valid-*\" is a glob; name each topic"),
        "{errors}"
    );
}
