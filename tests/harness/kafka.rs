//! Real Apache Kafka in KRaft mode: the shared broker, private brokers and clusters.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::ensure;

use super::admin::Admin;
use super::java::{Distribution, get_kafka_version};
use super::process::{Process, TempDirectory, find_free_address, run_command};
use super::proxy::register_plaintext;
use super::time::{WAIT_TIMEOUT, retry_until_ok};

const CLUSTER_ID: &str = "a2ZyZXNoLXRlc3RzLTAwMQ";
/// The node id of a cluster's controller. Brokers count from 1.
const CONTROLLER: i32 = 0;

/// Small internal topics, frequent log cleanup, and no retention, since tests backdate records.
const DEFAULTS: &str = "\
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
offsets.topic.num.partitions=6
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
share.coordinator.state.topic.num.partitions=2
group.initial.rebalance.delay.ms=0
group.max.session.timeout.ms=86400000
group.min.session.timeout.ms=1000
group.consumer.heartbeat.interval.ms=500
group.consumer.min.heartbeat.interval.ms=500
group.streams.topology.description.plugin.class=org.apache.kafka.server.streams.InMemoryTopologyDescriptionPlugin
log.initial.task.delay.ms=0
log.retention.check.interval.ms=1000
log.retention.ms=-1
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=16777216
log.index.size.max.bytes=65536
log.segment.delete.delay.ms=1000
";

/// Takes the address of a listener, and returns that of a relay to it.
type StartRelay = dyn Fn(&str) -> String;

pub struct KafkaBuilder {
    distribution: Distribution,
    brokers: i32,
    heap_mib: u32,
    properties: String,
    listeners: Vec<(String, String)>,
    relays: Vec<(String, Box<StartRelay>)>,
    format_args: Vec<String>,
    java_options: Vec<String>,
}

impl KafkaBuilder {
    /// A `count` above 1 creates broker-only nodes 1 to `count` and a dedicated controller.
    pub fn brokers(mut self, count: i32) -> Self {
        self.brokers = count;
        self
    }

    /// Runs a release other than `KFRESH_TEST_KAFKA_VERSION`, or one with plugins.
    pub fn distribution(mut self, distribution: Distribution) -> Self {
        self.distribution = distribution;
        self
    }

    pub fn heap_mib(mut self, mib: u32) -> Self {
        self.heap_mib = mib;
        self
    }

