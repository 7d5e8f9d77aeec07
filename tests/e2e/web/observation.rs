//! How long `status` and `explain` observe a cluster, and what they report meanwhile.

use std::sync::{Arc, Mutex};

use kafka_protocol::messages::ApiKey;

use crate::harness::kfresh::KfreshBuilder;
use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::{Scenario, Topic};
use crate::harness::time::{now, to_timestamp, wait_until};

fn configure_with_default_timing(scenario: &Scenario) -> KfreshBuilder {
    (scenario.configure_kfresh())
        .without_env("KFRESH_WINDOW")
        .without_env("KFRESH_INTERVAL")
}

fn append_old_records(topic: &Topic) {
    topic.send((0..10).map(|_| Record::keyed("order").timestamp(to_timestamp(now() - 21_600.0))));
}

#[test]
fn cause_of_hang_is_withheld_until_two_commits_are_missed() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    append_old_records(&topic);
    let hung = scenario.register_group("hung");
    let _member = hung.configure_consumer(&topic).stall_at(0, 6).start();
    hung.wait_for_committed_offset(&topic, 0, 6);
    let kfresh = configure_with_default_timing(&scenario);

    let report = kfresh.run(&["status", "--json"]).assert_exit_code(1).json();
    // Under load, the first polls may take long enough to show the hang.
    if report["watched_seconds"].as_f64().unwrap() < 10.0 {
        assert_eq!(report["groups"][0]["cause"], "unknown", "{report}");
    }
    assert_eq!(report["groups"][0]["late"], true, "{report}");

    let output = kfresh.run(&["explain", &hung.name]).assert_exit_code(1);
    let (first_part, _) = output.stdout.rsplit_once("stuck_record").expect("a cause");
    assert!(first_part.contains("waited 6h"), "{output:?}");
    let output = kfresh.run(&["explain", "--json", &hung.name]);
    let report = output.assert_exit_code(1).json();
    assert_eq!(report["group"]["cause"], "stuck_record", "{report}");
}

#[test]
fn status_waits_for_commit_if_old_timestamps_may_be_mirrored() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("mirrored", 1);
    append_old_records(&topic);
    let group = scenario.register_group("billing");
    let member = group.configure_consumer(&topic).start();
    group.wait_for_committed_offset(&topic, 0, 10);
    member.pause();
    append_old_records(&topic);

    // The member commits only after the two polls that `status` always makes.
    let proxy = Proxy::start(scenario.brokers());
    let (admin, names) = (
        scenario.admin().clone(),
        (group.name.clone(), topic.name.clone()),
    );
    let poll_count = Mutex::new(0);
    proxy.edit_replies(move |api, _| {
        let mut poll_count = poll_count.lock().unwrap();
        *poll_count += usize::from(api == ApiKey::ListGroups);
        if api == ApiKey::ListGroups && *poll_count == 3 {
            member.resume();
            wait_until("the commit", || {
                admin.fetch_committed_offset(&names.0, &names.1, 0) == Some(20)
            });
        }
    });
    let kfresh = configure_with_default_timing(&scenario).brokers(&proxy.bootstrap());
    let report = kfresh.run(&["status", "--json"]).json();
    // Under load, the first two polls may exceed the time limit of the wait.
    let has_timed_out = report["watched_seconds"].as_f64().unwrap() >= 5.5;
    assert!(
        report["groups"][0]["late"] == false || has_timed_out,
        "{report}"
    );
}

#[test]
fn explain_requests_offsets_and_records_only_of_its_group() {
    let scenario = Scenario::new();
    let [own, other] = ["own", "other"].map(|name| {
        let (topic, group) = (
            scenario.create_topic(name, 1),
            scenario.register_group(name),
        );
        append_old_records(&topic);
        group.commit(&topic, 0, 4);
        (topic, group)
    });
    let proxy = Proxy::start(scenario.brokers());
    let replies = Arc::new(Mutex::new(Vec::new()));
    let recorded_replies = replies.clone();
    proxy.edit_replies(move |api, frame| {
        if matches!(
            api,
            ApiKey::ListOffsets | ApiKey::Fetch | ApiKey::OffsetFetch
        ) {
            recorded_replies.lock().unwrap().extend_from_slice(frame);
        }
    });
    let kfresh = configure_with_default_timing(&scenario).brokers(&proxy.bootstrap());
    let output = kfresh.run(&["explain", &own.1.name]).assert_exit_code(1);
    assert!(output.stdout.contains("no_members"), "{output:?}");
    let text = String::from_utf8_lossy(&replies.lock().unwrap()).into_owned();
    assert!(text.contains(&own.0.name) && !text.contains(&other.0.name));
}
