//! Member metrics for every group protocol.

use bytes::Bytes;

use super::{GROUP_TYPE, LAG, MEMBERS};
use crate::harness::admin::retry_request;
use crate::harness::java::has_new_group_protocols;
use crate::harness::member::Member;
use crate::harness::poller::{TestPoller, find_group};
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::secs;
use crate::harness::wire::check_error_code;

#[test]
fn members_beyond_partition_count_are_idle() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 12),
        scenario.register_group("billing"),
    );
    billing.commit_partition_offsets(&orders, [0; 12]);
    let _members: Vec<_> = (0..20)
        .map(|_| billing.configure_consumer(&orders).spawn())
        .collect();

    let kfresh = scenario.configure_kfresh().start();
    kfresh.wait_until("20 members, 8 of them idle", |scrape| {
        scrape.get(&billing.select_metric(MEMBERS)) == Some(20.0)
            && scrape.get(&billing.select_metric("kfresh_consumer_idle_members")) == Some(8.0)
            && scrape.sum(&billing.select_metric("kfresh_consumer_partition_assigned")) == 12.0
    });
}

#[test]
fn member_join_increments_rebalance_count() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("billing"),
    );
    billing.commit_partition_offsets(&orders, [0; 2]);
    let _first = billing.configure_consumer(&orders).start();
    let kfresh = scenario.configure_kfresh().start();
    let rebalances = billing.select_metric("kfresh_consumer_rebalances_total");
    kfresh.wait_for_value(&billing.select_metric(MEMBERS), 1.0);
    kfresh.wait_for_polls(4).assert_zero_or_absent(&rebalances);

    let _second = billing.configure_consumer(&orders).start();
    kfresh.wait_for_value(&billing.select_metric(MEMBERS), 2.0);
    kfresh.wait_for_value_in_range(&rebalances, 1.0, 2.0);
}

#[test]
fn epoch_of_empty_group_increases_when_member_joins_and_leaves_between_polls() {
    if !has_new_group_protocols() {
        return;
    }
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    let mut poller = TestPoller::connect(scenario.brokers());
    let mut run_member = || {
        drop(
            billing
                .configure_consumer(&orders)
                .use_consumer_protocol()
                .start(),
        );
        let find_epoch = |poll: &_| {
            let membership = find_group(poll, &billing.name)?.membership.as_ref()?;
            membership.epoch.filter(|_| membership.members.is_empty())
        };
        find_epoch(&poller.wait_for_poll(|poll| find_epoch(poll).is_some())).unwrap()
    };
    let (first_epoch, second_epoch) = (run_member(), run_member());
    assert!(
        second_epoch >= first_epoch + 2,
        "{first_epoch}, {second_epoch}"
    );
}

#[test]
fn all_group_protocols_are_measured_without_errors_or_logs() {
    let scenario = Scenario::new();
    let orders = scenario.create_topic("orders", 1);
    orders.append_records(0, 100);
    let [classic, modern, connect, streams, share] =
        ["classic", "modern", "connect", "streams", "share"]
            .map(|name| scenario.register_group(name));
    let coordinator = |group: &str| scenario.admin().connect_to_coordinator(group);

    let _classic = classic.configure_consumer(&orders).stall_at(0, 90).start();
    retry_request("join as a Connect worker", || {
        let opaque = || Bytes::from_static(b"\xff\xfenot the consumer protocol");
        Member::join_classic_group(
            &mut coordinator(&connect.name)?,
            &connect.name,
            "connect",
            opaque(),
            opaque(),
        )
    });
    let mut expected = vec![(&classic, Some(10.0), "classic")];

    let _modern = has_new_group_protocols().then(|| {
        expected.extend([
            (&modern, Some(20.0), "consumer"),
            (&streams, Some(30.0), "streams"),
            (&share, None, "share"),
        ]);
        retry_request("join and commit as Streams", || {
            let mut coordinator = coordinator(&streams.name)?;
            let member = Member::join_streams_group(&mut coordinator, &streams.name, &orders.name)?;
            let reply = coordinator
                .exchange_request(9, &member.build_commit_request(&orders.name, &[(0, 70)]))?;
            check_error_code(reply.topics[0].partitions[0].error_code)
        });
        retry_request("join a share group", || {
            Member::join_share_group(&mut coordinator(&share.name)?, &share.name, &orders.name)
        });
        modern
            .configure_consumer(&orders)
            .use_consumer_protocol()
            .stall_at(0, 80)
            .start()
    });

    let kfresh = scenario.configure_kfresh().window("5m").start();
    for (group, lag, group_type) in expected {
        kfresh.wait_for_value(&group.select_metric(MEMBERS), 1.0);
        kfresh.wait_for_value(
            &group.select_metric(GROUP_TYPE).label("type", group_type),
            1.0,
        );
        if let Some(lag) = lag {
            kfresh.wait_for_value(&group.select_metric(LAG), lag);
        }
        // The other two members never acknowledge an assignment.
        if matches!(group_type, "classic" | "consumer") {
            kfresh.wait_for_value(
                &group.select_metric("kfresh_consumer_partition_assigned"),
                1.0,
            );
        }
    }
    let errors = select_metric("kfresh_errors_total");
    let (errors_before, logs_before) = (kfresh.wait_for_polls(2).sum(&errors), kfresh.read_logs());
    let scrape = kfresh.assert_for_duration(secs(5), |_| {});
    assert_eq!(kfresh.read_logs(), logs_before);
    assert_eq!(scrape.sum(&errors), errors_before, "{scrape}");
    scrape.assert_series_absent(&connect.select_metric(LAG));
    scrape.assert_series_absent(&share.select_metric(LAG));
}
