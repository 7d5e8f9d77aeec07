//! The desired member count, and the query that the autoscaling recipes read it with.

use serde_json::Value;

use super::build_consumer_policy;
use crate::harness::consumer::ConsumerBuilder;
use crate::harness::kfresh::Kfresh;
use crate::harness::producer::Record;
use crate::harness::prometheus::Prometheus;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::time::{wait_for, wait_until};

const DESIRED_MEMBERS: &str = "kfresh_consumer_desired_members";

#[test]
fn overloaded_group_desires_more_members_until_a_record_is_stuck() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 4);
    let billing = scenario.register_group("billing");
    let _traffic = orders.produce_at_rate(120.0, |n| Record::keyless().partition(n as i32 % 4));
    let consumer = billing.configure_consumer(&orders).rate(50.0).start();
    let kfresh = scenario
        .configure_kfresh()
        .policy(build_consumer_policy(&orders, &billing, "freshness: 3s"))
        .start();
    let wait_for_scaling = |is_expected: fn(&Value) -> bool| {
        wait_for("the group's scaling in the API", || {
            let mut group = kfresh.get(&format!("/api/v1/groups/{billing}")).json();
            assert_eq!(
                group["desired_members"],
                group["scaling"]["desired_members"]
            );
            Some(group["scaling"].take()).filter(is_expected)
        })
    };

    kfresh.wait_for_value(&billing.select_metric(DESIRED_MEMBERS), 4.0);
    wait_for_scaling(|scaling| {
        (scaling["member_capacity"].as_f64()).is_some_and(|rate| (40.0..60.0).contains(&rate))
    });
    let arguments = [
        "explain",
        "--url",
        &kfresh.get_url(""),
        &billing.to_string(),
    ];
    wait_until("explain to show the desired count", || {
        let output = Kfresh::builder().run(&arguments);
        output
            .stdout
            .contains("Desired   4 members. Records arrive at")
    });

    consumer.pause();
    wait_for_scaling(|scaling| {
        scaling["hold_reason"] == "stuck_record" && scaling["desired_members"] == 1
    });
}

#[test]
fn only_a_shard_with_all_of_the_groups_topics_serves_its_count() {
    let scenario = Scenario::new();
    let topics = Vec::from_iter((0..8).map(|n| scenario.create_topic(&format!("t{n}"), 1)));
    let groups = Vec::from_iter((0..3).map(|n| scenario.register_group(&format!("g{n}"))));
    topics.iter().for_each(|topic| topic.append_records(0, 1));
    let _members = Vec::from_iter(
        (groups.iter().zip(&topics)).map(|(group, topic)| group.configure_consumer(topic).start()),
    );
    let all = scenario.register_group("all");
    let pattern = format!("^{}", scenario.qualify_name("t.*"));
    let _member = ConsumerBuilder::new(scenario.brokers(), &all.to_string(), &pattern).start();
    let unsharded = scenario.configure_kfresh().start();
    let shards =
        ["0/2", "1/2"].map(|shard| scenario.configure_kfresh().args(["--shard", shard]).start());

    unsharded.wait_for_value(&all.select_metric(DESIRED_MEMBERS), 1.0);
    for group in &groups {
        wait_until("exactly one shard to serve the count", || {
            let counts = (shards.each_ref())
                .map(|shard| shard.scrape().get(&group.select_metric(DESIRED_MEMBERS)));
            counts.contains(&Some(1.0)) && counts.contains(&None)
        });
    }
    for shard in &shards {
        let scrape = shard.wait_for_polls(4);
        let has_all_topics = (topics.iter())
            .all(|topic| scrape.contains(&topic.select_metric("kfresh_topic_partitions")));
        let selector = all.select_metric(DESIRED_MEMBERS);
        assert_eq!(scrape.contains(&selector), has_all_topics, "{scrape}");
    }
}

#[test]
fn recipe_query_returns_the_member_count_or_nothing_with_doubled_restarted_or_blind_replicas() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 4);
    let billing = scenario.register_group("billing");
    (0..4).for_each(|partition| orders.append_records(partition, 1));
    let _members = [(); 2].map(|()| billing.configure_consumer(&orders).start());
    let proxy = Proxy::start(scenario.brokers());
    let builder = scenario.configure_kfresh().brokers(&proxy.bootstrap());
    let mut replicas = [(); 2].map(|()| builder.clone().without_proxy().start());
    let prometheus = Prometheus::builder()
        .scrape(&replicas[0].address)
        .scrape(&replicas[1].address)
        .start();
    let recipe: Value =
        serde_saphyr::from_str(include_str!("../../../deploy/autoscaling/keda.yaml")).unwrap();
    let query = &recipe["spec"]["triggers"][0]["metadata"]["query"];
    let query = query
        .as_str()
        .unwrap()
        .replace("billing", &billing.to_string());
    let wait_for_values = |expected: &[f64]| {
        wait_until(&format!("the query to return {expected:?}"), || {
            let samples = prometheus.query(&query);
            let values = Vec::from_iter(samples.iter().map(|sample| sample.value));
            assert!(values.is_empty() || values == [2.0], "{values:?}");
            values == expected
        })
    };

    prometheus.wait_for_result(&format!("count({DESIRED_MEMBERS} == 2) == 2"));
    wait_for_values(&[2.0]);
    proxy.refuse_connections();
    wait_for_values(&[]);
    replicas[0].terminate();
    replicas[1].terminate();
    proxy.clear_faults();
    replicas[0].restart();
    wait_for_values(&[2.0]);
}
