//! Causes, with a model of Kafka's Java consumer on its default settings.

use std::collections::VecDeque;

use kfresh::model::Status::*;
use kfresh::model::diagnosis::LateCause::{self, *};
use kfresh::model::diagnosis::{Diagnosis, LagTrend};
use kfresh::model::{GroupType, Partition, Status, Unavailability};

use crate::simulation::*;

const MAX_POLL_RECORDS: usize = 500;
const AUTO_COMMIT_INTERVAL: i64 = 5 * SECOND;
const ONE_MINUTE_OBJECTIVE: &str = "groups: {billing: {freshness: 1m}}";

/// A consumer that fetches all partitions in one request, processes them sequentially, and commits
/// between batches.
#[derive(Default)]
struct JavaConsumer {
    records_per_second: f64,
    paused_partition: Option<usize>,
    /// The partition of each fetched record.
    buffer: VecDeque<usize>,
    batch: Vec<usize>,
    batch_progress: f64,
    positions: Vec<i64>,
    committed_at: i64,
}

impl JavaConsumer {
    fn simulate_one_second(&mut self, simulation: &mut Simulation) {
        self.positions.resize(simulation.logs.len(), 0);
        self.batch_progress += self.records_per_second;
        if self.records_per_second == 0.0 || self.batch_progress < self.batch.len() as f64 {
            return;
        }
        self.batch_progress = 0.0;
        (self.batch.drain(..)).for_each(|partition| self.positions[partition] += 1);
        let is_commit_due = simulation.now - self.committed_at >= AUTO_COMMIT_INTERVAL;
        let needs_fetch = self.buffer.is_empty();
        for (partition, log) in simulation.logs.iter_mut().enumerate() {
            if is_commit_due {
                (log.commit, self.committed_at) = (Some(self.positions[partition]), simulation.now);
            }
            let end = log.open_transaction_offset.unwrap_or(log.get_end_offset());
            if needs_fetch && self.paused_partition != Some(partition) {
                self.buffer
                    .extend((self.positions[partition]..end).map(|_| partition));
            }
        }
        self.batch
            .extend(self.buffer.drain(..self.buffer.len().min(MAX_POLL_RECORDS)));
    }
}

struct Incident {
    simulation: Simulation,
    consumer: JavaConsumer,
    produce_rate: usize,
    produced_count: usize,
}

/// The result of one poll.
#[derive(Debug)]
struct PollResult {
    seconds: i64,
    status: Status,
    cause: Option<LateCause>,
    catch_up_seconds: Option<f64>,
}

impl Incident {
    /// Creates the simulation, and runs it for two minutes without a fault.
    fn new(partition_count: usize, policy: &str, produce_rate: usize, consume_rate: f64) -> Self {
        let mut incident = Self {
            simulation: Simulation::new(partition_count, policy),
            consumer: JavaConsumer {
                records_per_second: consume_rate,
                ..JavaConsumer::default()
            },
            produce_rate,
            produced_count: 0,
        };
        assert_eq!(incident.list_causes(2 * MINUTE), []);
        incident
    }

    fn produce_records(&mut self, count: usize) {
        let now = self.simulation.now;
        for _ in 0..count {
            let partition = self.produced_count % self.simulation.logs.len();
            let entry = Entry {
                arrival: now,
                timestamp: Some(now),
                deliverable: true,
            };
            self.simulation.logs[partition].entries.push(entry);
            self.produced_count += 1;
        }
    }

    fn simulate_duration(&mut self, duration: i64) -> Vec<PollResult> {
        let mut results = Vec::new();
        for seconds in 1..=duration / SECOND {
            self.simulation.now += SECOND;
            self.produce_records(self.produce_rate);
            if self.simulation.has_member && self.simulation.is_subscribed {
                self.consumer.simulate_one_second(&mut self.simulation);
            }
            if self.simulation.now % INTERVAL == 0 {
                let subscription = self.simulation.run_poll();
                results.push(PollResult {
                    seconds,
                    status: subscription.status,
                    cause: subscription.get_late_cause(),
                    catch_up_seconds: subscription.catch_up_seconds,
                });
            }
        }
        results
    }

    /// Runs for `duration`, and returns the causes of the late polls without repetitions.
    fn list_causes(&mut self, duration: i64) -> Vec<LateCause> {
        let mut causes = Vec::from_iter(
            self.simulate_duration(duration)
                .iter()
                .filter_map(|poll| poll.cause),
        );
        causes.dedup();
        causes
    }

