//! Alert delivery from Kafka through Prometheus and Alertmanager to a webhook.

use kfresh::model::Unavailability;
use serde_json::{Value, json};

use super::shipped::{get_array, get_string, load_fast_routing, load_fast_rules};
use crate::harness::alertmanager::{Alertmanager, Webhook};
use crate::harness::forwarder::Forwarder;
use crate::harness::kafka::Kafka;
use crate::harness::kfresh::Kfresh;
use crate::harness::poller::{TestPoller, find_group};
use crate::harness::producer::Record;
use crate::harness::prometheus::Prometheus;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::{now, secs, sleep_until, wait_for};

struct AlertPipeline {
    prometheus: Prometheus,
    webhook: Webhook,
    _alertmanager: Alertmanager,
}

impl AlertPipeline {
    fn for_replicas(replicas: &[&Kfresh]) -> Self {
        let webhook = Webhook::start();
        let alertmanager =
            Alertmanager::start(&load_fast_routing(&webhook, &["billing", "healthy"]));
        let mut prometheus = Prometheus::builder()
            .rules(&load_fast_rules())
            .alertmanager(&alertmanager.address);
        for replica in replicas {
            prometheus = prometheus.scrape(&replica.address);
        }
        let prometheus = prometheus.start();
        let count = replicas.len();
        prometheus.wait_for_result(&format!("sum(kfresh_up) == {count}"));
        Self {
            prometheus,
            webhook,
            _alertmanager: alertmanager,
        }
    }

    fn wait_for_first_alert(&self, receiver: &str) -> Value {
        let first = wait_for(receiver, || {
            self.webhook.list_notifications(receiver).into_iter().next()
        });
        first["alerts"][0].clone()
    }

    /// Returns the alert names and statuses of each notification sent to `receiver`.
    fn list_received_alerts(&self, receiver: &str) -> Vec<String> {
        let describe = |alert: &Value| {
            [&alert["labels"]["alertname"], &alert["status"]]
                .map(get_string)
                .join(" ")
        };
        let notifications = self.webhook.list_notifications(receiver);
        let alerts = notifications.iter().map(|body| get_array(&body["alerts"]));
        alerts
            .map(|alerts| alerts.iter().map(describe).collect::<Vec<_>>().join(", "))
            .collect()
    }

    /// Waits for several evaluation and group intervals, so that pending notifications arrive.
    fn wait_for_pending_notifications(&self) {
        let until = now() + 5.0;
        sleep_until(until);
        self.prometheus
            .wait_for_result(&format!("timestamp(kfresh:shards_expected) > {until}"));
    }
}

fn build_event(case: &str, version: u64, kind: &str) -> Record {
    Record::keyed(case).json(json!({"version": version, "eventType": kind}))
}

