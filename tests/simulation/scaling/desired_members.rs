//! The desired member count of a group that no autoscaler controls.

use std::sync::Arc;

use kfresh::model::scaling::{HoldReason, MemberCapacity, ScalingPlan, ScalingUnknown};
use kfresh::model::{GroupType, Partition};

use super::group::ConsumerGroup;
use crate::simulation::*;

const CAPACITY: f64 = 50.0;

struct Scenario {
    group: ConsumerGroup,
    rate: f64,
    /// The additional records per second on partition 0.
    hot_key_rate: f64,
}

impl Scenario {
    /// Runs 3 members on 12 partitions at 60% utilization, for five minutes.
    fn start(policy: &str) -> Self {
        let mut scenario = Self {
            group: ConsumerGroup::new(Simulation::new(12, policy), 3, CAPACITY, 1),
            rate: 90.0,
            hot_key_rate: 0.0,
        };
        assert_eq!(scenario.list_counts(5 * MINUTE), [None, Some(3)]);
        scenario
    }

    /// Like `start`, followed by a surge that measures the capacity.
    fn start_with_measured_capacity(policy: &str) -> Self {
        let mut scenario = Self::start(policy);
        scenario.group.produce_records(10_000.0, None);
        scenario.list_counts(30 * MINUTE);
        let plan = scenario.get_plan();
        let Some(MemberCapacity::Measured(rate)) = plan.capacity else {
            panic!("{plan:?}");
        };
        assert!((rate / CAPACITY - 1.0).abs() < 0.1, "{plan:?}");
        assert_eq!(plan.desired_members, 3);
        scenario
    }

    /// Runs for `duration`, and returns the desired counts without repetitions.
    fn list_counts(&mut self, duration: i64) -> Vec<Option<u32>> {
        let mut counts = Vec::new();
        for _ in 0..duration / SECOND {
            self.group.produce_records(self.rate, None);
            self.group.produce_records(self.hot_key_rate, Some(0));
            self.group.consume_one_second();
            let simulation = &mut self.group.simulation;
            if simulation.now % INTERVAL == 0 {
                simulation.run_poll();
                counts.push(simulation.snapshot.groups[0].get_desired_members());
            }
        }
        counts.dedup();
        counts
    }

    fn get_plan(&self) -> ScalingPlan {
        self.group.simulation.snapshot.groups[0].scaling.unwrap()
    }

    #[track_caller]
    fn assert_held(&mut self, duration: i64, reason: HoldReason) {
        assert_eq!(self.list_counts(duration), [Some(3)]);
        assert_eq!(self.get_plan().hold_reason, Some(reason));
    }
}

#[test]
fn healthy_group_without_a_measured_capacity_keeps_its_count() {
    let mut scenario = Scenario::start("");
    assert_eq!(scenario.list_counts(HOUR), [Some(3)]);
    scenario.rate = 135.0;
    assert_eq!(scenario.list_counts(20 * MINUTE), [Some(3)]);
}

#[test]
fn sustained_rate_allows_a_decrease_when_traffic_falls() {
    let mut scenario = Scenario::start("");
    scenario.rate = 15.0;
    assert_eq!(scenario.list_counts(10 * MINUTE), [Some(3), Some(1)]);
    let capacity = scenario.get_plan().capacity;
    assert!(matches!(capacity, Some(MemberCapacity::LowerBound(_))));
}

#[test]
fn retained_capacity_raises_the_count_before_a_backlog_exists() {
    let mut scenario = Scenario::start_with_measured_capacity("");
    scenario.rate = 140.0;
    assert_eq!(scenario.list_counts(10 * MINUTE), [Some(3), Some(4)]);
    assert_eq!(
        scenario.group.simulation.get_subscription().assessment,
        None
    );
}

#[test]
fn step_above_an_unmeasured_capacity_raises_the_count_in_proportion() {
    let mut scenario = Scenario::start("defaults: {freshness: 1m}");
    scenario.rate = 200.0;
    assert_eq!(scenario.list_counts(30 * SECOND), [Some(3), Some(6)]);
}

