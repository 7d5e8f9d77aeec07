//! The oldest supported Kafka release, which needs ZooKeeper.

use std::net::TcpStream;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::LAG;
use crate::harness::java::Distribution;
use crate::harness::kfresh::Kfresh;
use crate::harness::process::{
    Process, TempDirectory, find_free_address, find_free_port, run_command,
};
use crate::harness::producer::{Producer, Record};
use crate::harness::scrape::select_metric;
use crate::harness::time::{millis, now, to_timestamp, wait_until};

const OLDEST_VERSION: &str = "1.1.1";

#[test]
fn oldest_supported_broker_reports_lag_members_freshness_and_retention() {
    let distribution = Distribution::resolve(OLDEST_VERSION);
    let build_command = |class: &str, args: &str| {
        let mut command = distribution.build_jvm_command(&["-Xmx384m"], class);
        command.args(args.split(' '));
        command
    };
    let directory = TempDirectory::new();
    let (path, zookeeper_port) = (directory.path().display(), find_free_port());
    let (zookeeper, broker, sasl_listener) = (
        format!("127.0.0.1:{zookeeper_port}"),
        find_free_address(),
        find_free_address(),
    );
    let config = format!(
        "dataDir={path}/zookeeper\nclientPort={zookeeper_port}\nclientPortAddress=127.0.0.1"
    );
    let config = directory.write_file("zookeeper.properties", config);
    let _zookeeper = Process::spawn(&mut build_command(
        "org.apache.zookeeper.server.ZooKeeperServerMain",
        &config,
    ));
    wait_until("ZooKeeper to listen", || {
        TcpStream::connect(&zookeeper).is_ok()
    });
    let config = format!(
        "zookeeper.connect={zookeeper}\nzookeeper.session.timeout.ms=60000\nlog.dirs={path}/kafka\n\
         listeners=PLAINTEXT://{broker},SASL_PLAINTEXT://{sasl_listener}\n\
         sasl.enabled.mechanisms=PLAIN\nlistener.name.sasl_plaintext.plain.sasl.jaas.config=\
         org.apache.kafka.common.security.plain.PlainLoginModule required user_monitor=\"secret\";\n\
         offsets.topic.replication.factor=1\noffsets.topic.num.partitions=2\n\
         group.initial.rebalance.delay.ms=0\nlog.cleaner.enable=false"
    );
    let config = directory.write_file("kafka.properties", config);
    let _kafka = Process::spawn(&mut build_command("kafka.Kafka", &config));
    wait_until("Kafka to listen", || TcpStream::connect(&broker).is_ok());
    let args = format!("--broker-list {broker} --topic orders --message-send-max-retries 100");
    run_command(
        &mut build_command("kafka.tools.ConsoleProducer", &args),
        "record\n".repeat(100).as_bytes(),
    )
    .assert_success();

    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", &broker)
        .set("group.id", "billing")
        .set("enable.auto.commit", "false")
        .create()
        .unwrap();
    consumer.subscribe(&["orders"]).unwrap();
    wait_until("an assignment", || {
        consumer.poll(millis(100));
        consumer.assignment().unwrap().count() == 1
    });
    let mut offsets = TopicPartitionList::new();
    offsets
        .add_partition_offset("orders", 0, Offset::Offset(58))
        .unwrap();
    consumer.commit(&offsets, CommitMode::Sync).unwrap();

    let properties = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=monitor\nsasl.password=secret";
    let kfresh = Kfresh::builder()
        .brokers(&sasl_listener)
        .args(["-F", &directory.write_file("client.properties", properties)])
        .interval("500ms")
        .window("5s")
        .policy("topics:\n  absent:\n    consumers:\n      app: {groupId: never-ran}\n")
        .start();
    let select = |name| select_metric(name).group("billing");
    kfresh.wait_for_value(&select(LAG), 42.0);
    kfresh.wait_for_value(&select("kfresh_consumer_members"), 1.0);
    kfresh.wait_for_value(&select("kfresh_consumer_partition_assigned"), 1.0);
    kfresh.wait_for_value(&select("kfresh_consumer_unmeasured_partitions"), 0.0);
    // The default retention is 7 days.
    kfresh.wait_for_value_in_range(
        &select("kfresh_consumer_retention_headroom_seconds"),
        604_000.0,
        604_800.0,
    );
    let missing = select_metric("kfresh_consumer_status")
        .group("never-ran")
        .label("status", "missing");
    kfresh
        .wait_for_value(&missing, 1.0)
        .assert_zero_or_absent(&select_metric("kfresh_errors_total"));
    let metadata = consumer.fetch_metadata(None, millis(30_000)).unwrap();
    assert!(
        metadata
            .topics()
            .iter()
            .all(|topic| topic.name() != "absent")
    );

    // The broker converts each batch to its topic's format. Magic 0 has no timestamps.
    let written = now() - 3600.0;
    for (topic, format_version) in [("magic-0", "0.9.0"), ("magic-1", "0.10.0")] {
        let args = format!(
            "--zookeeper {zookeeper} --create --topic {topic} --partitions 4 \
             --replication-factor 1 --config message.format.version={format_version}"
        );
        run_command(&mut build_command("kafka.admin.TopicCommand", &args), b"").assert_success();
        let mut offsets = TopicPartitionList::new();
        for (partition, codec) in (0..).zip(["none", "gzip", "snappy", "lz4"]) {
            let properties = [("enable.idempotence", "false"), ("compression.type", codec)];
            let producer = Producer::new(&broker, &properties);
            for indices in [0..10, 10..20] {
                let records = indices.map(|index| {
                    let timestamp = to_timestamp(written + f64::from(index) * 60.0);
                    let record = Record::keyed(format!("key-{index}")).value([b'x'; 200]);
                    record.partition(partition).timestamp(timestamp)
                });
                producer.send(topic, records);
            }
            let offset = Offset::Offset(15);
            (offsets.add_partition_offset(topic, partition, offset)).unwrap();
        }
        consumer.commit(&offsets, CommitMode::Sync).unwrap();
        let args = ["keys", "--json", "--from-beginning", topic];
        let report = Kfresh::builder().brokers(&broker).run(&args).json();
        assert_eq!(report["traffic"]["sampled_records"], 80);
        assert_eq!(report["traffic"]["distinct_keys"], 20.0);
    }
    drop(kfresh);
    let kfresh = Kfresh::builder().brokers(&broker).interval("500ms").start();
    for partition in 0..4 {
        let age = select("kfresh_consumer_lag_seconds").topic("magic-1");
        let expected = written + 15.0 * 60.0;
        kfresh.wait_for_age(&age.partition(partition), 2000.0, &(expected..expected));
    }
}
