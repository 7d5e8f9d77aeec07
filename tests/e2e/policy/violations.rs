use std::collections::BTreeSet;

use crate::harness::scenario::Scenario;
use crate::harness::scrape::{Scrape, select_metric};

/// Returns each violation as `rule topic group`, without the scenario's name prefix.
fn list_violations(scenario: &Scenario, scrape: &Scrape) -> BTreeSet<String> {
    let samples = scrape
        .find_matching_samples(&select_metric("kfresh_policy_violation"))
        .into_iter();
    let label_values = samples
        .map(|sample| ["rule", "topic", "consumer_group"].map(|label| sample.get_label(label)));
    label_values
        .map(|label_values| {
            label_values
                .join(" ")
                .replace(&scenario.qualify_name(""), "")
                .trim()
                .into()
        })
        .collect()
}

#[test]
fn violation_series_exist_only_while_violated() {
    let scenario = Scenario::new();
    let (orders, logs) = (
        scenario.create_topic("orders", 2),
        scenario.create_topic("logs", 1),
    );
    let states = scenario.create_topic_with_config("states", 1, &[("cleanup.policy", "compact")]);
    let (search, archive, ledger) = (
        scenario.register_group("search"),
        scenario.register_group("archive"),
        scenario.qualify_name("ledger"),
    );
    let mut members = vec![
        search.configure_consumer(&orders).start(),
        search.configure_consumer(&orders).start(),
    ];
    archive.commit(&logs, 0, 0);
    let policy = format!(
        "
topics:
  {orders}:
    partitions: {{count: 3}}
    ordering: {{globalOrdering: true}}
    consumers: {{{search}: {{maxInstances: 1}}}}
  {ledger}: {{}}
  {states}:
    ordering: {{guaranteedWithinKey: true, transitions: {{Opened: Closed}}}}
groups:
  {archive}: {{maxInstances: 4, orderingRequired: true, retryPolicy: delayed-retry-topic}}
"
    );
    let kfresh = scenario.configure_kfresh().policy(policy).start();
    let resolved = [
        "partition_count orders",
        "too_many_members orders search",
        "topic_missing ledger",
    ];
    let persistent = [
        "global_ordering orders",
        "ordering_without_key states",
        "compacted_history states",
        "instances_over_partitions logs archive",
        "retry_breaks_order logs archive",
    ];
    let all: BTreeSet<_> = resolved
        .into_iter()
        .chain(persistent)
        .map(String::from)
        .collect();
    let scrape = kfresh.wait_until("every violation", |scrape| {
        list_violations(&scenario, scrape) == all
    });
    let check = select_metric("kfresh_topic_check").label("check", "policy");
    scrape.assert_eq(
        &check.clone().topic(&ledger).label("severity", "critical"),
        1.0,
    );
    scrape.assert_eq(&check.topic(&logs), 1.0);

    orders.add_partitions(3);
    scenario.create_topic("ledger", 1);
    members.pop();
    let persistent = BTreeSet::from(persistent.map(String::from));
    kfresh.wait_until("three to be mended", |scrape| {
        list_violations(&scenario, scrape) == persistent
    });
}