    fn replace_member(&mut self) {
        self.simulation.has_member = true;
        self.simulation.member_id += "+";
    }

    fn get_diagnosis(&self) -> &Diagnosis {
        self.simulation
            .get_subscription()
            .diagnosis
            .as_ref()
            .unwrap()
    }

    #[track_caller]
    fn assert_remedy_contains(&self, phrase: &str) {
        let remedy = &self.get_diagnosis().remedy;
        assert!(remedy.contains(phrase), "{remedy}");
    }
}

#[test]
fn queued_partitions_are_a_burst_with_an_accurate_catch_up_time() {
    for policy in ["", ONE_MINUTE_OBJECTIVE] {
        let mut incident = Incident::new(3, policy, 1, 10.0);
        incident.produce_records(9_000);
        for poll in incident.simulate_duration(15 * MINUTE) {
            assert!(!poll.status.is_stuck(), "{poll:?}");
            assert!(matches!(poll.cause, None | Some(Burst)), "{poll:?}");
            if poll.seconds > 120 {
                let expected = (1_000 - poll.seconds) as f64;
                let error = (poll.catch_up_seconds.unwrap() / expected - 1.0).abs();
                assert!(error < 0.2, "{poll:?}");
            }
        }
        assert_eq!(incident.get_diagnosis().cause, Burst);
    }
}

#[test]
fn overload_is_too_slow_throughout_with_a_count_that_exceeds_the_arrival_rate() {
    let mut incident = Incident::new(6, ONE_MINUTE_OBJECTIVE, 5, 10.0);
    incident.produce_rate = 20;
    assert_eq!(incident.list_causes(40 * MINUTE), [TooSlow]);
    assert_eq!(
        incident.simulation.get_subscription().consumers_needed,
        Some(3)
    );
    incident.assert_remedy_contains("Add 2 consumers, for 3 in all");
}

#[test]
fn periodic_surges_above_capacity_are_too_slow() {
    let mut incident = Incident::new(3, "", 0, 10.0);
    let mut causes = Vec::new();
    for _ in 0..15 {
        incident.produce_records(2_400);
        causes.extend(incident.list_causes(2 * MINUTE));
    }
    causes.dedup();
    assert_eq!(causes, [TooSlow]);
}

#[test]
fn rates_and_time_until_late_precede_lateness() {
    let mut incident = Incident::new(1, "", 5, 10.0);
    incident.produce_rate = 20;
    assert_eq!(incident.list_causes(5 * MINUTE), []);
    let subscription = incident.simulation.get_subscription();
    let throughput = subscription.throughput.unwrap();
    assert_eq!(throughput.lag_trend, LagTrend::Growing);
    assert!(
        (throughput.consume_rate - 10.0).abs() < 1.0,
        "{throughput:?}"
    );
    let estimate = subscription.seconds_until_late.unwrap();
    let diagnosis = incident.get_diagnosis();
    assert_eq!((diagnosis.cause, diagnosis.provisional), (TooSlow, true));
    let polls = incident.simulate_duration(10 * MINUTE);
    let actual = polls
        .iter()
        .find(|poll| poll.cause.is_some())
        .unwrap()
        .seconds as f64;
    assert!(
        (estimate - actual).abs() <= 100.0,
        "{estimate} s, and not {actual} s"
    );
}

#[test]
fn open_transaction_is_the_cause_from_the_first_late_poll_and_leaves_no_stall() {
    let mut incident = Incident::new(1, ONE_MINUTE_OBJECTIVE, 2, 10.0);
    let log = &mut incident.simulation.logs[0];
    log.open_transaction_offset = Some(log.get_end_offset());
    assert_eq!(incident.list_causes(8 * MINUTE), [OpenTransaction]);
    assert_eq!(incident.simulation.get_subscription().status, Blocked);

    incident.simulation.logs[0].open_transaction_offset = None;
    for _ in 0..12 {
        incident.simulate_duration(INTERVAL);
        let subscription = incident.simulation.get_subscription();
        assert!(!subscription.status.is_stuck(), "{subscription:?}");
        assert_eq!(subscription.has_external_cause, subscription.late);
    }
}

