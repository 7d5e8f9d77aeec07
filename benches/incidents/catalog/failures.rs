//! Incidents in which a consumer, a producer or a broker fails.

use super::{ANY_OBJECTIVE, Catalog, RUN_SECONDS, SHORT_OBJECTIVES, compute_total_capacity};
use crate::scenario::Client::{self, *};
use crate::scenario::{ExtraReplicas, Recipient, Step, Trigger};

pub fn add_scenarios(catalog: &mut Catalog) {
    for client in [Classic, StreamsProtocol, Librdkafka] {
        add_restart(catalog, client);
    }
    for (client, name, member_count, step, cause) in [
        (Consumer, "shutdown", 2, Step::StopMembers(2), "no_members"),
        (Share, "shutdown", 1, Step::StopMembers(1), "no_members"),
        (Connect, "shutdown", 1, Step::StopMembers(1), "no_members"),
        (Classic, "kill", 1, Step::KillMembers(1), "no_members"),
        (Sarama, "kill", 2, Step::KillMembers(2), "no_members"),
        (
            Classic,
            "hang",
            1,
            Step::InjectFault("hang"),
            "stuck_record",
        ),
        (
            Consumer,
            "hang-two-members",
            2,
            Step::InjectFault("hang"),
            "stuck_record",
        ),
        (
            Librdkafka,
            "hang",
            1,
            Step::InjectFault("hang"),
            "stuck_record",
        ),
        (Sarama, "hang", 1, Step::InjectFault("hang"), "stuck_record"),
        (Classic, "pause", 1, Step::PausePartition, "stuck_record"),
    ] {
        let scenario = catalog.generate_scenario(client, name, member_count, ANY_OBJECTIVE);
        let onset = catalog.generate_onset_seconds();
        catalog.add_incident(scenario, onset, step, cause);
    }
    add_crash_loop(catalog, Classic, true);
    add_crash_loop(catalog, Consumer, false);
    add_crash_loop(catalog, Sarama, false);
    add_evictions(catalog, Classic);
    add_evictions(catalog, Consumer);
    // Each killed member blocks the group for the client's session timeout: 45 s and 10 s.
    let period = catalog.generate_random_number(62.0..70.0);
    add_recurring_member_failure(catalog, Classic, period);
    let period = catalog.generate_random_number(14.0..17.0);
    add_recurring_member_failure(catalog, Sarama, period);
    add_open_transaction(catalog, Classic);
    add_open_transaction(catalog, Librdkafka);
    add_unsubscribed_topic(catalog, Classic);
    add_unsubscribed_topic(catalog, Consumer);
    add_missing_group(catalog);
    add_broker_outage(catalog);
}

fn add_restart(catalog: &mut Catalog, client: Client) {
    let mut scenario = catalog.generate_scenario(client, "restart", 1, SHORT_OBJECTIVES);
    scenario.rate = scenario.application.capacity * catalog.generate_random_number(0.45..0.55);
    scenario.scores_catch_up = true;
    let onset = catalog.generate_onset_seconds();
    let restart_at =
        onset + scenario.freshness_seconds as f64 + catalog.generate_random_number(180.0..240.0);
    scenario.steps.push((restart_at, Step::StartMembers(1)));
    (scenario.causes).push((Trigger::Event("first_record", restart_at), "burst"));
    catalog.add_incident(scenario, onset, Step::StopMembers(1), "no_members");
}

fn add_crash_loop(catalog: &mut Catalog, client: Client, leaves_on_crash: bool) {
    let mut scenario = catalog.generate_scenario(client, "crash-loop", 1, ANY_OBJECTIVE);
    scenario.application.restart_delay_seconds = catalog.generate_random_number(5.0..25.0);
    scenario.application.leaves_on_crash = leaves_on_crash;
    let onset = catalog.generate_onset_seconds();
    catalog.add_incident(scenario, onset, Step::InjectFault("poison"), "member_churn");
}

/// The handler slows until a batch of 500 records takes longer than `max.poll.interval.ms`.
fn add_evictions(catalog: &mut Catalog, client: Client) {
    let mut scenario = catalog.generate_scenario(client, "evictions", 1, ANY_OBJECTIVE);
    scenario.rate = catalog.generate_random_number(10.0..16.0);
    scenario.application.capacity = 3.0 * scenario.rate;
    scenario.application.slow_capacity = catalog.generate_random_number(1.25..1.5);
    let onset = catalog.generate_onset_seconds();
    (scenario.causes).push((Trigger::Event("eviction", onset), "member_churn"));
    catalog.add_incident(scenario, onset, Step::SlowHandler, "too_slow");
}

/// The group has enough capacity, but rebalances reduce it by about half.
fn add_recurring_member_failure(catalog: &mut Catalog, client: Client, period: f64) {
    let mut scenario = catalog.generate_scenario(client, "rebalancing", 2, &[60]);
    scenario.application.capacity = catalog.generate_random_number(16.0..22.0);
    scenario.rate = compute_total_capacity(&scenario) * catalog.generate_random_number(0.8..0.9);
    let onset = catalog.generate_onset_seconds();
    let mut time = onset;
    while time < RUN_SECONDS {
        scenario.steps.push((time + 2.0, Step::StartMembers(1)));
        time += period * catalog.generate_random_number(0.9..1.1);
        scenario.steps.push((time, Step::KillMembers(1)));
    }
    catalog.add_incident(scenario, onset, Step::KillMembers(1), "rebalancing");
}

fn add_open_transaction(catalog: &mut Catalog, client: Client) {
    let mut scenario = catalog.generate_scenario(client, "open-transaction", 1, SHORT_OBJECTIVES);
    scenario.application.read_committed = true;
    scenario.recipient = Recipient::TopicOwner;
    let onset = catalog.generate_onset_seconds();
    let commit_at =
        onset + scenario.freshness_seconds as f64 + catalog.generate_random_number(300.0..400.0);
    scenario.steps.push((commit_at, Step::CommitTransaction));
    scenario.causes.push((Trigger::At(commit_at), "burst"));
    catalog.add_incident(scenario, onset, Step::BeginTransaction, "open_transaction");
}

fn add_unsubscribed_topic(catalog: &mut Catalog, client: Client) {
    let mut scenario = catalog.generate_scenario(client, "unsubscribed", 1, ANY_OBJECTIVE);
    scenario.topic_count = 2;
    let onset = catalog.generate_onset_seconds();
    catalog.add_incident(scenario, onset, Step::Unsubscribe, "unsubscribed");
}

fn add_missing_group(catalog: &mut Catalog) {
    let mut scenario = catalog.generate_scenario(Classic, "missing", 0, ANY_OBJECTIVE);
    scenario.causes.push((Trigger::At(0.0), "missing"));
    scenario.recipient = Recipient::GroupOwner;
    catalog.scenarios.push(scenario);
}

/// One broker outage with two symptoms, which share one notification.
fn add_broker_outage(catalog: &mut Catalog) {
    let onset = catalog.generate_random_number(300.0..450.0);
    for (client, name, extra_replicas) in [
        (Classic, "leaderless", ExtraReplicas::Leader),
        (Librdkafka, "under-min-isr", ExtraReplicas::Followers),
    ] {
        let mut scenario = catalog.generate_scenario(client, name, 1, ANY_OBJECTIVE);
        scenario.extra_replicas = extra_replicas;
        scenario.recipient = Recipient::Platform;
        catalog.add_incident(
            scenario,
            onset,
            Step::StopExtraBroker,
            "partition_unavailable",
        );
    }
}
