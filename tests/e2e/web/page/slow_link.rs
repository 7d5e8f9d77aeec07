//! Input that arrives before the previous response, and the position after Back and Next.

use serde_json::json;

use super::proxy::PrefixProxy;
use super::{NO_CONSOLE_ERRORS, ROW_LINKS};
use crate::harness::browser::{Browser, ENTER};
use crate::harness::process::find_free_address;
use crate::harness::scenario::Scenario;

const POSITION: &str = "[document.activeElement.textContent, scrollY]";

#[test]
fn early_keys_act_on_requested_rows_and_position_is_kept() {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("orders", 1);
    let groups = Vec::from_iter((0..100).map(|n| scenario.register_group(&format!("app_{n:02}"))));
    groups.iter().for_each(|group| group.commit(&topic, 0, 0));
    let clusters = json!({ "clusters": {
        "east": { "brokers": scenario.brokers() },
        "west": { "brokers": find_free_address() },
    } });
    let config = scenario.write_file("kfresh.yaml", clusters.to_string());
    let kfresh = scenario
        .configure_kfresh()
        .without_env("KFRESH_BROKERS")
        .args(["--config", &config])
        .start();
    let proxy = PrefixProxy::start(&kfresh);
    let browser = Browser::start();
    browser.open_url(&format!("{}#/groups?sort=name", proxy.url));
    browser.wait_for_text(".pager", "1 to 50 of 100");

    browser.press_keys(&"j".repeat(30));
    let row_position = browser.evaluate_script(POSITION);
    assert_eq!(row_position[0], groups[29].name);
    assert_ne!(row_position[1], 0);
    browser.press_keys(&ENTER.to_string());
    browser.wait_for_text("h1", &groups[29].name);
    assert_eq!(browser.evaluate_script("scrollY"), 0);
    browser.evaluate_script("history.back()");
    browser.wait_for_text("h1", "Consumer groups");
    assert_eq!(browser.evaluate_script(POSITION), row_position);

    let delay = proxy.delay_responses();
    browser.click_text(".pager a", "Next");
    browser.wait_for_text("main[aria-busy=true]", "1 to 50 of 100");
    let pager_position = browser.evaluate_script(POSITION);
    drop(delay);
    browser.wait_for_text("main[aria-busy=false]", "51 to 100 of 100");
    assert_eq!(browser.evaluate_script(POSITION), pager_position);
    assert_eq!(pager_position[0], "Next");

    let delay = proxy.delay_responses();
    browser.press_keys(&format!("/app_42{ENTER}{ENTER}"));
    assert_eq!(browser.get_texts(ROW_LINKS)[0], groups[50].name);
    drop(delay);
    browser.wait_for_text("h1", &groups[42].name);

    browser.click_text("#views a", "Groups");
    browser.wait_for_text(".pager", "1 to 50 of 100");
    let delay = proxy.delay_responses();
    browser.select_option("cluster", "west");
    browser.wait_for_text("#pulse", "loading");
    assert_eq!(browser.get_texts("main, .dot.good"), [""]);
    drop(delay);
    browser.wait_for_text("main.stale .empty", "Unknown until kfresh reaches");

    browser.select_option("cluster", "east");
    browser.wait_for_text("main:not(.stale) .pager", "of 100");
    browser.click_text("#pause", "Pause");
    browser.wait_for_text("#notices", "Updates are paused. The data is from");
    browser
        .wait_until("document.querySelector('main.stale') && !document.querySelector('.dot.good')");
    browser.click_text("#pause", "Pause");
    browser.wait_until("!!document.querySelector('#pulse .dot.good')");
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);
}