#[test]
fn shutdown_is_no_members_and_the_restart_is_a_burst() {
    let mut incident = Incident::new(3, ONE_MINUTE_OBJECTIVE, 2, 10.0);
    incident.simulation.has_member = false;
    assert_eq!(incident.list_causes(45 * SECOND), []);
    assert_eq!(incident.get_diagnosis().cause, NoMembers);
    assert_eq!(incident.list_causes(10 * MINUTE), [NoMembers]);
    incident.replace_member();
    assert_eq!(incident.list_causes(5 * MINUTE), [Burst]);
}

#[test]
fn killed_member_that_leaves_after_its_session_timeout_is_no_members() {
    let mut incident = Incident::new(3, ONE_MINUTE_OBJECTIVE, 2, 10.0);
    incident.consumer.records_per_second = 0.0;
    incident.simulate_duration(45 * SECOND);
    incident.simulation.has_member = false;
    assert_eq!(incident.list_causes(10 * MINUTE), [NoMembers]);
}

#[test]
fn hang_stays_a_stuck_record_after_the_member_leaves() {
    let mut incident = Incident::new(3, ONE_MINUTE_OBJECTIVE, 2, 10.0);
    incident.consumer.records_per_second = 0.0;
    assert_eq!(incident.list_causes(5 * MINUTE), [StuckRecord]);
    incident.simulation.has_member = false;
    assert_eq!(incident.list_causes(HOUR), [StuckRecord]);
    incident.assert_remedy_contains("thread dump");
}

#[test]
fn crash_loop_is_member_churn() {
    let mut incident = Incident::new(3, "", 2, 10.0);
    incident.consumer.records_per_second = 0.0;
    let mut causes = Vec::new();
    for _ in 0..30 {
        incident.simulation.has_member = false;
        causes.extend(incident.list_causes(45 * SECOND));
        incident.replace_member();
        causes.extend(incident.list_causes(15 * SECOND));
    }
    causes.dedup();
    assert_eq!(causes, [MemberChurn]);
}

#[test]
fn crash_loop_between_polls_is_seen_from_the_group_epoch() {
    let mut incident = Incident::new(3, "", 2, 10.0);
    incident.simulation.group_type = GroupType::Consumer;
    incident.simulation.has_member = false;
    for epoch in 0..10 {
        incident.simulation.group_epoch = Some(2 * epoch);
        incident.simulate_duration(MINUTE);
    }
    assert_eq!(
        incident.simulation.get_subscription().get_late_cause(),
        Some(MemberChurn)
    );
}

#[test]
fn eviction_during_a_long_batch_is_member_churn() {
    let mut incident = Incident::new(3, "", 1, 10.0);
    incident.produce_records(3_000);
    incident.consumer.records_per_second = 1.0;
    incident.simulate_duration(5 * MINUTE);
    incident.simulation.has_member = false;
    assert_eq!(incident.list_causes(200 * SECOND), [MemberChurn]);
    incident.assert_remedy_contains("max.poll.records");
    incident.consumer.batch_progress = 0.0;
    incident.replace_member();
    assert_eq!(incident.list_causes(5 * MINUTE), [MemberChurn]);
}

#[test]
fn paused_partition_is_stuck_with_or_without_a_backlog_on_the_others() {
    for produce_rate in [3, 18] {
        let mut incident = Incident::new(3, "", 3, 10.0);
        (incident.produce_rate, incident.consumer.paused_partition) = (produce_rate, Some(1));
        assert_eq!(incident.list_causes(10 * MINUTE), [StuckRecord]);
        let subscription = incident.simulation.get_subscription();
        assert_eq!(
            (subscription.status, subscription.worst_partition),
            (Stalled, Some(Partition(1)))
        );
        incident.assert_remedy_contains("backpressure");
    }
}

#[test]
fn topic_dropped_by_a_live_group_is_unsubscribed() {
    let mut incident = Incident::new(2, "", 2, 10.0);
    incident.simulation.is_subscribed = false;
    assert_eq!(incident.list_causes(10 * MINUTE), [Unsubscribed]);
    incident.assert_remedy_contains("--delete-offsets");
}

#[test]
fn live_group_declared_on_a_topic_that_it_does_not_read_is_unsubscribed() {
    let mut simulation = Simulation::new(1, "topics: {orders: {consumers: {billing: {owner: a}}}}");
    (simulation.logs[0].commit, simulation.is_subscribed) = (None, false);
    assert_eq!(simulation.run_poll().get_late_cause(), Some(Unsubscribed));
}