    /// Sets a property on every node, overriding `DEFAULTS`.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.properties += &format!("{name}={}\n", value.replace('\n', "\\n"));
        self
    }

    /// Adds a listener, such as `("SCRAM", "SASL_PLAINTEXT")`; see [`Kafka::get_listener_address`].
    /// The `PLAINTEXT` listener always exists, for the harness.
    pub fn listener(mut self, name: &str, protocol: &str) -> Self {
        self.listeners.push((name.into(), protocol.into()));
        self
    }

    /// Makes each broker advertise a relay in place of `listener`.
    pub fn advertise_through(
        mut self,
        listener: &str,
        start_relay: impl Fn(&str) -> String + 'static,
    ) -> Self {
        self.relays.push((listener.into(), Box::new(start_relay)));
        self
    }

    /// Adds arguments to `StorageTool format`, such as `--add-scram`.
    pub fn format_args(mut self, args: &[&str]) -> Self {
        self.format_args
            .extend(args.iter().map(ToString::to_string));
        self
    }

    pub fn java_option(mut self, option: &str) -> Self {
        self.java_options.push(option.into());
        self
    }

    /// Starts every node and waits until the group coordinator is available.
    pub fn start(self) -> Arc<Kafka> {
        // Serializes startup, since concurrent JVM starts would starve running tests of CPU.
        static STARTING: Mutex<()> = Mutex::new(());
        let _guard = STARTING.lock();
        let kafka = self.format();
        kafka.start_nodes_and_coordinator();
        kafka
    }

    /// Allocates addresses and formats storage. [`Kafka::start_nodes_and_coordinator`] starts the nodes.
    pub fn format(self) -> Arc<Kafka> {
        let temp_directory = TempDirectory::new();
        let controller_address = find_free_address();
        let controller = if self.brokers == 1 { 1 } else { CONTROLLER };
        let nodes: BTreeMap<_, _> = (controller..=self.brokers)
            .map(|id| {
                (
                    id,
                    self.format_node(id, (controller, &controller_address), &temp_directory),
                )
            })
            .collect();
        let mut java_options = self.java_options;
        java_options.push(format!("-Xmx{}m", self.heap_mib));
        let admin = Admin::new(&join_addresses(&nodes, "PLAINTEXT"));
        register_plaintext(admin.get_bootstrap_servers());
        Arc::new(Kafka {
            distribution: Some(self.distribution),
            admin,
            nodes,
            java_options,
            temp_directory: Some(temp_directory),
        })
    }

    fn format_node(
        &self,
        id: i32,
        controller: (i32, &str),
        temp_directory: &TempDirectory,
    ) -> Node {
        let mut listeners = BTreeMap::<String, String>::new();
        let mut advertised = BTreeMap::new();
        let mut roles = Vec::new();
        let mut config = DEFAULTS.to_owned();
        if id != CONTROLLER {
            roles.push("broker");
            listeners.extend(
                self.listeners
                    .iter()
                    .map(|(name, _)| (name.clone(), find_free_address())),
            );
            advertised = listeners.clone();
            for (name, start_relay) in &self.relays {
                advertised.insert(name.clone(), start_relay(&listeners[name]));
            }
            config += &format!("advertised.listeners={}\n", join_pairs(&advertised, "://"));
        }
        if id == controller.0 {
            roles.push("controller");
            listeners.insert("CONTROLLER".into(), controller.1.into());
        }
        let protocols = join_pairs(&self.listeners.iter().cloned().collect(), ":");
        let replicas = self.brokers.min(3);
        config += &[
            format!("node.id={id}"),
            format!("process.roles={}", roles.join(",")),
            format!("controller.quorum.voters={}@{}", controller.0, controller.1),
            format!("listeners={}", join_pairs(&listeners, "://")),
            format!("listener.security.protocol.map=CONTROLLER:PLAINTEXT,{protocols}"),
            format!("log.dirs={}/data-{id}", temp_directory.path().display()),
            format!("offsets.topic.replication.factor={replicas}"),
            format!("transaction.state.log.replication.factor={replicas}"),
            self.properties.clone(),
        ]
        .join("\n");
        let config = temp_directory.write_file(&format!("node-{id}.properties"), config);

        let mut args = vec!["format", "-t", CLUSTER_ID, "-c", &config];
        args.extend(self.format_args.iter().map(String::as_str));
        let mut command = self
            .distribution
            .build_jvm_command(&[], "kafka.tools.StorageTool");
        run_command(command.args(args), b"").assert_success();
        Node {
            config,
            listeners: advertised,
            process: Mutex::new(None),
        }
    }
}

fn join_pairs(pairs: &BTreeMap<String, String>, separator: &str) -> String {
    let pairs = pairs
        .iter()
        .map(|(name, value)| format!("{name}{separator}{value}"));
    pairs.collect::<Vec<_>>().join(",")
}

fn join_addresses(nodes: &BTreeMap<i32, Node>, listener: &str) -> String {
    let addresses = nodes
        .values()
        .filter_map(|node| node.listeners.get(listener).cloned());
    addresses.collect::<Vec<_>>().join(",")
}

struct Node {
    config: String,
    listeners: BTreeMap<String, String>,
    process: Mutex<Option<Process>>,
}

pub struct Kafka {
    /// `None` if another process runs the nodes.
    distribution: Option<Distribution>,
    admin: Admin,
    nodes: BTreeMap<i32, Node>,
    java_options: Vec<String>,
    temp_directory: Option<TempDirectory>,
}

