//! A group's history, SLO and transactions, pipeline graphs, and a topic's problems.

use serde_json::json;

use super::{NO_CONSOLE_ERRORS, assert_no_horizontal_overflow, open_view};
use crate::harness::browser::Browser;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;

/// Evaluates to the number of pairs of graph nodes that overlap.
const OVERLAP_COUNT: &str =
    "(boxes => boxes.flatMap((a, index) => boxes.slice(0, index).filter(b =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length)(
    [...document.querySelectorAll('foreignObject')].map(node => node.getBoundingClientRect()))";

#[test]
fn group_view_shows_timeline_slo_desired_members_and_transaction() {
    let scenario = Scenario::new();
    let (orders, billing) = (
        scenario.create_topic("orders", 1),
        scenario.register_group("billing"),
    );
    orders.append_records(0, 100);
    billing.commit(&orders, 0, 100);
    let policy =
        json!({ "groups": { &billing.name: { "freshness": "2s", "freshnessTarget": 99.95 } } });
    let kfresh = (scenario.configure_kfresh().policy(policy.to_string())).start();
    let browser = Browser::start();
    open_view(&browser, &kfresh, &format!("group?id={billing}"));
    browser.wait_for_text("#history", "No events in this period");
    browser.wait_for_text(".tile.plain", "100%target 99.95% over 30 days");
    browser.wait_for_text(".tile[data-key='Desired members'] .unknown", "unknown");

    billing.commit(&orders, 0, 40);
    browser.wait_for_text(".timeline", "Rewind");
    browser.wait_for_text(".timeline", "No members");
    browser.wait_for_text(".tile.bad", "target 99.95%");
    let _consumer = billing.configure_consumer(&orders).start();
    browser.wait_for_text(".timeline", "Recovered");
    browser.wait_for_text(".timeline", "Joined");
    let labels = browser.get_texts(".timeline b");
    let find_index = |label: &str| labels.iter().position(|other| other == label).unwrap();
    assert!(
        find_index("Recovered") < find_index("No members"),
        "{labels:?}"
    );
    browser.wait_for_texts(".tile[data-key='Desired members'] strong", &["1"]);
    browser.click_text("#history .choices a", "1h");
    browser.wait_for_texts("#history [aria-current]", &["1h"]);
    browser.wait_for_texts("figure[data-key=Lag] .scale span", &["60", "0"]);
    browser.wait_until("document.querySelectorAll('figure[data-key=Lag] .marker').length > 0");

    let transactional_id = scenario.qualify_name("checkout");
    let producer =
        scenario.create_transactional_producer(&[("transactional.id", &transactional_id)]);
    producer.begin_transaction();
    producer.send(&orders, [Record::keyless()]);
    browser.wait_for_text("section[data-key='Open transactions']", &transactional_id);
    browser.wait_for_texts("td[data-label='First offset']", &["100"]);
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);
}

#[test]
fn pipeline_with_fan_in_fan_out_and_cycle_marks_late_stage() {
    let scenario = Scenario::new();
    let [orders, refunds, ledger] =
        ["orders", "refunds", "ledger"].map(|name| scenario.create_topic(name, 1));
    let long_name = "refund-importer-".repeat(10);
    let [booking, importer, report, retry] =
        ["booking", &long_name, "report", "retry"].map(|name| scenario.register_group(name));
    refunds.append_records(0, 5);
    for (group, topic) in [
        (&booking, &orders),
        (&importer, &refunds),
        (&report, &ledger),
        (&retry, &ledger),
    ] {
        group.commit(topic, 0, 0);
    }
    let policy = json!({ "groups": {
        &booking.name: { "outputTopics": [&ledger.name] },
        &importer.name: { "owner": "finance", "outputTopics": [&ledger.name] },
        &report.name: { "owner": "analytics", "endToEndFreshness": "2s" },
        &retry.name: { "outputTopics": [&orders.name] },
    } });
    let kfresh = (scenario.configure_kfresh().policy(policy.to_string())).start();
    let browser = Browser::start();
    open_view(&browser, &kfresh, "pipelines");
    let assert_graph = || {
        browser.wait_for_texts(".stage.blamed > a", &[&importer.name]);
        let counts = [".stage", ".topic-node", ".edge", ".edge.backward"];
        assert_eq!(
            counts.map(|selector| browser.get_texts(selector).len()),
            [4, 3, 7, 1]
        );
        assert_eq!(browser.evaluate_script(OVERLAP_COUNT), 0);
        assert_no_horizontal_overflow(&browser);
    };
    assert_graph();
    browser.select_option("status", "blocked");
    browser.wait_for_text(".empty", "No pipeline matches");
    browser.select_option("status", "stopped");
    assert_graph();
    browser.emulate_phone();
    browser.wait_until("document.querySelector('.graph').viewBox.baseVal.width < 360");
    assert_graph();

    browser.click_text(".stage > a", &report.name);
    browser.wait_for_text(".diagnosis", "Upstream");
    browser.wait_for_text(".tile.bad[data-key='End to end']", "objective 2s");
    assert_graph();

    open_view(&browser, &kfresh, "problems?owner=analytics");
    browser.wait_for_texts(".problem:only-child h2 a", &[&importer.name, &report.name]);
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);
}

#[test]
fn topic_view_shows_each_problem_with_its_own_remedy() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("uploads", 8);
    // Partition 0 has one hot key, partition 1 has many keyless records, and partition 2 has large ones.
    let _traffic = topic.produce_at_rate(400.0, |n| match n % 20 {
        0..7 => Record::keyed("tenant").partition(0),
        7..14 => Record::keyless().partition(1),
        14 => Record::keyed(n.to_string())
            .partition(2)
            .value([b'x'; 8000]),
        index => Record::keyed(n.to_string()).partition(index as i32 - 12),
    });
    let reader = scenario.register_group("reader");
    reader.commit_partition_offsets(&topic, [0; 8]);
    let kfresh = scenario.configure_kfresh().start();
    let browser = Browser::start();
    open_view(&browser, &kfresh, &format!("topic?name={topic}"));
    browser.wait_until(
        "(cards => new Set(cards.map(card => card.querySelector('.remedy').textContent)).size == 3
          && ['hot key', 'null keys', 'large records'].every(cause => cards.some(card => card.textContent.includes(cause))))(
          [...document.querySelectorAll('.problem')].filter(card => card.textContent.includes('Hot partition')))",
    );
    browser.wait_for_text("figcaption", "Bytes by partition");

    topic.add_partitions(10);
    let resize = "section[data-key=Resize]";
    browser.wait_for_text(resize, "From 8 to 10");
    browser.wait_for_text(&format!("{resize} a"), &reader.name);
    browser.wait_for_text(resize, "What to do");
    browser.click_text("#views a", "Topics");
    browser.wait_for_text("td[data-label=Problems]", "Resize");
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);
}
