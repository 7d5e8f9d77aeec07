use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::wait_until;

#[test]
fn reload_applies_valid_policy_and_keeps_previous_on_error() {
    let scenario = Scenario::new();
    let (orders, search) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("search"),
    );
    search.commit(&orders, 0, 0);
    let policy =
        |keys: &str| format!("topics:\n  {orders}:\n    consumers:\n      {search}: {{{keys}}}\n");
    let kfresh = scenario
        .configure_kfresh()
        .policy(policy("owner: old, freshness: 1m"))
        .start();
    let objective = search.select_metric("kfresh_consumer_freshness_objective_seconds");
    let owned_by = |owner| {
        search
            .select_metric("kfresh_consumer_info")
            .label("owner", owner)
    };
    let reloaded = select_metric("kfresh_policy_reload_successful");
    kfresh
        .wait_for_value(&objective, 60.0)
        .assert_eq(&reloaded, 1.0);

    kfresh.write_policy(&policy("owner: new, freshness: 2m, labels: {tier: gold}"));
    let scrape = kfresh.wait_for_value(&objective, 120.0);
    scrape.assert_eq(&owned_by("new").label("tier", "gold"), 1.0);
    scrape.assert_series_absent(&owned_by("old"));

    for bad in [policy("freshnes: 3m"), String::new()] {
        kfresh.write_policy(&bad);
        kfresh.wait_for_value(&reloaded, 0.0);
        kfresh.wait_for_polls(2).assert_eq(&objective, 120.0);
    }
    let logs = kfresh.read_logs();
    assert!(
        logs.contains("policy.yaml:4") && logs.contains("did you mean freshness?"),
        "{logs}"
    );

    kfresh.write_policy("{}");
    kfresh
        .wait_for_value(&objective, 300.0)
        .assert_eq(&reloaded, 1.0);
}

#[test]
fn sighup_reloads_without_waiting_for_poll() {
    let scenario = Scenario::new();
    let (orders, search) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("search"),
    );
    search.commit(&orders, 0, 0);
    let kfresh = scenario
        .configure_kfresh()
        .interval("1h")
        .window("1h")
        .policy("{}")
        .start();
    kfresh.write_policy("defaults: {freshness: 7s}");
    kfresh.send_signal("HUP");
    kfresh.wait_for_value(
        &search.select_metric("kfresh_consumer_freshness_objective_seconds"),
        7.0,
    );

    kfresh.write_policy("defaults: [");
    kfresh.send_signal("HUP");
    wait_until("the mistake to be logged", || {
        kfresh.read_logs().contains("not valid YAML")
    });
}
