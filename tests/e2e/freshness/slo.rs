//! The time within and past the objective, in each output.

use crate::harness::kfresh::Kfresh;
use crate::harness::scenario::Scenario;

#[test]
fn time_within_and_past_objective_reaches_metrics_api_and_explain() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    billing.commit(&orders, 0, 0);
    let policy = format!("groups: {{{billing}: {{freshness: 1s, freshnessTarget: 99.95}}}}");
    let kfresh = scenario.configure_kfresh().policy(policy).start();
    let select_seconds = |state| {
        (billing.select_metric("kfresh_consumer_freshness_seconds_total")).label("state", state)
    };
    let before = kfresh.wait_for_min_value(&select_seconds("within"), 2.0);
    before.assert_eq(&select_seconds("exceeded"), 0.0);
    before.assert_eq(
        &billing.select_metric("kfresh_consumer_freshness_target_ratio"),
        0.9995,
    );

    orders.append_records(0, 1);
    let after = kfresh.wait_for_min_value(&select_seconds("exceeded"), 2.0);
    let state = billing.select_metric("kfresh_consumer_freshness_state");
    after.assert_eq(&state.label("state", "exceeded"), 1.0);
    let slo = &kfresh.get(&format!("/api/v1/groups/{billing}")).json()["topics"][0]["slo"];
    assert_eq!(slo["state"], "exceeded");
    assert!(slo["within_seconds"].as_f64() >= Some(2.0), "{slo}");
    let output = Kfresh::builder().run(&["explain", "--url", &kfresh.address, &billing.name]);
    assert!(
        output
            .stdout
            .contains("target 99.95%; since kfresh started"),
        "{}",
        output.stdout
    );
}
