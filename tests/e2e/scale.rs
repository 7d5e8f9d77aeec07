//! Multiple clusters, filters, rollup-only mode and sharding.

use std::collections::BTreeSet;

use crate::harness::kfresh::Kfresh;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::{Scrape, select_metric};

#[test]
fn clusters_have_separate_policies_and_fail_independently() {
    let scenario = Scenario::new();
    let (orders, search) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("search"),
    );
    orders.append_records(0, 10);
    search.commit(&orders, 0, 0);
    let proxies = [(); 2].map(|()| Proxy::start(scenario.brokers()));
    let mut config = "clusters:\n".to_owned();
    for (name, proxy) in ["east", "west"].iter().zip(&proxies) {
        scenario.write_file(
            &format!("{name}.yaml"),
            format!("groups: {{{search}: {{owner: {name}-team}}}}"),
        );
        config += &format!(
            "  {name}: {{brokers: '{}', policy: {name}.yaml}}\n",
            proxy.bootstrap()
        );
    }
    let kfresh = scenario.configure_kfresh().without_env("KFRESH_BROKERS");
    let kfresh = kfresh
        .env("KFRESH_CONFIG", scenario.write_file("config.yaml", config))
        .start();
    let lag = |cluster| {
        search
            .select_metric("kfresh_consumer_total_lag")
            .label("kafka_cluster", cluster)
    };
    let up = |cluster| select_metric("kfresh_up").label("kafka_cluster", cluster);
    for cluster in ["east", "west"] {
        let info = search
            .select_metric("kfresh_consumer_info")
            .label("kafka_cluster", cluster);
        let scrape = kfresh.wait_for_value(&lag(cluster), 10.0);
        scrape.assert_eq(&info.label("owner", format!("{cluster}-team")), 1.0);
    }

    proxies[0].drop_requests();
    kfresh.wait_for_value(&up("east"), 0.0);
    orders.append_records(0, 5);
    kfresh
        .wait_for_value(&lag("west"), 15.0)
        .assert_eq(&up("west"), 1.0);
    kfresh.wait_for_series_absence(&lag("east"));
    proxies[0].clear_faults();
    kfresh.wait_for_value(&lag("east"), 15.0);
}

fn collect_label_values(scrape: &Scrape, label: &str) -> BTreeSet<String> {
    let values = scrape.samples.iter().map(|sample| sample.get_label(label));
    values
        .filter(|value| !value.is_empty())
        .map(String::from)
        .collect()
}

#[test]
fn excluded_topics_and_groups_have_no_series() {
    let scenario = Scenario::new();
    let topics = ["orders", "orders-tmp", "logs"].map(|name| scenario.create_topic(name, 1));
    let groups = ["search", "test-17"].map(|name| scenario.register_group(name));
    for topic in &topics {
        groups.iter().for_each(|group| group.commit(topic, 0, 0));
    }
    let include = ["--include-topics", &scenario.qualify_name("orders*")];
    let exclude = [
        "--exclude-topics",
        "*-tmp",
        "--exclude-groups",
        r"/test-\d+$/",
    ];
    let kfresh = scenario
        .configure_kfresh()
        .args(include)
        .args(exclude)
        .start();
    kfresh.wait_for_series(&groups[0].select_metric("kfresh_consumer_lag"));
    let scrape = kfresh.wait_for_polls(2);
    assert_eq!(
        collect_label_values(&scrape, "topic"),
        [topics[0].name.clone()].into()
    );
    assert_eq!(
        collect_label_values(&scrape, "consumer_group"),
        [groups[0].name.clone()].into()
    );
}

