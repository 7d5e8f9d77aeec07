//! The response time of each API route.

use kfresh::report::api::{BASE_PATH, ROUTES};

use crate::Options;
use crate::daemon::Daemon;
use crate::figures::{format_summary, measure_elapsed_millis, print_table};
use crate::workload::Workload;

const REPEAT_COUNT: usize = 9;
/// Requests in addition to one for each route.
const EXTRA_PATHS: [&str; 6] = [
    "groups?trend=true",
    "groups?q=-0000",
    "groups?limit=1000",
    "problems?limit=1000",
    "topics?late=true",
    "openapi.json",
];

/// Returns whether every response had status 200.
pub fn measure_routes(options: &Options, workload: &Workload) -> bool {
    let daemon = Daemon::start(options, workload);
    let shape = workload.shape;
    // The end of the longest pipeline has the largest response.
    let group = shape.get_group_name(options.pipeline_length.map_or(0, |length| length - 1));
    let topic = shape.get_topic_name(0);
    let paths = ROUTES.iter().map(|route| match route.path {
        "groups/{id}" => format!("groups/{group}"),
        "group" => format!("group?id={group}&trend=true"),
        "history" => format!("history?group={group}"),
        "keys" => format!("keys?topic={topic}"),
        "topics/{name}" => format!("topics/{topic}"),
        "findings/{id}" => format!("findings/{}", daemon.finding_id),
        "violations/{id}" => format!("violations/{}", daemon.violation_id),
        path => path.into(),
    });
    let mut all_succeeded = true;
    let rows = paths.chain(EXTRA_PATHS.map(String::from)).map(|path| {
        let mut size = 0;
        let times = Vec::from_iter((0..REPEAT_COUNT).filter_map(|_| {
            measure_elapsed_millis(|| {
                let response = daemon.monitor.get(&format!("{BASE_PATH}/{path}"), "gzip");
                response.map(|response| size = response.body.len())
            })
        }));
        all_succeeded &= times.len() == REPEAT_COUNT;
        let size_kib = size.div_ceil(1024).to_string();
        vec![format!("`{path:.48}`"), format_summary(times), size_kib]
    });
    print_table(&["Route", "ms", "KiB"], Vec::from_iter(rows));
    all_succeeded
}
