//! Findings during a flood: their states, links and counts.

use serde_json::json;

use super::{NO_CONSOLE_ERRORS, assert_no_horizontal_overflow, open_view};
use crate::harness::browser::Browser;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;

/// 2^53 + 1, the first integer that a JavaScript number rounds.
const LARGE_VERSION: i64 = 9_007_199_254_740_993;

fn build_event(id: &str, version: i64) -> Record {
    Record::keyed(id).json(json!({ "id": id, "version": version }))
}

#[test]
fn gaps_keep_state_and_link_during_flood_and_counts_are_exact() {
    let scenario = Scenario::new();
    let [cases, keys_only] = ["cases", "keys-only"].map(|name| scenario.create_topic(name, 1));
    let key = json!({ "field": "id", "required": true });
    let policy = json!({ "topics": {
        &cases.name: { "owner": "support", "key": key, "ordering": { "sequenceField": "version" } },
        &keys_only.name: { "owner": "web", "key": key },
    } });
    let kfresh = (scenario.configure_kfresh().policy(policy.to_string())).start();
    cases.send([
        build_event("lost", LARGE_VERSION - 1),
        build_event("lost", LARGE_VERSION + 2),
        build_event("delayed", 1),
        build_event("delayed", 3),
    ]);
    let browser = Browser::start();
    browser.send_devtools_command(
        "Emulation.setTimezoneOverride",
        json!({ "timezoneId": "Asia/Tokyo" }),
    );
    open_view(&browser, &kfresh, "findings?kind=sequence_gap");
    browser.wait_for_texts("tbody .pill", &["Open gap", "Open gap"]);
    let get_link = |text: &str| {
        let script = format!(
            "[...document.querySelectorAll('tbody tr')].find(row => row.textContent.includes('{text}')).querySelector('a').href"
        );
        browser
            .evaluate_script(&script)
            .as_str()
            .unwrap()
            .to_owned()
    };
    let lost_url = get_link("Expected 9007199254740993, saw 9007199254740995");
    let delayed_url = get_link("Expected 2, saw 3");

    cases.send([build_event("delayed", 2)]);
    let build_keyless =
        |n: i32| Record::keyless().json(json!({ "id": n.to_string(), "version": 1 }));
    cases.send((0..22_626).map(build_keyless));
    keys_only.send((0..5).map(build_keyless));
    browser.wait_for_text(".choices a", "Null key 22,631");
    browser.select_option("owner", "support");
    browser.click_text(".choices a", "Null key 22,626");
    browser.wait_for_text(".capped", "22,626 occurred since kfresh started, of which");

    browser.click_text(".choices a", "Latest of each");
    for badge in ["Open gap", "Closed gap", "Null key"] {
        browser.wait_for_text("tbody .pill", badge);
    }
    browser.select_option("state", "open");
    browser.wait_for_texts("tbody .pill", &["Open gap"]);

    browser.open_url(&delayed_url);
    browser.wait_for_text(".heading .pill.good", "Closed gap");
    browser.open_url(&lost_url);
    browser.wait_for_text(".heading .pill.bad", "Open gap");
    browser.wait_for_text("dd", "9007199254740993");
    browser.wait_until(
        r"/^\w{3} \d+, \d\d:\d\d:\d\d GMT\+9$/.test(document.querySelector('time').textContent)",
    );

    browser.emulate_phone();
    open_view(&browser, &kfresh, &format!("topic?name={keys_only}"));
    browser.wait_for_texts("td[data-label=Gaps]", &["not checked"]);
    browser.wait_for_texts("td[data-label='Null keys']", &["5"]);
    assert_no_horizontal_overflow(&browser);
    assert_eq!(browser.take_console_errors(), NO_CONSOLE_ERRORS);

    // Without a policy, a new process finds no gap.
    let other = scenario.configure_kfresh().start();
    browser.open_url(&lost_url.replace(&kfresh.get_url(""), &other.get_url("")));
    browser.wait_for_text(".empty", "no longer stores this finding");
    for text in [&cases.name, "9007199254740993"] {
        browser.wait_for_text("dd", text);
    }
}