#[test]
fn surge_raises_the_count_at_the_first_poll_only_under_a_short_objective() {
    for create_scenario in [Scenario::start, Scenario::start_with_measured_capacity] {
        for (freshness, record_count, expected) in [
            ("1m", 20_000.0, 4..=12),
            ("1m", 5_000.0, 3..=3),
            ("5m", 100_000.0, 3..=3),
        ] {
            let mut scenario = create_scenario(&format!("defaults: {{freshness: {freshness}}}"));
            scenario.group.produce_records(record_count, None);
            let counts = scenario.list_counts(INTERVAL);
            assert!(
                matches!(counts[..], [Some(count)] if expected.contains(&count)),
                "freshness={freshness} record_count={record_count} counts={counts:?}"
            );
        }
    }
}

#[test]
fn group_is_not_doubled_for_a_utilization_just_above_the_limit() {
    let mut scenario = Scenario::start_with_measured_capacity("");
    for (utilization, expected) in [(0.7, 6), (0.89, 6), (1.1, 12)] {
        let capacity = scenario.get_plan().capacity.unwrap().get_rate();
        scenario.rate = utilization * 6.0 * capacity;
        scenario.group.set_member_count(6);
        scenario.list_counts(5 * MINUTE);
        assert_eq!(
            scenario.get_plan().desired_members,
            expected,
            "{utilization}"
        );
    }
}

#[test]
fn end_of_a_stall_raises_the_count_for_its_backlog_within_three_polls() {
    let mut scenario = Scenario::start("defaults: {freshness: 1m}");
    scenario.group.inject_stuck_record(4 * MINUTE);
    scenario.assert_held(4 * MINUTE, HoldReason::StuckRecord);
    scenario.list_counts(3 * INTERVAL);
    let plan = scenario.get_plan();
    assert!(
        plan.desired_members > 3 && plan.hold_reason.is_none(),
        "{plan:?}"
    );
    scenario.list_counts(15 * MINUTE);
    assert_eq!(scenario.get_plan().desired_members, 3);
}

#[test]
fn excess_members_are_not_desired() {
    let mut scenario = Scenario::start_with_measured_capacity("");
    scenario.group.set_member_count(12);
    assert_eq!(scenario.list_counts(10 * MINUTE), [Some(3)]);
}

#[test]
fn overload_needs_at_least_consumers_needed_and_more_for_a_shorter_objective() {
    let counts = ["1h", "1m"].map(|freshness| {
        let mut scenario = Scenario::start(&format!("defaults: {{freshness: {freshness}}}"));
        scenario.rate = 210.0;
        scenario.list_counts(5 * MINUTE);
        let subscription = scenario.group.simulation.get_subscription();
        assert_eq!(subscription.consumers_needed, Some(6));
        let plan = scenario.get_plan();
        (plan.desired_members, plan.count_without_backlog)
    });
    assert_eq!(counts, [(6, None), (12, Some(6))]);
}

#[test]
fn count_is_limited_by_partitions_and_max_instances() {
    for (policy, count, reason) in [
        ("", 12, HoldReason::PartitionCount),
        (
            "groups: {billing: {maxInstances: 5}}",
            5,
            HoldReason::MaxInstances,
        ),
    ] {
        let mut scenario = Scenario::start(policy);
        scenario.rate = 900.0;
        let counts = scenario.list_counts(3 * MINUTE);
        assert_eq!(counts.into_iter().max(), Some(Some(count)));
        assert_eq!(scenario.get_plan().hold_reason, Some(reason));
    }
}

#[test]
fn share_group_count_exceeds_the_partition_count() {
    let mut simulation = Simulation::new(1, "defaults: {freshness: 1h}");
    simulation.group_type = GroupType::Share;
    simulation.simulate_duration(5 * MINUTE, |simulation, second| {
        simulation.produce_records(45);
        simulation.logs[0].commit = Some(10 * second);
    });
    assert_eq!(simulation.snapshot.groups[0].get_desired_members(), Some(6));
}

#[test]
fn stuck_record_holds_the_count() {
    let mut scenario = Scenario::start_with_measured_capacity("");
    scenario.group.inject_stuck_record(HOUR);
    scenario.assert_held(4 * MINUTE, HoldReason::StuckRecord);
}

