//! Kafka outages, repeated disconnects and invalid committed offsets.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use super::{LAG, UNMEASURED};
use crate::harness::kafka::Kafka;
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::{
    BackgroundTask, WAIT_TIMEOUT, measure_interval, millis, retry_until_ok, secs,
};

#[test]
fn outage_removes_stale_series_and_daemon_reconnects() {
    let kafka = Kafka::builder().format();
    let scenario = Scenario::on(&kafka);
    let (declared, billing) = (
        scenario.register_group("declared"),
        scenario.register_group("billing"),
    );
    let policy = format!("groups:\n  {declared}:\n    owner: team\n");
    let kfresh = scenario
        .configure_kfresh()
        .interval("1s")
        .policy(policy)
        .start();
    let up = select_metric("kfresh_up");
    kfresh.scrape().assert_eq(&up, 0.0);

    kafka.start_nodes_and_coordinator();
    let orders = scenario.create_topic("orders", 1);
    let arrived = measure_interval(|| orders.append_records(0, 100));
    billing.commit(&orders, 0, 58);
    kfresh
        .wait_for_value(&billing.select_metric(LAG), 42.0)
        .assert_eq(&up, 1.0);

    kafka.stop(1);
    let down = kfresh.wait_for_series_absence(&billing.select_metric(LAG));
    down.assert_eq(&up, 0.0);
    down.assert_series_absent(&billing.select_metric("kfresh_consumer_max_lag_seconds"));
    down.assert_zero_or_absent(&billing.select_status("ok"));
    down.assert_eq(&declared.select_metric("kfresh_consumer_info"), 1.0);
    assert_eq!(kfresh.get("/healthz").status, 200);

    kafka.restart(1);
    kfresh
        .wait_for_value(&billing.select_metric(LAG), 42.0)
        .assert_eq(&up, 1.0);
    kfresh.wait_for_age(
        &billing.select_metric("kfresh_consumer_max_lag_seconds"),
        1.0,
        &arrived,
    );
}

#[test]
fn dropped_requests_are_reported_as_outage() {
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
        .start();
    kfresh.wait_for_value(&billing.select_status("ok"), 1.0);

    proxy.drop_requests();
    orders.append_records(0, 42);
    kfresh.wait_for_value(&select_metric("kfresh_up"), 0.0);
    kfresh
        .wait_for_series_absence(&billing.select_metric(LAG))
        .assert_zero_or_absent(&billing.select_status("ok"));

    proxy.clear_faults();
    kfresh.wait_for_value(&billing.select_metric(LAG), 42.0);
}

#[test]
fn negative_committed_offset_affects_only_its_group() {
    let scenario = Scenario::new();
    let (orders, broken) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("broken"),
    );
    orders.append_records(0, 100);
    let good: Vec<_> = (0..50)
        .map(|n| scenario.register_group(&format!("good-{n}")))
        .collect();
    (0..)
        .zip(&good)
        .for_each(|(commit, group)| group.commit(&orders, 0, commit));
    broken.commit(&orders, 0, -5);

    let kfresh = scenario.configure_kfresh().start();
    let scrape = kfresh.wait_for_polls(3);
    for (commit, group) in (0..).zip(&good) {
        scrape.assert_eq(&group.select_metric(LAG), f64::from(100 - commit));
    }
    scrape.assert_series_absent(&broken.select_metric(LAG));
    scrape.assert_eq(&broken.select_metric(UNMEASURED), 1.0);
    scrape.assert_eq(&broken.select_status("unknown"), 1.0);
    kfresh.wait_for_polls(1);
    let logs = kfresh.read_logs();
    let warnings: Vec<_> = logs
        .lines()
        .filter(|line| line.contains(&broken.name))
        .collect();
    assert!(
        matches!(warnings[..], [only] if only.contains("negative offset")),
        "{logs}"
    );
}

#[test]
fn extreme_committed_offsets_do_not_overflow() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 3);
    (0..3).for_each(|partition| orders.append_records(partition, 100));
    let (high, low, alternating) = (
        scenario.register_group("high"),
        scenario.register_group("low"),
        scenario.register_group("swinging"),
    );
    high.commit_partition_offsets(&orders, [i64::MAX; 3]);
    // librdkafka uses -2 and -1000 as sentinel offsets.
    low.commit_partition_offsets(&orders, [i64::MIN, -2, -1000]);
    let kfresh = scenario.configure_kfresh().start();

    for commit in [0, i64::MAX, 0, i64::MAX, i64::MIN, i64::MAX, 58] {
        alternating.commit_partition_offsets(&orders, [commit; 3]);
        let scrape = kfresh.wait_for_polls(3);
        let is_valid = |value: f64| value.is_finite() && value >= 0.0;
        assert!(
            scrape.samples.iter().all(|sample| is_valid(sample.value)),
            "{scrape}"
        );
    }
    let scrape = kfresh.wait_for_value(&alternating.select_metric("kfresh_consumer_max_lag"), 42.0);
    // The topic never has more than 300 records.
    scrape.assert_value_in_range(
        &alternating.select_metric("kfresh_consumer_records_total"),
        0.0,
        2000.0,
    );
    scrape.assert_eq(&high.select_metric("kfresh_consumer_total_lag"), 0.0);
    scrape.assert_value_in_range(
        &high.select_metric("kfresh_consumer_ahead_of_log"),
        9e18,
        f64::MAX,
    );
    scrape.assert_eq(&low.select_metric(UNMEASURED), 3.0);
}

#[test]
fn disconnects_and_aborted_scrapes_leak_no_sockets_or_memory() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 4),
        scenario.register_group("billing"),
    );
    let _traffic = orders.produce_at_rate(100.0, |n| Record::keyed(n.to_string()));
    billing.commit_partition_offsets(&orders, [0; 4]);
    let proxy = Proxy::start(scenario.brokers());
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .start();
    kfresh.wait_for_value(&billing.select_status("stopped"), 1.0);
    let measure_usage = || {
        (
            kfresh.process.count_open_sockets(),
            kfresh.process.read_resident_mib(),
        )
    };
    let (mut sockets, mut memory) = measure_usage();
    kfresh.assert_for_duration(secs(3), |_| {
        let (socket_count, resident_mib) = measure_usage();
        (sockets, memory) = (sockets.max(socket_count), memory.max(resident_mib));
    });

    let spawn_aborting_client = |request: &'static [u8]| {
        let address = kfresh.address.clone();
        BackgroundTask::spawn_periodic(millis(200), move || {
            TcpStream::connect(&address)
                .unwrap()
                .write_all(request)
                .unwrap();
        })
    };
    let requests: [&[u8]; 2] = [
        b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n",
        b"GET /metrics HT",
    ];
    let scrapers: Vec<_> = (0..20)
        .map(|n| spawn_aborting_client(requests[n % 2]))
        .collect();
    for _ in 0..100 {
        proxy.disconnect();
        thread::sleep(millis(200));
    }
    drop(scrapers);

    billing.commit(&orders, 0, 1);
    kfresh.wait_for_value(&billing.select_metric("kfresh_consumer_records_total"), 1.0);
    let result = retry_until_ok(WAIT_TIMEOUT, || {
        let (socket_count, resident_mib) = measure_usage();
        // The allocator retains some freed memory, so allow 4 MiB.
        if socket_count <= sockets && resident_mib <= memory + 4.0 {
            Ok(())
        } else {
            Err((socket_count, resident_mib))
        }
    });
    assert_eq!(result, Ok(()), "from {sockets} sockets and {memory} MiB");
}
