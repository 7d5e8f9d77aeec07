//! One test's topics and groups, isolated from other tests by a name prefix.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::admin::{Admin, new_assigned_topic, new_topic};
use super::consumer::ConsumerBuilder;
use super::java::build_java_command;
use super::kafka::Kafka;
use super::kfresh::{Kfresh, KfreshBuilder};
use super::process::{Process, TempDirectory};
use super::producer::{Producer, Record};
use super::scrape::{Selector, select_metric};
use super::time::{BackgroundTask, millis, wait_until};

/// A test scenario, which deletes its topics and groups on drop, unless the cluster is private.
pub struct Scenario {
    kafka: Arc<Kafka>,
    prefix: String,
    temp_directory: OnceLock<TempDirectory>,
    producer: Arc<OnceLock<Producer>>,
    topics: Mutex<Vec<String>>,
    groups: Mutex<Vec<String>>,
}

impl Scenario {
    /// A scenario on the shared broker.
    pub fn new() -> Self {
        Self::on(&Kafka::get_shared_cluster())
    }

    pub fn on(kafka: &Arc<Kafka>) -> Self {
        Self {
            kafka: kafka.clone(),
            prefix: format!("t{:08x}-", fastrand::u32(..)),
            temp_directory: OnceLock::new(),
            producer: Arc::default(),
            topics: Mutex::default(),
            groups: Mutex::default(),
        }
    }

    pub fn kafka(&self) -> &Arc<Kafka> {
        &self.kafka
    }

    pub fn brokers(&self) -> &str {
        self.kafka.bootstrap()
    }

    pub fn admin(&self) -> &Admin {
        self.kafka.admin()
    }

    /// Prefixes a topic or group name. `qualify_name("*")` is a glob that matches all of them.
    pub fn qualify_name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Writes a temporary file and returns its path.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.temp_directory
            .get_or_init(TempDirectory::new)
            .write_file(name, content)
    }

    pub fn create_topic(&self, name: &str, partitions: i32) -> Topic {
        self.create_topic_with_config(name, partitions, &[])
    }

    pub fn create_topic_with_config(
        &self,
        name: &str,
        partitions: i32,
        configs: &[(&str, &str)],
    ) -> Topic {
        let name = self.qualify_name(name);
        self.admin()
            .create_topics(&[new_topic(&name, partitions, configs)]);
        self.register_topic(name)
    }

    /// Creates a topic with one replica list per partition. The first replica is the leader.
    pub fn create_topic_with_replicas(&self, name: &str, replicas: &[&[i32]]) -> Topic {
        let name = self.qualify_name(name);
        self.admin()
            .create_topics(&[new_assigned_topic(&name, replicas)]);
        self.register_topic(name)
    }

    fn register_topic(&self, name: String) -> Topic {
        let mut topics = self.topics.lock().unwrap();
        // A recreated topic needs a new producer: the old one cached the deletion.
        let producer = if topics.contains(&name) {
            Arc::default()
        } else {
            topics.push(name.clone());
            self.producer.clone()
        };
        Topic {
            name,
            admin: self.admin().clone(),
            producer,
        }
    }

    /// Returns a group handle. Kafka creates the group on its first commit or member.
    pub fn register_group(&self, name: &str) -> Group {
        let name = self.qualify_name(name);
        self.groups.lock().unwrap().push(name.clone());
        Group {
            name,
            admin: self.admin().clone(),
        }
    }

    /// Creates a producer with extra librdkafka `properties`, such as a codec or partitioner.
    pub fn create_producer(&self, properties: &[(&str, &str)]) -> Producer {
        Producer::new(self.brokers(), properties)
    }

    /// Creates a producer that is ready for [`Producer::begin_transaction`].
    pub fn create_transactional_producer(&self, properties: &[(&str, &str)]) -> Producer {
        Producer::transactional(self.brokers(), properties)
    }

    /// Scopes kfresh to this scenario's topics and groups, with a 500 ms interval and 5 s window.
    pub fn configure_kfresh(&self) -> KfreshBuilder {
        Kfresh::builder()
            .brokers(self.brokers())
            .interval("500ms")
            .window("5s")
            .env("KFRESH_INCLUDE_TOPICS", self.qualify_name("*"))
            .env("KFRESH_INCLUDE_GROUPS", self.qualify_name("*"))
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        // A private cluster's data is deleted with it, and its brokers may be killed or suspended.
        if self.kafka.is_private() {
            return;
        }
        let admin = self.kafka.admin();
        let _ = admin.request_deletion(self.topics.get_mut().unwrap());
        for group in self.groups.get_mut().unwrap() {
            let _ = admin.request_group_deletion(group);
        }
    }
}

