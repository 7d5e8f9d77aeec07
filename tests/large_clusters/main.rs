//! End-to-end tests with large group, partition and series counts. They are a target of their own,
//! because their brokers need the CPU time that the concurrent tests of `e2e` would take.

#![allow(
    clippy::disallowed_methods,
    reason = "tests measure with their own clock"
)]

#[path = "../harness/mod.rs"]
mod harness;

use std::ops::Range;

use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, ApiKey, OffsetCommitRequest};

use crate::harness::admin::{build_commit_request, new_topic, retry_request};
use crate::harness::java::has_new_group_protocols;
use crate::harness::kafka::Kafka;
use crate::harness::kfresh::Kfresh;
use crate::harness::member::Member;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::millis;
use crate::harness::wire::{check_error_code, to_protocol_string};

const LAG: &str = "kfresh_consumer_lag";

/// Creates groups without members on a single broker, by sending `request` for each index in `groups`.
fn commit_group_offsets(
    scenario: &Scenario,
    groups: Range<usize>,
    request: impl Fn(usize) -> OffsetCommitRequest,
) {
    let requests: Vec<_> = groups.map(request).collect();
    for batch in requests.chunks(250) {
        retry_request("commit for many groups", || {
            scenario.admin().send_pipelined_commits(batch)
        });
    }
}

#[test]
fn ephemeral_groups_are_not_fetched_when_excluded_and_evict_no_declared_group() {
    const EPHEMERAL_GROUP_COUNT: usize = 20_000;
    let scenario = Scenario::on(&Kafka::builder().heap_mib(768).start());
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("zz-billing"),
    );
    orders.append_records(0, 100);
    billing.commit(&orders, 0, 58);
    let format_group_id = |n| scenario.qualify_name(&format!("console-{n}"));
    commit_group_offsets(&scenario, 0..EPHEMERAL_GROUP_COUNT, |n| {
        build_commit_request(&format_group_id(n), &orders.name, &[(0, 0)])
    });
    let settings = scenario
        .configure_kfresh()
        .window("5m")
        .policy(format!("groups:\n  {billing}:\n    owner: a\n"));

    let proxy = Proxy::start(scenario.brokers());
    let filtered = (settings.clone().brokers(&proxy.bootstrap()).interval("3s"))
        .args(["--exclude-groups", &scenario.qualify_name("console-*")])
        .start();
    filtered
        .wait_for_polls(2)
        .assert_eq(&select_metric(LAG), 42.0);
    let traffic = proxy.get_traffic();
    let per_group = traffic.count_requests(ApiKey::OffsetFetch)
        + traffic.count_requests(ApiKey::FindCoordinator);
    assert!(per_group < 100, "{traffic:?}");
    let memory = filtered.process.read_peak_resident_mib();
    assert!(memory < 100.0, "{memory} MiB");
    drop(filtered);

    let capped = settings
        .interval("20s")
        .args(["--max-series", "1000"])
        .start();
    let scrape = capped.wait_for_min_value(&select_metric("kfresh_dropped_series"), 1.0);
    scrape.assert_eq(&billing.select_metric(LAG), 42.0);
    assert!(scrape.find_matching_samples(&select_metric(LAG)).len() <= 1000);
    let memory = capped.process.read_peak_resident_mib();
    assert!(memory < 400.0, "{memory} MiB");
}

#[test]
fn max_series_keeps_rollups_and_max_lag_partition_and_counts_dropped_series() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 200),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 1);
    orders.append_records(199, 500);
    billing.commit_partition_offsets(&orders, [0; 200]);

    let kfresh = scenario
        .configure_kfresh()
        .args(["--max-series", "150"])
        .start();
    let scrape = kfresh.wait_for_lag_and_age(&billing);
    scrape.assert_eq(&billing.select_metric("kfresh_consumer_max_lag"), 500.0);
    scrape.assert_eq(&billing.select_metric("kfresh_consumer_total_lag"), 501.0);
    scrape.assert_eq(&billing.select_metric(LAG).partition(199), 500.0);
    scrape.assert_value_in_range(&select_metric("kfresh_dropped_series"), 1.0, f64::MAX);
    let capped = scrape
        .samples
        .iter()
        .filter(|sample| sample.get_label("topic") == orders.name)
        .count();
    assert!(capped <= 150, "{capped} series");
}

