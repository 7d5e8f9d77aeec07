//! The daemon's endpoints, signal handling and read-only access to Kafka.

use std::net::TcpListener;
use std::process::Command;

use kafka_protocol::messages::ApiKey;

use crate::harness::kfresh::Kfresh;
use crate::harness::process::{find_free_address, run_command};
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::wait_until;

#[test]
fn scrape_passes_promtool_check() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 4);
    let special_group = scenario.register_group("a \"quoted\" \\ name\nwith ü");
    let _traffic = orders.produce_at_rate(500.0, |n| match n % 10 {
        0 => Record::keyless(),
        _ => Record::keyed("hot").json(serde_json::json!({"version": 1000 * n})),
    });
    special_group.commit_partition_offsets(&orders, [0; 4]);
    let _consumer = scenario
        .register_group("billing")
        .configure_consumer(&orders)
        .start();
    let policy = format!("topics:\n  {orders}:\n    ordering:\n      sequenceField: version\n");
    let kfresh = scenario.configure_kfresh().policy(policy).start();

    kfresh.wait_for_series(&select_metric("kfresh_hot_key_ratio"));
    kfresh.wait_for_min_value(&select_metric("kfresh_sequence_gaps_total"), 1.0);
    let scrape = kfresh.wait_for_value(&special_group.select_status("stopped"), 1.0);
    let mut promtool = Command::new("promtool");
    let output =
        run_command(promtool.args(["check", "metrics"]), scrape.text.as_bytes()).assert_success();
    assert_eq!(output.stdout + &output.stderr, "");
}

#[test]
fn healthz_succeeds_immediately_and_readyz_after_failed_poll() {
    let scenario = Scenario::new();
    let proxy = Proxy::start(scenario.brokers());
    proxy.drop_requests();
    let mut kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("15s")
        .window("5m")
        .spawn();
    assert_eq!(kfresh.get("/healthz").status, 200);
    assert_eq!(kfresh.get("/readyz").status, 503);

    kfresh.wait_for_readiness();
    assert_eq!(kfresh.get("/healthz").status, 200);
    kfresh.scrape().assert_eq(&select_metric("kfresh_up"), 0.0);
}

#[test]
fn sigterm_and_sigint_exit_0_during_fetches() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    let _traffic = orders.produce_at_rate(200.0, |n| Record::keyed(n.to_string()));
    billing.commit_partition_offsets(&orders, [0; 2]);
    let policy = format!("topics:\n  {orders}:\n    ordering:\n      sequenceField: version\n");
    for signal in ["TERM", "INT"] {
        let mut kfresh = scenario.configure_kfresh().policy(&policy).start();
        kfresh.wait_for_lag_and_age(&billing);
        kfresh.send_signal(signal);
        assert_eq!(
            kfresh.process.wait_for_exit().code(),
            Some(0),
            "{}",
            kfresh.read_logs()
        );
    }
}

#[test]
fn sigterm_exits_0_during_hung_poll() {
    let scenario = Scenario::new();
    let proxy = Proxy::start(scenario.brokers());
    proxy.drop_requests();
    let mut kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("10m")
        .window("1h")
        .spawn();
    wait_until("a request", || proxy.get_traffic().requests > 0);
    assert_eq!(kfresh.terminate().code(), Some(0), "{}", kfresh.read_logs());
}

#[test]
fn daemon_sends_no_write_requests_regardless_of_client_properties() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 10);
    let _traffic = orders.produce_at_rate(200.0, |n| Record::keyed(n.to_string()));
    billing.commit_partition_offsets(&orders, [0; 2]);
    let (absent_name, own) = (scenario.qualify_name("ghost"), scenario.qualify_name("own"));
    let policy = format!(
        "topics:
  {orders}:
    ordering: {{sequenceField: version}}
  {absent_name}:
    ordering: {{sequenceField: version}}
    consumers: {{app: {{groupId: {absent_name}}}}}
"
    );
    let proxy = Proxy::start(scenario.brokers());
    let mut kfresh = (scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .policy(policy))
    .args(["-X", &format!("group.id={own}")])
    .args([
        "-X",
        "enable.auto.commit=true",
        "-X",
        "allow.auto.create.topics=true",
    ])
    .start();
    kfresh.wait_for_value(&billing.select_status("stopped"), 1.0);
    kfresh.wait_for_min_value(
        &select_metric("kfresh_read_bytes_total").label("purpose", "audit"),
        1.0,
    );
    kfresh.terminate();

    let filter_by_prefix = |names: Vec<String>| -> Vec<_> {
        names
            .into_iter()
            .filter(|name| name.starts_with(&scenario.qualify_name("")))
            .collect()
    };
    assert_eq!(
        filter_by_prefix(scenario.admin().list_topics()),
        [orders.name.as_str()]
    );
    assert_eq!(
        filter_by_prefix(scenario.admin().list_groups()),
        [billing.name.as_str()]
    );
    let writes = [
        ApiKey::Produce,
        ApiKey::OffsetCommit,
        ApiKey::JoinGroup,
        ApiKey::ConsumerGroupHeartbeat,
        ApiKey::CreateTopics,
        ApiKey::PushTelemetry,
    ];
    for api in writes {
        assert_eq!(proxy.get_traffic().count_requests(api), 0, "{api:?}");
    }
}

#[test]
fn scrape_sends_no_kafka_requests() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    billing.commit(&orders, 0, 0);
    let proxy = Proxy::start(scenario.brokers());
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("10m")
        .window("1h")
        .start();
    kfresh.wait_for_series(&billing.select_metric("kfresh_consumer_lag"));

    let before = proxy.get_traffic();
    (0..50).for_each(|_| drop(kfresh.scrape()));
    for api in [ApiKey::OffsetFetch, ApiKey::ListOffsets, ApiKey::ListGroups] {
        assert_eq!(
            proxy.get_traffic().count_requests(api),
            before.count_requests(api),
            "{api:?}"
        );
    }
}

#[test]
fn json_log_format_applies_to_every_line_during_outage() {
    let settings = Kfresh::builder()
        .brokers(&find_free_address())
        .interval("500ms");
    let mut kfresh = settings.args(["--log-format", "json"]).start();
    kfresh.terminate();

    let logs = kfresh.read_logs();
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    let lines: Vec<serde_json::Value> = logs.lines().map(parse).collect();
    let listening = lines.iter().find(|line| line["message"] == "listening");
    assert_eq!(listening.expect(&logs)["address"], kfresh.address);
}

#[test]
fn invalid_flag_or_port_in_use_exits_2_with_error() {
    let kfresh = Kfresh::builder().brokers(&find_free_address());
    let output = kfresh
        .run(&["run", "--interval", "soon"])
        .assert_exit_code(2);
    assert!(output.stderr.contains("--interval"), "{output:?}");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let output = kfresh
        .run(&["run", "--listen", &address])
        .assert_exit_code(2);
    assert!(output.stderr.contains(&address), "{output:?}");
}

#[test]
fn unspecified_ipv6_address_also_accepts_ipv4() {
    let address = find_free_address();
    let (_, port) = address.rsplit_once(':').unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfresh"));
    command.args([
        "run",
        "--brokers",
        &find_free_address(),
        "--listen",
        &format!("[::]:{port}"),
    ]);
    let _kfresh = crate::harness::process::Process::spawn(&mut command);
    wait_until("a response over IPv4", || {
        crate::harness::http::is_ok(&format!("http://{address}/healthz"))
    });
}
