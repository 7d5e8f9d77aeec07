//! Broker outages, an unreachable cluster and missing ACLs.

use serde_json::json;

use super::{NO_CONSOLE_ERRORS, open_view};
use crate::faults::cluster::{create_group_on_broker, lock_cluster};
use crate::harness::browser::Browser;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::security::broker::{DESCRIBE_GROUP, DESCRIBE_TOPIC, LAG, PASSWORD, READ_TOPIC, Secured};

#[test]
fn broker_outage_is_listed_above_the_groups_that_it_explains() {
    let browser = Browser::start();
    let (kafka, scenario) = lock_cluster();
    let orders = scenario.create_topic_with_replicas("orders", &[&[1], &[2]]);
    let clicks = scenario.create_topic_with_replicas("clicks", &[&[1]]);
    let [billing, reports] = [1, 3].map(|broker| create_group_on_broker(&scenario, broker));
    orders.append_records(1, 10);
    clicks.append_records(0, 10);
    billing.commit_partition_offsets(&orders, [0, 10]);
    reports.commit(&clicks, 0, 0);
    let policy = json!({ "groups": {
        &billing.name: { "owner": "payments" },
        &reports.name: { "owner": "analytics" },
    } });
    let settings = scenario.configure_kfresh().interval("1s");
    let kfresh = settings.policy(policy.to_string()).start();
    open_view(&browser, &kfresh, "problems");
    browser.wait_for_texts(".problem h2 a", &[&reports.name]);

    kafka.kill(2);
    let outage = ".problem:first-child";
    browser.wait_for_text(outage, &format!("{orders}/1"));
    browser.wait_for_text(&format!("{outage} > div + div h2"), &billing.name);
    browser.wait_for_text(".problem:last-child > div:first-child h2", &reports.name);

    // The owner's list keeps the outage, which has no owner.
    browser.select_option("owner", "payments");
    browser.wait_until(&format!(
        "!document.querySelector('main').textContent.includes('{reports}')"
    ));
    browser.wait_for_text(outage, &format!("{orders}/1"));
    browser.click_text(".problem h2 a", &billing.name);
    browser.wait_for_text(".diagnosis", "Partition unavailable");
    browser.wait_for_text("td[data-label=Lag] .unknown", "unknown");
    open_view(&browser, &kfresh, &format!("topic?name={orders}"));
    browser.wait_for_text("td[data-label=Leader] .bad", "None");

    kafka.restart(2);
    open_view(&browser, &kfresh, "problems");
    browser.wait_for_texts(".problem h2 a", &[&reports.name]);
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);
}

#[test]
fn no_view_looks_current_or_clear_while_cluster_is_unreachable() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    billing.commit(&orders, 0, 0);
    let proxy = Proxy::start(scenario.brokers());
    let kfresh = (scenario.configure_kfresh().brokers(&proxy.bootstrap())).start();
    let browser = Browser::start();
    open_view(&browser, &kfresh, "problems");
    browser.wait_for_text("main:not(.stale)", "kfresh sees nothing wrong");

    proxy.refuse_connections();
    browser.wait_for_text("main.stale .problem", "Cluster unreachable");
    for route in ["groups?late=true", "pipelines", "findings", "violations"] {
        browser.open_url("about:blank");
        open_view(&browser, &kfresh, route);
        browser.wait_for_text(
            "main.stale .empty",
            "Unknown until kfresh reaches the cluster",
        );
        assert_eq!(browser.get_texts(".good, .total"), [""; 0]);
    }

    browser.emulate_phone();
    open_view(&browser, &kfresh, &format!("group?id={billing}"));
    browser.wait_for_text("main.stale .heading .pill", "Unknown");
    browser.evaluate_script("scrollTo(0, 400)");
    let notice = "[scrollY, document.querySelector('#notices .bad').getBoundingClientRect().top]";
    assert_eq!(browser.evaluate_script(notice), json!([400, 0]));

    proxy.clear_faults();
    browser.wait_for_text("main:not(.stale) .heading .pill", "OK");
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);
}

#[test]
fn values_hidden_by_missing_acls_are_unknown_or_lower_bounds() {
    let secured = Secured::new();
    let (orders, billing) = (&secured.orders, &secured.billing);
    let policy = json!({ "topics": { &orders.name: { "consumers": { &billing.name: {} } } } });
    let settings = secured.configure_monitor_login("PLAIN", PASSWORD);
    let kfresh = settings.policy(policy.to_string()).start();
    let browser = Browser::start();
    open_view(&browser, &kfresh, "problems");
    browser.wait_for_text(".problem .remedy", "ACL");
    browser.click_text(".problem h2 a", &billing.name);
    browser.wait_for_text(".heading .pill", "Unknown");
    browser.wait_for_text(".tile[data-key=Lag] .unknown[title*=ACL]", "unknown");
    browser.click_text("#views a", "Topics");
    browser.wait_for_text("td[data-label=Problems]", "Not seen");

    secured.grant_acls("monitor", "", &[DESCRIBE_TOPIC, DESCRIBE_GROUP]);
    browser.click_text("#views a", "Groups");
    browser.wait_for_text("td[data-label=Lag]", &LAG.to_string());
    browser.wait_for_text("td[data-label=Staleness]", "≥");

    secured.grant_acls("monitor", "", &[READ_TOPIC]);
    browser
        .wait_until("/^\\d/.test(document.querySelector('td[data-label=Staleness]').textContent)");
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);
}