#[test]
fn large_high_latency_cluster_is_polled_within_interval() {
    let scenario = Scenario::on(&Kafka::builder().heap_mib(1536).start());
    let topic = |n| scenario.qualify_name(&format!("topic-{n}"));
    let topics: Vec<_> = (0..500).map(|n| new_topic(&topic(n), 20, &[])).collect();
    topics
        .chunks(50)
        .for_each(|batch| scenario.admin().create_topics(batch));
    let offsets: Vec<_> = (0..20).map(|partition| (partition, 0)).collect();
    let group = |n| scenario.qualify_name(&format!("group-{n}"));
    commit_group_offsets(&scenario, 0..1000, |n| {
        build_commit_request(&group(n), &topic(n / 2), &offsets)
    });

    let proxy = Proxy::start(scenario.brokers());
    proxy.set_latency(millis(70));
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("15s")
        .window("5m")
        .start();
    // One round trip per group would take 70 s, so this checks batching rather than speed.
    kfresh.wait_until("a whole poll within the interval", |scrape| {
        scrape.find_matching_samples(&select_metric(LAG)).len() == 20_000
            && scrape.get_value(&select_metric("kfresh_poll_duration_seconds")) < 15.0
    });

    assert_poll_request_count(&kfresh, &proxy);
}

/// Asserts that one poll takes at most 20 requests besides fetches.
fn assert_poll_request_count(kfresh: &Kfresh, proxy: &Proxy) {
    let count_admin_requests = || {
        kfresh.wait_for_polls(1);
        let traffic = proxy.get_traffic();
        traffic.requests - traffic.count_requests(ApiKey::Fetch)
    };
    let initial_count = count_admin_requests();
    let request_count = count_admin_requests() - initial_count;
    println!("request_count={request_count}");
    assert!(
        (1..=20).contains(&request_count),
        "{request_count} requests"
    );
}

#[test]
fn thousand_share_or_streams_groups_take_at_most_twenty_requests() {
    if !has_new_group_protocols() {
        return;
    }
    let mut kafka = Kafka::builder().heap_mib(1536);
    for key in [
        "share.session",
        "share.max.session",
        "streams.session",
        "streams.max.session",
    ] {
        kafka = kafka.property(&format!("group.{key}.timeout.ms"), "3600000");
    }
    let scenario = Scenario::on(&kafka.start());
    let get_topic = |index: usize| scenario.qualify_name(&format!("topic-{index}"));
    let topics = Vec::from_iter((0..500).map(|index| new_topic(&get_topic(index), 20, &[])));
    topics
        .chunks(50)
        .for_each(|batch| scenario.admin().create_topics(batch));
    let offsets = Vec::from_iter((0..20).map(|partition| (partition, 0)));
    let partitions = Vec::from_iter((0..20).map(|partition| {
        AlterShareGroupOffsetsRequestPartition::default().with_partition_index(partition)
    }));
    let mut coordinator = scenario.admin().connect(1).unwrap();
    for index in 0..1000 {
        let topic = get_topic(index / 2);
        let [share, streams] =
            ["share", "streams"].map(|name| scenario.qualify_name(&format!("{name}-{index}")));
        let start_offsets = AlterShareGroupOffsetsRequestTopic::default()
            .with_topic_name(to_protocol_string(&topic))
            .with_partitions(partitions.clone());
        let request = AlterShareGroupOffsetsRequest::default()
            .with_group_id(to_protocol_string(&share))
            .with_topics(vec![start_offsets]);
        retry_request("set start offsets", || {
            check_error_code(coordinator.exchange_request(0, &request)?.error_code)
        });
        retry_request("join a share group", || {
            Member::join_share_group(&mut coordinator, &share, &topic)
        });
        let member = retry_request("join a streams group", || {
            Member::join_streams_group(&mut coordinator, &streams, &topic)
        });
        coordinator
            .exchange_request(9, &member.build_commit_request(&topic, &offsets))
            .unwrap();
    }

    for group_type in ["share", "streams"] {
        let proxy = Proxy::start(scenario.brokers());
        let kfresh = (scenario
            .configure_kfresh()
            .brokers(&proxy.bootstrap())
            .interval("15s")
            .window("5m"))
        .env(
            "KFRESH_INCLUDE_GROUPS",
            scenario.qualify_name(&format!("{group_type}-*")),
        )
        .start();
        kfresh.wait_until("the lag and members of every group", |scrape| {
            scrape.find_matching_samples(&select_metric(LAG)).len() == 20_000
                && scrape.sum(&select_metric("kfresh_consumer_members")) == 1000.0
        });
        assert_poll_request_count(&kfresh, &proxy);
    }
}