#[test]
fn each_alert_notifies_only_its_owner_once() {
    let scenario = Scenario::new();
    let cases = scenario.create_topic("cases", 1);
    let invoices = scenario.create_topic("invoices", 1);
    let documents = scenario.create_topic("documents", 2);
    let parcels = scenario.create_topic("parcels", 1);
    let (indexer, tracker) = (
        scenario.register_group("indexer"),
        scenario.register_group("tracker"),
    );
    let _parcels = parcels.produce_at_rate(10.0, |n| build_event("parcel", n + 1, "Moved"));
    let _tracker = tracker.configure_consumer(&parcels).start();
    documents.append_records(0, 10);
    documents.append_records(1, 10);
    let stalled_consumer = indexer
        .configure_consumer(&documents)
        .stall_at(1, 10)
        .start();
    indexer.wait_for_committed_offset(&documents, 1, 10);
    let kfresh = scenario.configure_kfresh().policy(format!(
        "topics:
  {cases}: {{owner: case-platform, ordering: {{sequenceField: version}}}}
  {invoices}: {{owner: billing, key: {{required: true}}}}
  {documents}:
    owner: case-platform
    consumers:
      indexer:
        groupId: {indexer}
        owner: search
        freshness: 20s
        labels: {{tier: gold}}
        runbookUrl: https://wiki.example.com/indexer
  {parcels}:
    owner: healthy
    key: {{required: true}}
    ordering: {{sequenceField: version}}
    consumers: {{tracker: {{groupId: {tracker}, commitInterval: 30s}}}}"
    ));
    let (first, second) = (kfresh.clone().start(), kfresh.start());
    let pipeline = AlertPipeline::for_replicas(&[&first, &second]);

    cases.send([
        build_event("case", 40, "Opened"),
        build_event("case", 42, "Closed"),
    ]);
    let _keyless = invoices.produce_at_rate(10.0, |_| Record::keyless());
    documents.append_records(1, 5);

    let gap = pipeline.wait_for_first_alert("case-platform-pager");
    assert_eq!(gap["labels"]["topic"], cases.name);
    let null_keys = pipeline.wait_for_first_alert("billing-pager");
    assert_eq!(null_keys["labels"]["topic"], invoices.name);
    let stall = pipeline.wait_for_first_alert("search-pager");
    assert_eq!(stall["labels"]["consumer_group"], indexer.name);
    assert_eq!(stall["labels"]["tier"], "gold");
    let annotations = &stall["annotations"];
    assert_eq!(
        annotations["runbook_url"],
        "https://wiki.example.com/indexer"
    );
    assert_eq!(annotations["cause"], "stuck_record");

    pipeline
        .prometheus
        .wait_for_firing_alert("KafkaConsumerStale");
    pipeline.wait_for_pending_notifications();
    assert_eq!(
        pipeline.list_received_alerts("case-platform-pager"),
        ["KafkaSequenceGap firing"]
    );
    assert_eq!(
        pipeline.list_received_alerts("billing-pager"),
        ["KafkaNullKeys firing"]
    );
    assert_eq!(
        pipeline.list_received_alerts("search-pager"),
        ["KafkaConsumerStalled firing"]
    );
    for receiver in ["healthy-pager", "healthy-tickets", "search-tickets"] {
        assert_eq!(
            pipeline.list_received_alerts(receiver),
            [""; 0],
            "{receiver}"
        );
    }

    stalled_consumer.resume();
    wait_for("the stall to resolve", || {
        let received = pipeline.list_received_alerts("search-pager");
        received
            .into_iter()
            .find(|alerts| alerts.contains("KafkaConsumerStalled resolved"))
    });
}

#[test]
fn stall_after_stale_alert_does_not_notify_again() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    let indexer = scenario.register_group("indexer");
    indexer.commit(&orders, 0, 0);
    let policy = format!("groups: {{{indexer}: {{owner: search, freshness: 2s}}}}");
    let kfresh = scenario
        .configure_kfresh()
        .window("20s")
        .policy(policy)
        .start();
    let pipeline = AlertPipeline::for_replicas(&[&kfresh]);

    orders.append_records(0, 10);
    pipeline
        .prometheus
        .wait_for_firing_alert("KafkaConsumerStalled");
    pipeline.wait_for_pending_notifications();
    assert_eq!(
        pipeline.list_received_alerts("search-pager"),
        ["KafkaConsumerStale firing"]
    );
}

