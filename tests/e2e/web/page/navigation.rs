//! Keyboard use, users' text, pagination and the cluster selector.

use serde_json::json;

use super::proxy::PrefixProxy;
use super::{NO_CONSOLE_ERRORS, open_view};
use crate::harness::browser::{Browser, ENTER};
use crate::harness::process::find_free_address;
use crate::harness::scenario::Scenario;
use crate::web::{SPECIAL_GROUP_IDS, StuckPartition};

#[test]
fn keyboard_navigation_reaches_diagnosis_behind_path_prefix() {
    let scenario = Scenario::new();
    let StuckPartition { topic, group, .. } = &StuckPartition::new(&scenario);
    let rewound = scenario.register_group("rewound");
    rewound.commit(topic, 0, 400);
    let policy = format!("groups: {{ {}: {{}} }}", scenario.qualify_name("never-ran"));
    let mut kfresh = scenario.configure_kfresh().policy(policy).start();
    let security = kfresh
        .get("/")
        .header("content-security-policy")
        .unwrap()
        .to_owned();
    assert!(security.starts_with("default-src 'none'") && !security.contains("unsafe"));
    let browser = Browser::start();
    browser.open_url(&PrefixProxy::start(&kfresh).url);
    browser.wait_for_text("tbody tr", "Stuck record");
    browser.wait_for_text("tbody tr:first-child", "never-ran");
    browser.wait_for_text("tbody tr:first-child .unknown[title]", "unknown");

    browser.press_keys("/billing");
    browser.wait_until("document.querySelectorAll('tbody tr').length == 1");
    browser.press_keys(&format!("{ENTER}{ENTER}"));
    browser.wait_for_text("h1", &group.name);
    browser.wait_for_text(
        ".diagnosis",
        "Partition 7 is stuck at offset 500, held by billing-7 on 127.0.0.1",
    );
    browser.wait_for_text("tbody tr:first-child", "The record's timestamp");
    browser.wait_until("document.querySelector('figure .line').getTotalLength() > 0");

    browser.evaluate_script("document.querySelector('.facts a').click()");
    browser.wait_for_text("h1", &topic.name);
    browser.wait_until(
        "document.querySelectorAll('figure[data-key^=Records] .good .bar').length == 12",
    );

    rewound.commit(topic, 0, 100);
    browser.click_text("#views a", "Findings");
    browser.wait_for_text("h1", "Findings");
    browser.wait_for_text("tbody tr", "Rewind");
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);

    kfresh.terminate();
    browser.wait_for_text("#notices", "does not answer");
    browser.wait_for_text("main.stale", "Rewind");
    kfresh.restart();
    browser.wait_for_text("main", "Nothing has been found");
}

#[test]
fn special_characters_are_escaped_and_refresh_preserves_focus_and_scroll() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    topic.append_records(0, 100);
    let groups = SPECIAL_GROUP_IDS.map(|name| scenario.register_group(name));
    (0..)
        .zip(&groups)
        .for_each(|(offset, group)| group.commit(&topic, 0, offset));
    let policy = json!({ "topics": { &topic.name: { "purpose": SPECIAL_GROUP_IDS[0] } } });
    let kfresh = scenario
        .configure_kfresh()
        .policy(policy.to_string())
        .start();
    let browser = Browser::start();

    let get_display_name = |index: usize| match index {
        5 => scenario.qualify_name(r"esc\u{1b}[2J\u{a}next\u{202e}"),
        _ => groups[index].name.clone(),
    };
    for index in 0..groups.len() {
        browser.open_url(&kfresh.get_url("/#/groups?sort=lag"));
        browser.wait_for_text("tbody tr:nth-child(6)", &get_display_name(5));
        browser.press_keys(&format!("{}{ENTER}", "j".repeat(index + 1)));
        browser.wait_for_text("h1", &get_display_name(index));
        assert_eq!(
            browser.evaluate_script("document.querySelectorAll('main img, main script').length"),
            0
        );
    }
    open_view(&browser, &kfresh, &format!("topic?name={topic}"));
    browser.wait_for_text(".facts", SPECIAL_GROUP_IDS[0]);

    browser.open_url(&kfresh.get_url("/#/groups?sort=lag"));
    browser.wait_for_text("h1", "Consumer groups");
    browser.press_keys("jjjj");
    browser.evaluate_script("scrollTo(0, 90)");
    groups[3].commit(&topic, 0, 0);
    groups[0].commit(&topic, 0, 50);
    browser.wait_for_text("tbody tr:first-child", &get_display_name(3));
    browser.wait_for_text("tbody tr:last-child", &get_display_name(0));
    assert_eq!(
        browser.evaluate_script("[document.activeElement.textContent, scrollY]"),
        json!([get_display_name(3), 90])
    );
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);

    let background = "getComputedStyle(document.body).backgroundColor";
    let before = browser.evaluate_script(background);
    browser.evaluate_script("document.getElementById('theme').click()");
    assert_ne!(browser.evaluate_script(background), before);
}

#[test]
fn cluster_topic_and_partition_page_are_selectable() {
    let scenario = Scenario::new();
    let (wide, narrow, group) = (
        scenario.create_topic("wide", 60),
        scenario.create_topic("narrow", 1),
        scenario.register_group("mirror"),
    );
    group.commit_partition_offsets(&wide, [0; 60]);
    group.commit(&narrow, 0, 0);
    let clusters = json!({ "clusters": { "east": { "brokers": scenario.brokers() }, "west": { "brokers": find_free_address() } } });
    let config = scenario.write_file("kfresh.yaml", clusters.to_string());
    let kfresh = scenario
        .configure_kfresh()
        .without_env("KFRESH_BROKERS")
        .args(["--config", &config])
        .start();
    let browser = Browser::start();
    browser.open_url(&kfresh.get_url(&format!("/#/group?id={group}")));
    browser.wait_for_text(".pager", "1 to 50 of 61");
    browser.click_text(".pager a", "Next");
    browser.wait_for_text(".pager", "51 to 61 of 61");
    browser.press_keys(&format!("j{ENTER}"));
    browser.wait_for_text(".facts", "All its topics");
    assert_eq!(
        browser.evaluate_script("document.querySelectorAll('tbody tr').length"),
        1
    );

    open_view(&browser, &kfresh, "groups?offset=500");
    browser.wait_for_text(".empty", "past the end of a list of 1");
    browser.click_text(".empty a", "Last page");
    browser.wait_for_text("tbody", &group.name);

    browser.evaluate_script("document.getElementById('cluster').focus()");
    browser.press_keys("w");
    browser.wait_for_text("#notices", "cannot poll the cluster");
    browser.wait_for_text(".tile", "unknown");
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);
}
