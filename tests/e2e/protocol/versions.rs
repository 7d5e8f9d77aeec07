//! Brokers that lack an API or its newer versions, and group ids that C strings cannot hold.

use kafka_protocol::messages::ApiKey;

use super::{LAG, limit_api_versions};
use crate::harness::kfresh::Kfresh;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;

fn start_proxy(scenario: &Scenario, limits: &'static [(ApiKey, Option<i16>)]) -> Proxy {
    let proxy = Proxy::start(scenario.brokers());
    proxy.edit_replies(|api, frame| limit_api_versions(api, frame, limits));
    proxy
}

#[test]
fn lag_is_measured_without_describe_groups_and_describe_configs() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    let _consumer = billing.configure_consumer(&orders).stall_at(0, 58).start();
    let proxy = start_proxy(
        &scenario,
        &[
            (ApiKey::DescribeGroups, None),
            (ApiKey::DescribeConfigs, None),
        ],
    );
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .start();

    kfresh.wait_for_value(&billing.select_metric(LAG), 42.0);
    let scrape = kfresh.wait_for_lag_and_age(&billing);
    scrape.assert_eq(&select_metric("kfresh_up"), 1.0);
    scrape.assert_series_absent(&billing.select_metric("kfresh_consumer_members"));
    for api in [ApiKey::DescribeGroups, ApiKey::DescribeConfigs] {
        assert_eq!(proxy.get_traffic().count_requests(api), 0);
    }
}

#[test]
fn declared_group_is_measured_without_list_groups() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    billing.commit(&orders, 0, 58);
    let proxy = start_proxy(&scenario, &[(ApiKey::ListGroups, None)]);
    let policy =
        format!("topics:\n  {orders}:\n    consumers:\n      app: {{groupId: {billing}}}\n");
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .policy(policy)
        .start();
    kfresh.wait_for_value(&billing.select_metric(LAG), 42.0);
}

#[test]
fn metadata_version_that_could_create_topics_is_never_sent() {
    let scenario = Scenario::new();
    let proxy = start_proxy(&scenario, &[(ApiKey::Metadata, Some(3))]);
    let output = Kfresh::builder()
        .brokers(&proxy.bootstrap())
        .run(&["keys", &scenario.qualify_name("absent")]);
    assert!(
        output.stderr.contains("no Metadata version from 4"),
        "{}",
        output.stderr
    );
    assert_eq!(proxy.get_traffic().count_requests(ApiKey::Metadata), 0);
}

#[test]
fn group_id_with_nul_byte_is_measured_and_printed_escaped() {
    let scenario = Scenario::new();
    let (orders, group) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("nul\0byte"),
    );
    orders.append_records(0, 100);
    group.commit(&orders, 0, 58);

    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_for_value(&select_metric(LAG).topic(&orders), 42.0);
    assert!(
        kfresh
            .get("/api/v1/groups")
            .text()
            .contains(r"nul\u0000byte")
    );
    let table = scenario.configure_kfresh().run(&["status"]).stdout;
    assert!(table.contains(r"nul\0byte"), "{table:?}");
    assert!(!(table + &kfresh.read_logs()).contains('\0'));
}
