//! The time from navigation to first frame for each view of the web page, in Chromium.

use serde_json::json;

use crate::Options;
use crate::daemon::Daemon;
use crate::figures::{format_summary, print_table};
use crate::harness::browser::Browser;
use crate::workload::Workload;

/// Sets `firstFrame` to the milliseconds from the start of navigation until the frame after a view, or
/// a text file, has content. It runs in each new document, so the driver's delay is not included.
const FIRST_FRAME_SCRIPT: &str = "window.firstFrame = new Promise((resolve) => {
    new MutationObserver((_, observer) => {
        if (!document.querySelector('main h1, body > pre')) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    }).observe(document, { childList: true, subtree: true });
})";
const REPEAT_COUNT: usize = 5;

/// Returns whether the browser console had no errors.
pub fn measure_views(options: &Options, workload: &Workload) -> bool {
    let (shape, daemon) = (workload.shape, Daemon::start(options, workload));
    let (finding_id, violation_id) = (&daemon.finding_id, &daemon.violation_id);
    let routes = [
        "groups".into(),
        "groups?owner=team-0".into(),
        format!("group?id={}", shape.get_group_name(0)),
        "problems".into(),
        "pipelines".into(),
        "topics".into(),
        format!("topic?name={}", shape.get_topic_name(0)),
        "findings".into(),
        format!("finding?id={finding_id}"),
        "violations".into(),
        format!("violation?id={violation_id}"),
    ];
    let browser = Browser::start();
    browser.send_devtools_command(
        "Page.addScriptToEvaluateOnNewDocument",
        json!({ "source": FIRST_FRAME_SCRIPT }),
    );
    let measure_path = |path: &str, clears_cache: bool| {
        format_summary((0..REPEAT_COUNT).filter_map(|_| {
            browser.open_url("about:blank");
            if clears_cache {
                browser.send_devtools_command("Network.clearBrowserCache", json!({}));
            }
            browser.open_url(&daemon.monitor.get_url(path));
            browser.evaluate_script("firstFrame").as_f64()
        }))
    };
    let measure_row = |name: &str, path: &str| {
        let [first, later] = [true, false].map(|clears_cache| measure_path(path, clears_cache));
        vec![name.into(), first, later]
    };
    let mut rows = Vec::from(routes.map(|it: String| measure_row(&it, &format!("/#/{it}"))));
    // A text file has no icon, so the browser requests one that does not exist.
    let errors = browser.take_console_errors();
    rows.push(measure_row("One line of text, as the minimum", "/healthz"));
    print_table(&["View", "First visit, ms", "Cached assets, ms"], rows);
    errors.iter().for_each(|error| eprintln!("{error}"));
    errors.is_empty()
}