impl Kafka {
    /// The broker that all tests of this process share: `KFRESH_TEST_BROKERS`, or else one that
    /// starts on first use.
    pub fn get_shared_cluster() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Kafka>> = LazyLock::new(|| {
            let private = |_| Kafka::builder().heap_mib(1536).start();
            env::var("KFRESH_TEST_BROKERS")
                .map_or_else(private, |brokers| Kafka::from_address(&brokers))
        });
        SHARED.clone()
    }

    /// An external cluster, whose brokers cannot be killed or suspended.
    pub fn from_address(brokers: &str) -> Arc<Self> {
        let admin = Admin::new(brokers);
        register_plaintext(brokers);
        Arc::new(Self {
            distribution: None,
            admin,
            nodes: BTreeMap::new(),
            java_options: Vec::new(),
            temp_directory: None,
        })
    }

    /// Builds a private cluster, for tests that inject faults or need other settings.
    pub fn builder() -> KafkaBuilder {
        KafkaBuilder {
            distribution: Distribution::resolve(&get_kafka_version()),
            brokers: 1,
            heap_mib: 384,
            properties: String::new(),
            listeners: vec![("PLAINTEXT".into(), "PLAINTEXT".into())],
            relays: Vec::new(),
            format_args: Vec::new(),
            java_options: Vec::new(),
        }
    }

    /// Whether this process runs the nodes, whose data is then deleted on exit.
    pub fn is_private(&self) -> bool {
        !self.nodes.is_empty()
    }

    /// The plaintext addresses, comma-separated.
    pub fn bootstrap(&self) -> &str {
        self.admin.get_bootstrap_servers()
    }

    /// The addresses of a listener added with [`KafkaBuilder::listener`], comma-separated.
    pub fn get_listener_address(&self, name: &str) -> String {
        join_addresses(&self.nodes, name)
    }

    pub fn admin(&self) -> &Admin {
        &self.admin
    }

    /// Starts every node, without creating `__consumer_offsets`.
    pub fn start_nodes(&self) {
        self.nodes.keys().for_each(|&id| self.launch_node(id));
        self.nodes
            .keys()
            .filter(|&&id| id != CONTROLLER)
            .for_each(|&id| self.wait_for_broker_readiness(id));
    }

    pub fn start_nodes_and_coordinator(&self) {
        self.start_nodes();
        // FindCoordinator creates `__consumer_offsets`, and OffsetFetch retries until it loads.
        self.admin
            .fetch_committed_offset("warm-up", "__consumer_offsets", 0);
    }

    /// Kills broker `id` with SIGKILL.
    pub fn kill(&self, id: i32) {
        *self.nodes[&id].process.lock().unwrap() = None;
    }

    /// Sends SIGTERM for a controlled shutdown, which first moves partition leadership.
    pub fn stop(&self, id: i32) {
        self.with_process(id, |process| {
            process.send_signal("TERM");
            process.wait_for_exit();
        });
    }

    /// Suspends broker `id` with SIGSTOP. Its sockets stay open and accept connections.
    pub fn suspend_broker(&self, id: i32) {
        self.with_process(id, |process| process.send_signal("STOP"));
    }

    pub fn resume_broker(&self, id: i32) {
        self.with_process(id, |process| process.send_signal("CONT"));
    }

    /// Kills broker `id` if it is running, and starts it with the same data and ports.
    pub fn restart(&self, id: i32) {
        self.kill(id);
        self.launch_node(id);
        self.wait_for_broker_readiness(id);
    }

    /// Returns `log.dirs` of node `id`.
    pub fn get_log_directory(&self, id: i32) -> PathBuf {
        let directory = self.temp_directory.as_ref().expect("a private cluster");
        directory.path().join(format!("data-{id}"))
    }

    /// Returns the log of node `id` since its last start, at level WARN and above.
    pub fn read_logs(&self, id: i32) -> String {
        self.with_process(id, |process| process.read_logs())
    }

    /// Returns the CPU time of all nodes.
    pub fn read_cpu_seconds(&self) -> f64 {
        let read_node = |&id| self.with_process(id, |process| process.read_cpu_seconds());
        self.nodes.keys().map(read_node).sum()
    }

    fn with_process<T>(&self, id: i32, action: impl FnOnce(&mut Process) -> T) -> T {
        action(
            self.nodes[&id]
                .process
                .lock()
                .unwrap()
                .as_mut()
                .expect("a started node"),
        )
    }

    fn launch_node(&self, id: i32) {
        let node = &self.nodes[&id];
        let options: Vec<_> = self.java_options.iter().map(String::as_str).collect();
        let distribution = self.distribution.as_ref().expect("a private cluster");
        let process = Process::spawn(
            distribution
                .build_jvm_command(&options, "kafka.Kafka")
                .arg(&node.config),
        );
        *node.process.lock().unwrap() = Some(process);
    }

    fn wait_for_broker_readiness(&self, id: i32) {
        let admin = Admin::new(&self.nodes[&id].listeners["PLAINTEXT"]);
        let serving = retry_until_ok(WAIT_TIMEOUT * 2, || {
            self.with_process(id, Process::assert_running);
            let brokers = admin.fetch_metadata(Some(&[]))?.brokers;
            ensure!(
                brokers.iter().any(|broker| broker.node_id.0 == id),
                "broker {id} is still fenced"
            );
            Ok(())
        });
        if let Err(error) = serving {
            let logs = self.with_process(id, |process| process.read_log_tail());
            panic!("broker {id} did not start: {error}\n{logs}");
        }
    }
}
