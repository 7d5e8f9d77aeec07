//! The owner and status filters, and policy violations.

use serde_json::json;

use super::{NO_CONSOLE_ERRORS, ROW_LINKS, assert_no_horizontal_overflow, open_view};
use crate::harness::browser::Browser;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::time::{now, to_timestamp};

#[test]
fn owner_and_status_filters_apply_across_views() {
    let scenario = Scenario::new();
    let [orders, archive] = ["orders", "archive"].map(|name| scenario.create_topic(name, 1));
    let [both, billing] = ["both", "billing"].map(|name| scenario.register_group(name));
    let nine_days_ago = to_timestamp(now() - 9.25 * 86_400.0);
    archive.send((0..7).map(|_| Record::keyless().timestamp(nine_days_ago)));
    orders.append_records(0, 10);
    both.commit(&archive, 0, 0);
    both.commit(&orders, 0, 7);
    billing.commit(&orders, 0, 10);
    let policy = json!({ "topics": {
        &orders.name: {
            "owner": "shop",
            "partitions": { "count": 4 },
            "consumers": { &both.name: { "freshness": "1s" } },
        },
        &archive.name: {
            "owner": "shop-archive",
            "partitions": { "count": 2 },
            "consumers": { &both.name: { "freshness": "30d", "commitInterval": "30d" } },
        },
    } });
    let mut kfresh = (scenario.configure_kfresh().policy(policy.to_string())).start();
    let browser = Browser::start();

    // The row has the values of the late topic, although the other one is staler and has more lag.
    open_view(&browser, &kfresh, "groups");
    browser.wait_for_text("tbody tr:first-child", "Stopped");
    browser.wait_for_text("tbody tr:first-child", "worst of 2");
    let get_cell = |label: &str| {
        browser
            .get_texts(&format!("td[data-label={label}]"))
            .remove(0)
    };
    assert_eq!(get_cell("Lag"), "3max 3");
    assert!(
        get_cell("Staleness").ends_with("objective 1s") && !get_cell("Staleness").contains("9d")
    );
    browser.click_text(ROW_LINKS, &both.name);
    browser.wait_for_texts(".tile[data-key=Lag] strong", &["3"]);
    browser.wait_for_text(".tile[data-key=Staleness]", "objective 1s");

    browser.click_text("#views a", "Groups");
    browser.select_option("owner", "shop-archive");
    browser.wait_for_texts(ROW_LINKS, &[&both.name]);
    browser.wait_for_text("td[data-label=Staleness]", "9d 6hobjective 60d");
    browser.click_text(ROW_LINKS, &both.name);
    browser.wait_for_text(".tile[data-key=Staleness]", "9d 6hobjective 60d");

    browser.click_text("#views a", "Groups");
    browser.select_option("owner", "shop");
    browser.wait_for_texts(ROW_LINKS, &[&both.name, &billing.name]);
    browser.select_option("status", "late");
    browser.wait_for_texts(ROW_LINKS, &[&both.name]);
    browser.click_text("#views a", "Problems");
    browser.wait_for_texts(".problem h2 a", &[&both.name]);
    browser.click_text("#views a", "Topics");
    browser.wait_for_texts(ROW_LINKS, &[&orders.name]);
    browser.wait_for_text("td[data-label=Problems]", "Policy violation");
    browser.select_option("owner", "");
    browser.wait_for_texts(".active option:checked", &["Late"]);
    browser.wait_for_texts(ROW_LINKS, &[&orders.name]);
    browser.select_option("status", "blocked");
    browser.wait_for_text(".empty", "No topic matches the filters");
    browser.evaluate_script("history.go(-2)");
    browser.wait_for_texts(".active option:checked", &["shop (1 late)", "Late"]);
    browser.click_text("#views a", "Violations");
    browser.wait_for_texts(ROW_LINKS, &["Partition count"]);
    let violation_url = browser.evaluate_script("document.querySelector('tbody a').href");

    browser.click_text("#views a", "Groups");
    browser.evaluate_script("location.reload()");
    browser.wait_for_texts(ROW_LINKS, &[&both.name]);
    browser.wait_for_texts(".active option:checked", &["shop (1 late)", "Late"]);
    browser.select_option("status", "blocked");
    browser.wait_for_text(".empty", "No group matches the filters");

    browser.emulate_phone();
    browser.click_text(".empty a", "Clear");
    browser.wait_for_texts(ROW_LINKS, &[&both.name, &billing.name]);
    browser.select_option("sort", "name");
    browser.wait_for_texts(ROW_LINKS, &[&billing.name, &both.name]);
    assert_no_horizontal_overflow(&browser);
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);

    kfresh.terminate();
    kfresh.restart();
    browser.open_url(violation_url.as_str().unwrap());
    browser.wait_for_text("h1", "Partition count");
    let violations = kfresh.get("/api/v1/violations?owner=shop").json();
    browser.wait_for_text("dd", violations["items"][0]["remedy"].as_str().unwrap());
    kfresh.write_policy("{}");
    browser.wait_for_text(".empty", "no longer sees this violation");
    browser.wait_for_text("dd", &orders.name);
    open_view(&browser, &kfresh, "topic?name=..");
    browser.wait_for_text(".empty", "no item of that name");
}

#[test]
fn long_pipeline_is_drawn_around_selected_group() {
    let scenario = Scenario::new();
    let name_stage = |kind: &str, index: usize| scenario.qualify_name(&format!("{kind}-{index}"));
    let topics = (0..100).map(|index| {
        let consumer = json!({ "outputTopics": [name_stage("topic", index + 1)] });
        let topic = json!({ "consumers": { name_stage("group", index): consumer } });
        (name_stage("topic", index), topic)
    });
    let policy = json!({ "topics": serde_json::Map::from_iter(topics) });
    let kfresh = (scenario.configure_kfresh().policy(policy.to_string())).start();
    let browser = Browser::start();
    let group = name_stage("group", 50);
    open_view(&browser, &kfresh, &format!("group?id={group}"));
    browser.wait_for_text(".pipeline .capped", "Only stages 31 to 70 are drawn");
    browser.wait_for_texts(".stage.selected > a", &[&group]);
    assert_eq!(browser.get_texts(".stage").len(), 40);
}