#[test]
fn late_pipeline_notifies_only_the_owner_of_the_blamed_stage_once() {
    let scenario = Scenario::new();
    let [raw, valid, priced] =
        ["raw", "valid", "priced"].map(|name| scenario.create_topic(name, 1));
    let [validator, pricer, loader] =
        ["validator", "pricer", "loader"].map(|name| scenario.register_group(name));
    let first = Forwarder::start(&scenario, &validator, &raw, Some(&valid));
    let _second = Forwarder::start(&scenario, &pricer, &valid, Some(&priced));
    let sink = Forwarder::start(&scenario, &loader, &priced, None);
    let _traffic = raw.produce_at_rate(5.0, |index| Record::keyed(index.to_string()));
    loader.wait_for_committed_offset(&priced, 0, 1);
    let policy = format!(
        "defaults: {{freshness: 1h}}
groups:
  {validator}: {{owner: search, outputTopics: {valid}}}
  {pricer}: {{owner: healthy, outputTopics: {priced}}}
  {loader}: {{owner: billing, endToEndFreshness: 10s}}"
    );
    let kfresh = scenario.configure_kfresh().window("20s").policy(policy);
    let (first_replica, second_replica) = (kfresh.clone().start(), kfresh.start());
    let pipeline = AlertPipeline::for_replicas(&[&first_replica, &second_replica]);
    let list_firing_notifications = |receiver: &str| {
        let mut notifications = pipeline.list_received_alerts(receiver);
        notifications.retain(|alerts| alerts.contains("firing"));
        notifications
    };

    first.set_paused(true);
    let alert = pipeline.wait_for_first_alert("search-pager");
    assert_eq!(alert["labels"]["consumer_group"], validator.name);
    assert!(get_string(&alert["annotations"]["summary"]).contains("is delaying its pipeline"));
    pipeline
        .prometheus
        .wait_for_firing_alert("KafkaConsumerStalled");
    pipeline.wait_for_pending_notifications();
    first.set_paused(false);
    pipeline
        .prometheus
        .wait_for_result(r#"absent(ALERTS{alertname=~"Kafka.+"})"#);
    pipeline.wait_for_pending_notifications();
    assert_eq!(list_firing_notifications("billing-pager"), [""; 0]);

    sink.set_paused(true);
    let alert = pipeline.wait_for_first_alert("billing-pager");
    assert_eq!(alert["labels"]["consumer_group"], loader.name);
    assert_eq!(
        list_firing_notifications("search-pager"),
        ["KafkaConsumerStale firing"]
    );
    for receiver in [
        "healthy-pager",
        "healthy-tickets",
        "search-tickets",
        "billing-tickets",
    ] {
        assert_eq!(
            pipeline.list_received_alerts(receiver),
            [""; 0],
            "{receiver}"
        );
    }
}

#[test]
fn unavailable_partitions_notify_platform_once() {
    let kafka = Kafka::builder()
        .brokers(3)
        .property("min.insync.replicas", "2")
        .start();
    let scenario = Scenario::on(&kafka);
    let replicated = scenario.create_topic_with_replicas("replicated", &[&[1, 2, 3], &[2, 3, 1]]);
    let leaderless = scenario.create_topic_with_replicas("leaderless", &[&[3]]);
    // The effective `min.insync.replicas` of `unaffected` is 1, the replica count.
    let unaffected = scenario.create_topic_with_replicas("unaffected", &[&[1]]);
    let groups = Vec::from_iter((0..12).map(|index| scenario.register_group(&format!("g{index}"))));
    for group in &groups {
        group.commit_partition_offsets(&replicated, [0, 0]);
    }
    let mut poller = TestPoller::connect(scenario.brokers());
    let healthy =
        poller.wait_for_poll(|poll| poll.is_complete() && poll.groups.len() >= groups.len());
    let kfresh = scenario.configure_kfresh().interval("1s").start();
    let pipeline = AlertPipeline::for_replicas(&[&kfresh]);
    let total = select_metric("kfresh_unavailable_partitions");
    let by_topic = || select_metric("kfresh_topic_unavailable_partitions");
    kfresh.wait_for_value(&total, 0.0);

    // Two replicas remain in sync, as in a rolling restart.
    kafka.stop(2);
    kfresh.wait_for_value(&select_metric("kfresh_brokers"), 2.0);
    kfresh.assert_for_duration(secs(3), |scrape| scrape.assert_eq(&total, 0.0));
    assert_eq!(pipeline.list_received_alerts("platform-pager"), [""; 0]);

    kafka.stop(3);
    let scrape = kfresh.wait_for_value(&total, 9.0);
    let under_min_isr = || by_topic().label("reason", "under_min_isr");
    scrape.assert_eq(&under_min_isr().topic(&replicated), 2.0);
    scrape.assert_eq(&under_min_isr().topic("__consumer_offsets"), 6.0);
    scrape.assert_eq(
        &by_topic().topic(&leaderless).label("reason", "no_leader"),
        1.0,
    );
    scrape.assert_series_absent(&by_topic().topic(&unaffected));
    let degraded = poller.wait_for_poll(|poll| {
        (poll.groups.iter()).all(|group| group.offsets_partition_outage.is_some())
    });
    for group in &groups {
        let [before, after] =
            [&healthy, &degraded].map(|poll| find_group(poll, &group.name).unwrap());
        let (partition, unavailability) = after.offsets_partition_outage.unwrap();
        let expected = Unavailability::UnderMinIsr {
            in_sync: 1,
            min_in_sync: 2,
        };
        assert_eq!(
            (before.offsets_partition_outage, unavailability),
            (None, expected)
        );
        // A group's coordinator is the leader of its offsets partition.
        let offsets_topic = healthy.offsets_topic.as_ref().unwrap();
        assert_eq!(
            offsets_topic.partitions[partition.as_index()].leader,
            before.coordinator
        );
    }
    let alert = pipeline.wait_for_first_alert("platform-pager");
    let description = get_string(&alert["annotations"]["description"]);
    assert!(description.contains(&replicated.name), "{description}");
    pipeline.wait_for_pending_notifications();
    assert_eq!(
        pipeline.list_received_alerts("platform-pager"),
        ["KafkaPartitionUnavailable firing"]
    );

    kafka.restart(3);
    kfresh
        .wait_for_value(&total, 0.0)
        .assert_series_absent(&by_topic());
}

#[test]
fn partition_lag_above_max_lag_notifies_with_partition_number() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 4);
    let indexer = scenario.register_group("indexer");
    orders.append_records(2, 1000);
    indexer.commit_partition_offsets(&orders, [0; 4]);
    let policy = format!("groups: {{{indexer}: {{owner: search, maxLag: 500}}}}");
    // The mean lag is below `maxLag`, and the 1h window prevents a stall alert from inhibiting the
    // lag alert.
    let kfresh = scenario
        .configure_kfresh()
        .window("1h")
        .policy(policy)
        .start();
    let pipeline = AlertPipeline::for_replicas(&[&kfresh]);

    let alert = pipeline.wait_for_first_alert("search-pager");
    assert_eq!(alert["labels"]["alertname"], "KafkaPartitionLagHigh");
    let description = &alert["annotations"]["description"];
    assert_eq!(description, "Partition 2 is 1000 offsets behind.");
}

