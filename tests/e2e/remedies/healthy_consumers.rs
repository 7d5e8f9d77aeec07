//! Healthy consumers whose committed offset does not advance.

use std::process::Command;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, TopicPartitionList};

use super::find_destructive_advice;
use crate::harness::java::build_java_command;
use crate::harness::kfresh::Kfresh;
use crate::harness::process::Process;
use crate::harness::producer::Record;
use crate::harness::scenario::{Group, Scenario};
use crate::harness::time::{BackgroundTask, millis, wait_for, wait_until};

/// Waits for a diagnosis whose summary contains `summary`, and asserts that its remedy contains
/// `explanation` and no destructive advice.
#[track_caller]
fn assert_safe_remedy(kfresh: &Kfresh, group: &Group, summary: &str, explanation: &str) {
    let remedy = wait_for(summary, || {
        let response = kfresh.get(&format!("/api/v1/group?id={group}")).json();
        let diagnosis = &response["topics"][0]["diagnosis"];
        let remedy = diagnosis["remedy"].as_str()?;
        assert_eq!(find_destructive_advice(remedy), None, "{remedy}");
        let is_expected = diagnosis["summary"].as_str()?.contains(summary);
        is_expected.then(|| remedy.to_owned())
    });
    assert!(remedy.contains(explanation), "{remedy}");
}

#[test]
fn remedy_for_java_consumer_with_backlog_is_not_destructive() {
    let scenario = Scenario::new();
    let (topic, group) = (
        scenario.create_topic("orders", 4),
        scenario.register_group("billing"),
    );
    // Partition 3 stays empty, so it has no lag.
    let create_record = |index| Record::keyed("a").value([b'x'; 1000]).partition(index % 3);
    topic.send((0..4500).map(create_record));
    group.commit_partition_offsets(&topic, [0; 4]);
    // The pipe blocks Kafka's console consumer, so it handles about 10 records a second.
    let consumer = build_java_command(&[], "org.apache.kafka.tools.consumer.ConsoleConsumer");
    let script = r#"exec "$@" > >(while read -r; do sleep 0.1; done)"#;
    let _consumer = Process::spawn(
        Command::new("bash")
            .args(["-c", script, "bash", "java"])
            .args(consumer.get_args())
            .args(["--bootstrap-server", scenario.brokers()])
            .args(["--topic", &topic.name, "--group", &group.name]),
    );
    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_value(&group.select_metric("kfresh_consumer_members"), 1.0);
    assert_safe_remedy(&kfresh, &group, "is stuck", "one partition at a time");
}

#[test]
fn remedy_for_paused_partition_is_not_destructive() {
    let scenario = Scenario::new();
    let (topic, group) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    group.commit_partition_offsets(&topic, [0; 2]);
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", scenario.brokers())
        .set("group.id", &group.name)
        .set("auto.commit.interval.ms", "200")
        .create()
        .unwrap();
    consumer.subscribe(&[&topic.name]).unwrap();
    wait_until("an assignment", || {
        consumer.poll(millis(50));
        consumer.assignment().unwrap().count() == 2
    });
    let mut paused = TopicPartitionList::new();
    paused.add_partition(&topic.name, 1);
    consumer.pause(&paused).unwrap();
    // The list now references the partition, which would block the consumer's destructor.
    drop(paused);
    let _poller =
        BackgroundTask::spawn_periodic(millis(10), move || drop(consumer.poll(millis(10))));
    (0..2).for_each(|partition| topic.append_records(partition, 20));
    group.wait_for_committed_offset(&topic, 0, 20);
    let kfresh = scenario.configure_kfresh().start();
    assert_safe_remedy(&kfresh, &group, "Partition 1 is stuck", "pause()");
}

#[test]
fn remedy_for_open_transaction_is_not_destructive() {
    let scenario = Scenario::new();
    let (topic, group) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    topic.append_records(0, 10);
    let consumer = group.configure_consumer(&topic);
    let _consumer = consumer
        .property("isolation.level", "read_committed")
        .start();
    group.wait_for_committed_offset(&topic, 0, 10);
    let producer = scenario.create_transactional_producer(&[]);
    producer.begin_transaction();
    producer.send(&topic, [Record::keyed("a")]);
    topic.append_records(0, 10);
    let kfresh = scenario.configure_kfresh().start();
    assert_safe_remedy(&kfresh, &group, "open transaction", "read_committed");
    producer.commit_transaction();
    group.wait_for_committed_offset(&topic, 0, 21);
}
