//! Healthy scenarios, which must cause no notification.

use super::{ANY_OBJECTIVE, Catalog, LONG_OBJECTIVES, RUN_SECONDS};
use crate::scenario::Client::*;
use crate::scenario::Step;

pub fn add_scenarios(catalog: &mut Catalog) {
    for (client, member_count, objectives) in [
        (Classic, 2, ANY_OBJECTIVE),
        (Consumer, 1, ANY_OBJECTIVE),
        (Share, 2, ANY_OBJECTIVE),
        // Streams commits every 30 s, and Connect every 60 s.
        (Streams, 1, ANY_OBJECTIVE),
        (Connect, 1, LONG_OBJECTIVES),
        (Librdkafka, 1, ANY_OBJECTIVE),
        (Sarama, 2, ANY_OBJECTIVE),
    ] {
        let mut scenario = catalog.generate_scenario(client, "steady", member_count, objectives);
        scenario.rate *= catalog.generate_random_number(1.0..2.5);
        catalog.scenarios.push(scenario);
    }
    add_slow_batches(catalog);
    add_small_surge(catalog);
    add_rolling_restart(catalog);
    add_scale_out_scenario(catalog);
    add_low_traffic(catalog);
    add_short_transactions(catalog);
    add_checkpointing_job(catalog);
}

/// Each batch takes about half of the objective, with few or no commits during the batch.
fn add_slow_batches(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Classic, "slow-batches", 1, LONG_OBJECTIVES);
    let batch_seconds =
        scenario.freshness_seconds as f64 * catalog.generate_random_number(0.4..0.6);
    let record_count = catalog.random.usize(250..400);
    scenario.application.capacity = record_count as f64 / batch_seconds;
    scenario.rate = 0.0;
    let mut time = catalog.generate_onset_seconds();
    while time < RUN_SECONDS {
        scenario.steps.push((time, Step::Surge(record_count)));
        time += batch_seconds * catalog.generate_random_number(1.3..1.8);
    }
    catalog.scenarios.push(scenario);
}

fn add_small_surge(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Consumer, "small-surge", 1, LONG_OBJECTIVES);
    let max_age = scenario.freshness_seconds as f64 * catalog.generate_random_number(0.4..0.6);
    let record_count = (max_age * scenario.application.capacity) as usize;
    (scenario.steps).push((catalog.generate_onset_seconds(), Step::Surge(record_count)));
    catalog.scenarios.push(scenario);
}

fn add_rolling_restart(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Classic, "rolling-restart", 3, ANY_OBJECTIVE);
    let mut time = catalog.generate_onset_seconds();
    for _ in 0..scenario.member_count {
        scenario.steps.push((time, Step::StopMembers(1)));
        time += catalog.generate_random_number(5.0..20.0);
        scenario.steps.push((time, Step::StartMembers(1)));
        time += catalog.generate_random_number(20.0..40.0);
    }
    catalog.scenarios.push(scenario);
}

fn add_scale_out_scenario(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Librdkafka, "scaling-out", 1, ANY_OBJECTIVE);
    scenario.partition_count = 6;
    let time = catalog.generate_onset_seconds();
    scenario.steps = vec![
        (time, Step::StartMembers(1)),
        (
            time + catalog.generate_random_number(20.0..60.0),
            Step::StartMembers(1),
        ),
        (
            time + 90.0,
            Step::SetRate(1.5 * scenario.application.capacity),
        ),
    ];
    catalog.scenarios.push(scenario);
}

fn add_low_traffic(catalog: &mut Catalog) {
    let sparse_rate = 1.0 / catalog.generate_random_number(60.0..120.0);
    for (client, name, rate) in [(Sarama, "idle", 0.0), (Streams, "sparse", sparse_rate)] {
        let mut scenario = catalog.generate_scenario(client, name, 1, ANY_OBJECTIVE);
        scenario.rate = rate;
        catalog.scenarios.push(scenario);
    }
}

fn add_short_transactions(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Classic, "short-transactions", 1, ANY_OBJECTIVE);
    scenario.application.read_committed = true;
    let mut time = 0.0;
    while time < RUN_SECONDS {
        scenario.steps.push((time, Step::BeginTransaction));
        time += catalog.generate_random_number(5.0..20.0);
        scenario.steps.push((time, Step::CommitTransaction));
        time += catalog.generate_random_number(0.1..3.0);
    }
    catalog.scenarios.push(scenario);
}

fn add_checkpointing_job(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Classic, "checkpoints", 1, LONG_OBJECTIVES);
    scenario.application.checkpoint_seconds =
        scenario.freshness_seconds as f64 * catalog.generate_random_number(0.4..0.7);
    catalog.scenarios.push(scenario);
}
