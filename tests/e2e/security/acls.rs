//! Behavior with a subset of the ACLs, and the missing ACLs that `check` reports.

use super::broker::{
    Acl, DESCRIBE_CONFIGS, DESCRIBE_GROUP, DESCRIBE_TOPIC, DESCRIBE_TRANSACTIONAL_ID, LAG,
    PASSWORD, READ_TOPIC, REQUIRED_ACLS, Secured,
};
use crate::harness::kfresh::KfreshBuilder;
use crate::harness::producer::Record;
use crate::harness::scrape::select_metric;
use crate::web::wait_for_json_response;

fn configure_with_acls(acls: &[Acl]) -> (Secured, KfreshBuilder) {
    let secured = Secured::new();
    if !acls.is_empty() {
        secured.grant_acls("monitor", "", acls);
    }
    let policy = format!(
        "topics:\n  {}:\n    consumers:\n      billing: {{groupId: {}}}\n",
        secured.orders, secured.billing
    );
    let kfresh = secured
        .configure_monitor_login("PLAIN", PASSWORD)
        .policy(policy);
    (secured, kfresh)
}

/// Returns true if one line of `report` contains both `operation` and `resource`.
fn contains_acl_line(report: &str, operation: &str, resource: &str) -> bool {
    let mut lines = report.lines().filter(|line| line.contains(resource));
    lines.any(|line| {
        line.split(|c: char| !c.is_alphabetic())
            .any(|word| word == operation)
    })
}

#[test]
fn documented_acls_are_sufficient() {
    let (secured, kfresh) = configure_with_acls(&REQUIRED_ACLS);
    let daemon = kfresh.clone().start();
    secured.wait_for_lag_and_age(&daemon);
    let denials = select_metric("kfresh_errors_total").label("reason", "denied");
    daemon.wait_for_polls(3).assert_zero_or_absent(&denials);
    kfresh.run(&["check"]).assert_success();
}

#[test]
fn describe_acl_suffices_for_lag_and_age_of_new_records() {
    let (secured, kfresh) = configure_with_acls(&[DESCRIBE_TOPIC, DESCRIBE_GROUP]);
    let daemon = kfresh.clone().start();
    let [lag, unmeasured, age] = ["lag", "unmeasured_partitions", "max_lag_seconds"].map(|name| {
        secured
            .billing
            .select_metric(&format!("kfresh_consumer_{name}"))
    });
    daemon.wait_for_value(&lag, LAG);
    daemon.wait_for_polls(2).assert_eq(&unmeasured, 1.0);

    let _traffic = secured
        .orders
        .produce_at_rate(10.0, |n| Record::keyed(n.to_string()));
    secured.billing.commit(&secured.orders, 0, 100);
    daemon.wait_until("a watched age", |scrape| {
        scrape.get(&unmeasured) == Some(0.0) && scrape.sum(&age) > 2.0
    });

    let report = kfresh.run(&["check"]).assert_exit_code(1).stdout;
    assert!(
        contains_acl_line(&report, "Read", &secured.orders.name),
        "{report}"
    );
    assert!(
        contains_acl_line(&report, "DescribeConfigs", &secured.orders.name),
        "{report}"
    );
}

#[test]
fn each_acl_adds_its_fields_to_blocking_transaction() {
    let (secured, settings) =
        configure_with_acls(&[DESCRIBE_TOPIC, DESCRIBE_GROUP, DESCRIBE_CONFIGS]);
    let transactional_id = secured.scenario.qualify_name("checkout");
    let producer = secured
        .scenario
        .create_transactional_producer(&[("transactional.id", &transactional_id)]);
    secured.billing.commit(&secured.orders, 0, 100);
    producer.begin_transaction();
    producer.send(&secured.orders, [Record::keyless()]);
    let kfresh = settings.clone().start();
    let wait_for_field = |field: &str| {
        let path = format!("/api/v1/group?id={}", secured.billing);
        let pointer = "/partitions/items/0/transaction";
        let group = wait_for_json_response(&kfresh, &path, |group| {
            group
                .pointer(pointer)
                .is_some_and(|transaction| !transaction[field].is_null())
        });
        group.pointer(pointer).unwrap().clone()
    };

    kfresh.wait_for_value(&secured.billing.select_status("blocked"), 1.0);
    assert!(wait_for_field("first_offset")["producer_id"].is_null());
    secured.grant_acls("monitor", "", &[READ_TOPIC]);
    let transaction = wait_for_field("producer_id");
    assert!(transaction["transactional_id"].is_null() && transaction["started_at"].is_null());
    let report = settings.run(&["check"]).assert_success().stdout;
    assert!(
        contains_acl_line(&report, "Describe", "transactional id"),
        "{report}"
    );
    secured.grant_acls("monitor", "", &[DESCRIBE_TRANSACTIONAL_ID]);
    assert_eq!(
        wait_for_field("started_at")["transactional_id"],
        transactional_id
    );
    kfresh
        .scrape()
        .assert_zero_or_absent(&select_metric("kfresh_errors_total").label("operation", "other"));
}

#[test]
fn check_reports_only_missing_describe_configs_acl() {
    let (secured, kfresh) = configure_with_acls(&[DESCRIBE_GROUP, READ_TOPIC]);
    secured.wait_for_lag_and_age(&kfresh.clone().start());
    let report = kfresh.run(&["check"]).assert_exit_code(1).stdout;
    assert!(
        contains_acl_line(&report, "DescribeConfigs", &secured.orders.name),
        "{report}"
    );
    assert!(
        !contains_acl_line(&report, "Read", &secured.orders.name),
        "{report}"
    );
}

#[test]
fn declared_group_status_is_unknown_without_acls() {
    let (secured, kfresh) = configure_with_acls(&[]);
    let daemon = kfresh.clone().start();
    let scrape = daemon.wait_for_value(&secured.billing.select_status("unknown"), 1.0);
    scrape.assert_series_absent(&secured.billing.select_metric("kfresh_consumer_max_lag"));
    let report = kfresh.run(&["check"]).assert_exit_code(1).stdout;
    assert!(
        contains_acl_line(&report, "Describe", &secured.orders.name),
        "{report}"
    );
    assert!(
        contains_acl_line(&report, "Describe", &secured.billing.name),
        "{report}"
    );
}

#[test]
fn describe_acl_detects_hot_partition_with_unknown_cause() {
    let (secured, kfresh) = configure_with_acls(&[DESCRIBE_TOPIC, DESCRIBE_GROUP]);
    let topic = secured.scenario.create_topic("tenants", 6);
    let _traffic = topic.produce_at_rate(1000.0, |_| Record::keyed("whale"));
    let daemon = kfresh.clone().start();
    let hot = topic.select_metric("kfresh_hot_partition");
    let scrape = daemon.wait_for_value(&hot.label("cause", "unknown"), 1.0);
    scrape.assert_series_absent(&topic.select_metric("kfresh_hot_key_ratio"));
    let report = kfresh
        .run(&["keys", &topic.name])
        .assert_exit_code(1)
        .stdout;
    assert!(report.contains("lacks Read"), "{report}");
}
