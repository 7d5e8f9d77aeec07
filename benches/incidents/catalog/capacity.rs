//! Incidents in which the produce rate exceeds the capacity of healthy consumers.

use super::{ANY_OBJECTIVE, Catalog, SHORT_OBJECTIVES, compute_total_capacity};
use crate::scenario::Client::{self, *};
use crate::scenario::{Scenario, Step, Trigger};

pub fn add_scenarios(catalog: &mut Catalog) {
    add_large_surge(catalog);
    for (client, member_count) in [
        (Consumer, 2),
        (Share, 1),
        (Streams, 1),
        (Connect, 1),
        (Librdkafka, 2),
        (Sarama, 1),
    ] {
        add_surge(catalog, client, member_count);
    }

    add_doubled_traffic(catalog);
    add_traffic_increase(catalog, Consumer, "overload", 2, 1);
    add_traffic_increase(catalog, Classic, "overload-two-topics", 1, 2);
    add_traffic_increase(catalog, Share, "overload", 1, 1);
    add_traffic_increase(catalog, Connect, "overload", 1, 1);
    add_traffic_increase(catalog, Sarama, "overload", 2, 1);
    // On the classic protocol, saturated Streams instances miss successive rebalances, so adding
    // instances does not drain the backlog.
    add_slower_handler(catalog, StreamsProtocol);
    add_slower_handler(catalog, Librdkafka);

    add_skew(catalog, Classic, "hot_key", Step::AddHotKey);
    add_skew(catalog, Sarama, "hot_key", Step::AddHotKey);
    add_skew(catalog, Consumer, "hot_partition", Step::AddHotPartition);
    add_skew(catalog, Librdkafka, "hot_partition", Step::AddHotPartition);
}

/// Adds a surge that takes 1,000 s to drain, and therefore starts early in the run.
fn add_large_surge(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Classic, "surge-9000", 1, ANY_OBJECTIVE);
    scenario.partition_count = 3;
    scenario.application.capacity = 10.0;
    scenario.rate = 1.0;
    scenario.scores_catch_up = true;
    let onset = catalog.generate_random_number(20.0..35.0);
    catalog.add_incident(scenario, onset, Step::Surge(9000), "burst");
}

fn add_surge(catalog: &mut Catalog, client: Client, member_count: u32) {
    let mut scenario = catalog.generate_scenario(client, "surge", member_count, ANY_OBJECTIVE);
    scenario.scores_catch_up = true;
    let max_age = scenario.freshness_seconds as f64 + catalog.generate_random_number(200.0..280.0);
    let record_count = (max_age * compute_total_capacity(&scenario)) as usize;
    let onset = catalog.generate_onset_seconds();
    catalog.add_incident(scenario, onset, Step::Surge(record_count), "burst");
}

/// Adds a scenario with 20 records per second for one member whose capacity is 10 per second.
fn add_doubled_traffic(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Classic, "overload", 1, SHORT_OBJECTIVES);
    scenario.application.capacity = 10.0;
    add_overload(catalog, scenario, Step::SetRate(20.0), 2.0);
}

fn add_traffic_increase(
    catalog: &mut Catalog,
    client: Client,
    name: &str,
    member_count: u32,
    topic_count: u32,
) {
    let mut scenario = catalog.generate_scenario(client, name, member_count, SHORT_OBJECTIVES);
    scenario.topic_count = topic_count;
    let utilization = catalog.generate_random_number(1.6..2.2);
    let step = Step::SetRate(utilization * compute_total_capacity(&scenario));
    add_overload(catalog, scenario, step, utilization);
}

fn add_slower_handler(catalog: &mut Catalog, client: Client) {
    let mut scenario = catalog.generate_scenario(client, "slow-handler", 1, SHORT_OBJECTIVES);
    let utilization = catalog.generate_random_number(1.6..2.6);
    scenario.rate = catalog.generate_random_number(match client {
        // Streams polls once for 1,000 records, and a rebalance takes several polls.
        StreamsProtocol => 36.0..44.0,
        _ => 8.0..14.0,
    });
    scenario.application.capacity = scenario.rate * catalog.generate_random_number(2.0..4.0);
    scenario.application.slow_capacity = scenario.rate / utilization;
    add_overload(catalog, scenario, Step::SlowHandler, utilization);
}

/// Adds consumers about four minutes after the group becomes late.
fn add_overload(catalog: &mut Catalog, mut scenario: Scenario, step: Step, utilization: f64) {
    // `partition_count` is always high enough for additional consumers to increase throughput.
    scenario.partition_count = match scenario.member_count {
        1 => catalog.random.u32(4..=8),
        _ => 2 * catalog.random.u32(3..=5),
    };
    let onset = catalog.generate_onset_seconds();
    let late_at = onset + scenario.freshness_seconds as f64 / (1.0 - 1.0 / utilization);
    let scaling_at = late_at + catalog.generate_random_number(210.0..250.0);
    scenario.steps.push((scaling_at, Step::AddAdvisedMembers));
    (scenario.causes).push((Trigger::Event("first_record", scaling_at), "burst"));
    catalog.add_incident(scenario, onset, step, "too_slow");
}

/// Each member has one partition, and the group as a whole has spare capacity.
fn add_skew(
    catalog: &mut Catalog,
    client: Client,
    cause: &'static str,
    build_step: fn(f64) -> Step,
) {
    let member_count = catalog.random.u32(3..=4);
    let name = cause.replace('_', "-");
    let mut scenario = catalog.generate_scenario(client, &name, member_count, SHORT_OBJECTIVES);
    scenario.partition_count = member_count;
    let step = build_step(scenario.application.capacity * catalog.generate_random_number(1.4..1.9));
    let onset = catalog.generate_onset_seconds();
    catalog.add_incident(scenario, onset, step, cause);
}
