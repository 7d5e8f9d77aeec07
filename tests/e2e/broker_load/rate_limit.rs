//! The request rate limit. The harness fails a test that exceeds it.

use crate::harness::admin::{build_commit_request, retry_request};
use crate::harness::kafka::Kafka;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;

#[test]
fn large_poll_completes_within_request_rate_limit() {
    const GROUP_COUNT: usize = 1_000;
    // A private broker, so that other tests do not list these groups.
    let scenario = Scenario::on(&Kafka::builder().start());
    let orders = scenario.create_topic("orders", 1);
    orders.append_records(0, 1);
    scenario.register_group("0").commit(&orders, 0, 1);
    let commits: Vec<_> = (0..GROUP_COUNT)
        .map(|index| {
            build_commit_request(
                &scenario.qualify_name(&index.to_string()),
                &orders.name,
                &[(0, 1)],
            )
        })
        .collect();
    for chunk in commits.chunks(20) {
        retry_request("commit offsets", || {
            scenario.admin().send_pipelined_commits(chunk)
        });
    }

    let kfresh = scenario.configure_kfresh().interval("200ms").start();
    let scrape = kfresh.wait_for_polls(20);
    // The counter is nonzero only if the host is fast enough to reach the rate limit.
    let delayed_count = scrape.get_value(&select_metric("kfresh_requests_delayed_total"));
    println!("{delayed_count} requests were delayed");
    let lags = scrape.find_matching_samples(&orders.select_metric("kfresh_consumer_lag"));
    assert_eq!(lags.len(), GROUP_COUNT);
}
