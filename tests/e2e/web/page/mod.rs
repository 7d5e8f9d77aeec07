//! The web page in Chromium.

mod findings;
mod incidents;
mod navigation;
mod outages;
mod owners;
mod proxy;
mod slow_link;

use serde_json::Value;

use crate::harness::browser::Browser;
use crate::harness::kfresh::Kfresh;

const NO_CONSOLE_ERRORS: [Value; 0] = [];
/// Selects the first link of each table row.
const ROW_LINKS: &str = "tbody td:first-child > a";

fn open_view(browser: &Browser, kfresh: &Kfresh, route: &str) {
    browser.open_url(&kfresh.get_url(&format!("/#/{route}")));
}

#[track_caller]
fn assert_no_horizontal_overflow(browser: &Browser) {
    let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
    assert_eq!(browser.evaluate_script(overflow), 0);
}