#[test]
fn rollups_are_complete_without_per_partition_series() {
    let scenario = Scenario::new();
    let (wide, narrow, search) = (
        scenario.create_topic("wide", 3),
        scenario.create_topic("narrow", 1),
        scenario.register_group("search"),
    );
    wide.append_records(1, 4);
    wide.append_records(2, 9);
    search.commit_partition_offsets(&wide, [0, 0, 0]);
    search.commit(&narrow, 0, 0);
    let assert_rollups = |kfresh: Kfresh| {
        kfresh.wait_for_value(&wide.select_metric("kfresh_consumer_total_lag"), 13.0);
        let scrape = kfresh.wait_for_polls(2);
        scrape.assert_eq(&wide.select_metric("kfresh_consumer_max_lag"), 9.0);
        scrape.assert_series_absent(&wide.select_metric("kfresh_consumer_lag"));
        scrape
    };
    let everywhere = assert_rollups(scenario.configure_kfresh().args(["--rollup-only"]).start());
    assert_eq!(collect_label_values(&everywhere, "partition"), [].into());
    let policy = format!("topics: {{{wide}: {{observability: {{lagPerPartition: false}}}}}}");
    let one_topic = assert_rollups(scenario.configure_kfresh().policy(policy).start());
    one_topic.assert_eq(&narrow.select_metric("kfresh_consumer_lag"), 0.0);
}

/// Returns the sorted topic and group series, with `*_seconds` values set to 0.
fn collect_cluster_series(scrapes: impl IntoIterator<Item = Scrape>) -> Vec<String> {
    let samples = scrapes.into_iter().flat_map(|scrape| scrape.samples);
    let mut series: Vec<_> = samples
        .filter(|sample| {
            ["topic", "consumer_group"]
                .iter()
                .any(|label| sample.labels.contains_key(*label))
        })
        .map(|mut sample| {
            if sample.name.ends_with("_seconds") {
                sample.value = 0.0;
            }
            sample.to_string()
        })
        .collect();
    series.sort();
    series
}

#[test]
fn union_of_shard_series_equals_unsharded_series() {
    let scenario = Scenario::new();
    let topics: Vec<_> = (0..12)
        .map(|n| scenario.create_topic(&format!("t{n}"), 2))
        .collect();
    let (all, absent) = (
        scenario.register_group("reads-all"),
        scenario.qualify_name("absent"),
    );
    for (n, topic) in topics.iter().enumerate() {
        topic.append_records(0, n + 1);
        all.commit_partition_offsets(topic, [0, 0]);
        scenario
            .register_group(&format!("reads-{n}"))
            .commit(topic, 0, 1);
    }
    let _member = scenario
        .register_group("live")
        .configure_consumer(&topics[3])
        .paused()
        .start();
    let (source, dead) = (&topics[0], &topics[1]);
    let policy = format!(
        "
topics:
  {source}: {{consumers: {{{all}: {{deadLetterTopic: {dead}}}, {absent}-1: {{}}}}}}
  {absent}: {{owner: nobody}}
groups:
  {absent}-2: {{}}
  {absent}-3: {{}}
  {all}: {{owner: data}}
"
    );
    // A 1h window keeps statuses constant. Key sampling is disabled because it is random.
    let kfresh = scenario
        .configure_kfresh()
        .policy(policy)
        .window("1h")
        .args(["--read-records", "none"]);
    let unsharded = kfresh.clone().start();
    let shards = [0, 1, 2].map(|n| {
        kfresh
            .clone()
            .args(["--shard", &format!("kfresh-{n}/3")])
            .start()
    });
    let expected = collect_cluster_series([unsharded.wait_for_polls(4)]);
    let scrapes = shards.each_ref().map(|shard| shard.wait_for_polls(4));
    let has_topic = |scrape: &Scrape, topic| {
        scrape.contains(&select_metric("kfresh_topic_partitions").topic(topic))
    };
    for scrape in &scrapes {
        assert_eq!(has_topic(scrape, source), has_topic(scrape, dead));
        assert!(!topics.iter().all(|topic| has_topic(scrape, topic)));
    }
    let union = collect_cluster_series(scrapes);
    let subtract_series = |a: &[String], b: &[String]| {
        a.iter()
            .filter(|series| !b.contains(series))
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(
        subtract_series(&expected, &union),
        [""; 0],
        "no shard serves these"
    );
    assert_eq!(
        subtract_series(&union, &expected),
        [""; 0],
        "only a shard serves these"
    );
    let duplicates: Vec<_> = union.windows(2).filter(|pair| pair[0] == pair[1]).collect();
    assert!(duplicates.is_empty(), "two shards serve {duplicates:#?}");
}