/// A topic of a scenario. `Display` writes its full name.
#[derive(Clone)]
pub struct Topic {
    pub name: String,
    admin: Admin,
    producer: Arc<OnceLock<Producer>>,
}

impl Topic {
    /// Appends `count` records to `partition`, with keys unique to that partition.
    pub fn append_records(&self, partition: i32, count: usize) {
        self.send(
            (0..count).map(|n| Record::keyed(format!("key-{partition}-{n}")).partition(partition)),
        );
    }

    /// Appends records with Java's murmur2 partitioner and waits for acknowledgement.
    pub fn send(&self, records: impl IntoIterator<Item = Record>) {
        let properties = [("partitioner", "murmur2_random")];
        let create = || Producer::new(self.admin.get_bootstrap_servers(), &properties);
        self.producer.get_or_init(create).send(self, records);
    }

    /// Appends `make_record(0)`, `make_record(1)`, ... at `per_second`, until the task is dropped.
    pub fn produce_at_rate(
        &self,
        per_second: f64,
        mut make_record: impl FnMut(u64) -> Record + Send + 'static,
    ) -> BackgroundTask {
        let topic = self.clone();
        let started_at = Instant::now();
        let mut sent = 0;
        BackgroundTask::spawn_periodic(millis(50), move || {
            let target_count = (started_at.elapsed().as_secs_f64() * per_second) as u64;
            topic.send((sent..target_count).map(&mut make_record));
            sent = target_count;
        })
    }

    pub fn fetch_end_offset(&self, partition: i32) -> i64 {
        self.admin.fetch_end_offset(&self.name, partition)
    }

    pub fn fetch_start_offset(&self, partition: i32) -> i64 {
        self.admin.fetch_start_offset(&self.name, partition)
    }

    /// Waits for the high watermark to reach `offset`. A transaction's control record is appended
    /// after its commit returns.
    pub fn wait_for_end_offset(&self, partition: i32, offset: i64) {
        wait_until("the high watermark", || {
            self.fetch_end_offset(partition) >= offset
        });
    }

    pub fn add_partitions(&self, partitions: i32) {
        self.admin.add_partitions(&self.name, partitions);
    }

    pub fn delete_records(&self, partition: i32, before: i64) {
        self.admin.delete_records(&self.name, partition, before);
    }

    pub fn delete(&self) {
        self.admin.delete_topic(&self.name);
    }

    /// Selects the series of metric `name` for this topic.
    pub fn select_metric(&self, name: &str) -> Selector {
        select_metric(name).topic(self)
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A consumer group of a scenario. `Display` writes its full name.
#[derive(Clone)]
pub struct Group {
    pub name: String,
    admin: Admin,
}

impl Group {
    /// Commits as a non-member, which allows any `offset` but requires an empty group.
    pub fn commit(&self, topic: &Topic, partition: i32, offset: i64) {
        self.admin
            .commit_offsets(&self.name, &topic.name, &[(partition, offset)]);
    }

    /// Commits one offset for each partition, from partition 0 up.
    pub fn commit_partition_offsets(&self, topic: &Topic, offsets: impl IntoIterator<Item = i64>) {
        let offsets: Vec<_> = (0..).zip(offsets).collect();
        self.admin.commit_offsets(&self.name, &topic.name, &offsets);
    }

    pub fn fetch_committed_offset(&self, topic: &Topic, partition: i32) -> Option<i64> {
        self.admin
            .fetch_committed_offset(&self.name, &topic.name, partition)
    }

    pub fn wait_for_committed_offset(&self, topic: &Topic, partition: i32, offset: i64) {
        wait_until("a commit", || {
            self.fetch_committed_offset(topic, partition) >= Some(offset)
        });
    }

    /// Returns a builder for a librdkafka member of this group.
    pub fn configure_consumer(&self, topic: &Topic) -> ConsumerBuilder {
        ConsumerBuilder::new(self.admin.get_bootstrap_servers(), &self.name, &topic.name)
    }

    /// Starts Kafka's Java share consumer with default settings. It logs each record's value.
    pub fn spawn_share_consumer(&self, topic: &Topic) -> Process {
        let class = "org.apache.kafka.tools.consumer.ConsoleShareConsumer";
        let mut command = build_java_command(&["-Xmx128m"], class);
        command.args(["--bootstrap-server", self.admin.get_bootstrap_servers()]);
        Process::spawn(command.args(["--group", &self.name, "--topic", &topic.name]))
    }

    pub fn delete(&self) {
        self.admin.delete_group(&self.name);
    }

    /// Selects the series of metric `name` for this group.
    pub fn select_metric(&self, name: &str) -> Selector {
        select_metric(name).group(self)
    }

    /// The series that is 1 while this group has the given status.
    pub fn select_status(&self, status: &str) -> Selector {
        self.select_metric("kfresh_consumer_status")
            .label("status", status)
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