#[test]
fn hot_key_holds_the_count() {
    for create_scenario in [Scenario::start, Scenario::start_with_measured_capacity] {
        let mut scenario = create_scenario("");
        scenario.hot_key_rate = 1.5 * CAPACITY;
        scenario.assert_held(15 * MINUTE, HoldReason::HotPartition);
    }
}

#[test]
fn open_transaction_holds_the_count() {
    let mut scenario = Scenario::start_with_measured_capacity("");
    for log in &mut scenario.group.simulation.logs {
        log.open_transaction_offset = Some(log.get_end_offset());
    }
    scenario.assert_held(15 * MINUTE, HoldReason::OpenTransaction);
}

#[test]
fn outage_holds_the_count_although_no_records_arrive() {
    let mut scenario = Scenario::start_with_measured_capacity("");
    scenario.rate = 0.0;
    scenario.group.simulation.logs[0].leaderless = true;
    scenario.assert_held(15 * MINUTE, HoldReason::PartitionUnavailable);
}

#[test]
fn slowdown_holds_the_count_for_six_windows() {
    for create_scenario in [Scenario::start, Scenario::start_with_measured_capacity] {
        let mut scenario = create_scenario("");
        scenario.group.capacity = CAPACITY / 4.0;
        scenario.assert_held(29 * MINUTE, HoldReason::SlowerMembers);
        assert_eq!(scenario.list_counts(5 * MINUTE), [Some(3), Some(12)]);
    }
}

#[test]
fn faults_hold_the_count_under_a_short_objective() {
    for create_scenario in [Scenario::start, Scenario::start_with_measured_capacity] {
        let policy = "defaults: {freshness: 1m}";
        let mut scenario = create_scenario(policy);
        scenario.group.capacity = CAPACITY / 4.0;
        scenario.assert_held(10 * MINUTE, HoldReason::SlowerMembers);

        let mut scenario = create_scenario(policy);
        scenario.hot_key_rate = 3.0 * CAPACITY;
        scenario.assert_held(10 * MINUTE, HoldReason::HotPartition);
    }
}

#[test]
fn temporary_members_do_not_change_the_count() {
    let mut scenario = Scenario::start("");
    for member_count in [4, 3, 4, 5, 4, 2, 3] {
        scenario.group.set_member_count(member_count);
        assert_eq!(scenario.list_counts(45 * SECOND), [Some(3)]);
    }
}

#[test]
fn periodic_load_does_not_make_the_count_oscillate() {
    let mut scenario = Scenario::start_with_measured_capacity("");
    let mut counts = Vec::new();
    for rate in [20.0, 110.0].repeat(10) {
        scenario.rate = rate;
        counts.extend(scenario.list_counts(2 * MINUTE));
    }
    counts.dedup();
    assert!(counts.len() <= 4, "{counts:?}");
}

#[test]
fn count_is_absent_while_polls_fail_and_resumes_from_the_member_count() {
    let mut scenario = Scenario::start("");
    scenario.group.simulation.down = true;
    scenario.group.set_member_count(6);
    assert_eq!(scenario.list_counts(10 * MINUTE), [None]);
    scenario.group.simulation.down = false;
    assert_eq!(scenario.list_counts(5 * MINUTE), [None, Some(6)]);
}

#[test]
fn count_is_absent_without_members_or_with_a_topic_on_another_shard() {
    let mut scenario = Scenario::start("");
    let membership = scenario.group.simulation.membership.as_mut().unwrap();
    let assigned = &mut Arc::make_mut(membership).members[0].assigned;
    assigned.push(("payments".into(), vec![Partition(0)]));
    assert_eq!(scenario.list_counts(5 * MINUTE), [None]);
    let scaling = scenario.group.simulation.snapshot.groups[0].scaling;
    assert_eq!(scaling, Err(ScalingUnknown::UnmonitoredTopics));

    let mut scenario = Scenario::start("");
    scenario.group.set_member_count(0);
    assert_eq!(scenario.list_counts(5 * MINUTE), [None]);
}