#[test]
fn broker_outage_is_not_healthy_and_is_not_the_consumers_fault() {
    let outages: [fn(&mut Simulation); 3] = [
        |simulation| simulation.logs[0].out_of_sync_replica_count = 2,
        |simulation| simulation.logs[0].leaderless = true,
        |simulation| simulation.offsets_partition_outage = Some(Unavailability::NoLeader),
    ];
    for start_outage in outages {
        let mut incident = Incident::new(2, "", 2, 10.0);
        incident.produce_rate = 0;
        start_outage(&mut incident.simulation);
        for poll in incident.simulate_duration(10 * MINUTE) {
            assert_eq!(
                (poll.status, poll.cause),
                (Unavailable, Some(PartitionUnavailable))
            );
        }
        assert!(incident.simulation.get_subscription().has_external_cause);
    }
}

#[test]
fn stall_from_before_a_broker_outage_outlasts_it() {
    let mut incident = Incident::new(1, "", 2, 10.0);
    incident.simulation.has_member = false;
    incident.simulate_duration(10 * MINUTE);
    incident.simulation.logs[0].leaderless = true;
    assert_eq!(incident.list_causes(2 * MINUTE), [PartitionUnavailable]);
    incident.simulation.logs[0].leaderless = false;
    assert_eq!(incident.simulate_duration(INTERVAL)[0].status, Stopped);
}

#[test]
fn cluster_outage_is_not_a_stall() {
    let mut incident = Incident::new(1, "", 2, 10.0);
    incident.produce_records(5);
    (incident.produce_rate, incident.consumer.records_per_second) = (0, 0.0);
    incident.simulation.down = true;
    incident.simulate_duration(10 * MINUTE);
    incident.simulation.down = false;
    assert!(!incident.simulate_duration(INTERVAL)[0].status.is_stuck());
    assert_eq!(
        incident
            .simulate_duration(5 * MINUTE)
            .last()
            .unwrap()
            .status,
        Stalled
    );
}

#[test]
fn staggered_commits_that_are_rarer_than_the_window_are_learned() {
    let mut simulation = Simulation::new(2, "");
    simulation.has_member = false;
    let mut commit_in_turn = |simulation: &mut Simulation, second| {
        simulation.produce_records(1);
        simulation.logs[1].entries = simulation.logs[0].entries.clone();
        if second % 360 == 0 {
            let log = &mut simulation.logs[(second / 360 % 2) as usize];
            log.commit = Some(log.get_end_offset());
        }
    };
    simulation.simulate_duration(24 * MINUTE, &mut commit_in_turn);
    let statuses = simulation.simulate_duration(36 * MINUTE, commit_in_turn);
    assert!(
        !statuses.iter().any(|status| status.is_stuck()),
        "{statuses:?}"
    );
}

#[test]
fn paused_partition_without_a_commit_stalls_while_the_others_have_a_backlog() {
    let mut incident = Incident::new(
        2,
        "topics: {orders: {consumers: {billing: {owner: a}}}}",
        0,
        10.0,
    );
    (incident.produce_rate, incident.consumer.paused_partition) = (22, Some(1));
    for _ in 0..20 * MINUTE / SECOND {
        incident.simulation.now += SECOND;
        incident.produce_records(incident.produce_rate);
        incident
            .consumer
            .simulate_one_second(&mut incident.simulation);
        incident.simulation.logs[1].commit = None;
        if incident.simulation.now % INTERVAL == 0 {
            incident.simulation.run_poll();
        }
    }
    assert_eq!(
        incident.simulation.get_subscription().partitions[1].status,
        Stalled
    );
}

#[test]
fn queued_partition_without_a_commit_does_not_stall_after_a_failed_poll() {
    let mut simulation = Simulation::new(2, "topics: {orders: {consumers: {billing: {owner: a}}}}");
    simulation.logs[1].commit = None;
    simulation.produce_records(100_000);
    simulation.run_poll();
    let entry = simulation.logs[0].entries[0];
    simulation.logs[1].entries.push(entry);
    simulation.simulate_duration(20 * MINUTE, |simulation, second| {
        simulation.down = second == 60;
        simulation.logs[0].commit = Some(10 * second);
    });
    assert_eq!(simulation.get_subscription().partitions[1].status, Ok);
}