#[test]
fn gap_and_stall_notify_once_across_missed_scrape_and_restart() {
    let scenario = Scenario::new();
    let cases = scenario.create_topic("cases", 1);
    let indexer = scenario.register_group("indexer");
    cases.send([build_event("case", 1, "Opened")]);
    indexer.commit(&cases, 0, 1);
    let policy = format!(
        "topics:
  {cases}:
    owner: case-platform
    ordering: {{sequenceField: version}}
    consumers: {{indexer: {{groupId: {indexer}, owner: search}}}}"
    );
    let mut kfresh = scenario.configure_kfresh().policy(policy).start();
    let pipeline = AlertPipeline::for_replicas(&[&kfresh]);
    let prometheus = &pipeline.prometheus;
    prometheus.wait_for_result("kfresh_producer_events_total == 1");

    cases.send([build_event("case", 3, "NeverSeenBefore")]);
    pipeline.wait_for_first_alert("case-platform-pager");
    pipeline.wait_for_first_alert("search-pager");

    kfresh.send_signal("STOP");
    prometheus.wait_for_firing_alert("KfreshDown");
    kfresh.send_signal("CONT");
    prometheus.wait_for_result("kfresh_up == 1");

    kfresh.terminate();
    prometheus.wait_for_result("up == 0");
    kfresh.restart();
    prometheus.wait_for_result("kfresh_sequence_gaps_total == 1");
    prometheus.wait_for_result(r#"kfresh_consumer_status{status="stopped"}"#);
    pipeline.wait_for_pending_notifications();

    assert_eq!(
        pipeline.list_received_alerts("case-platform-pager"),
        ["KafkaSequenceGap firing"]
    );
    assert_eq!(
        pipeline.list_received_alerts("search-pager"),
        ["KafkaConsumerStalled firing"]
    );
    // `ALERTS_FOR_STATE` is the activation time, so it changes if an alert fires again.
    let activation_changes =
        prometheus.query(r#"changes(ALERTS_FOR_STATE{alertname=~"Kafka.+"}[1h])"#);
    let activation_changes: Vec<_> = activation_changes.iter().map(|alert| alert.value).collect();
    assert_eq!(activation_changes, [0.0, 0.0]);
}

#[test]
fn kafka_outage_notifies_platform_and_resolves_no_alert() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    let indexer = scenario.register_group("indexer");
    orders.append_records(0, 10);
    indexer.commit(&orders, 0, 5);
    let proxy = Proxy::start(scenario.brokers());
    let policy = format!("groups: {{{indexer}: {{owner: search}}}}");
    let kfresh = scenario.configure_kfresh().brokers(&proxy.bootstrap());
    let kfresh = kfresh.policy(policy).start();
    let pipeline = AlertPipeline::for_replicas(&[&kfresh]);
    pipeline.wait_for_first_alert("search-pager");

    proxy.refuse_connections();
    let blind = pipeline.wait_for_first_alert("platform-pager");
    assert_eq!(blind["labels"]["alertname"], "KfreshBlind");
    pipeline
        .prometheus
        .wait_for_result("absent(kfresh_consumer_max_lag)");
    pipeline.wait_for_pending_notifications();

    proxy.clear_faults();
    pipeline
        .prometheus
        .wait_for_result(r#"kfresh_consumer_status{status="stopped"}"#);
    pipeline.wait_for_pending_notifications();
    assert_eq!(
        pipeline.list_received_alerts("search-pager"),
        ["KafkaConsumerStalled firing"]
    );
}
