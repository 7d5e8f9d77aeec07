//! The API, the page and the terminal commands, on a real broker.

mod api;
mod commands;
mod incident;
mod observation;
mod page;

use serde_json::Value;

use crate::harness::consumer::Consumer;
use crate::harness::kfresh::Kfresh;
use crate::harness::openapi::assert_response_matches_description;
use crate::harness::producer::Record;
use crate::harness::scenario::{Group, Scenario, Topic};
use crate::harness::time::{BackgroundTask, WAIT_TIMEOUT, retry_until_ok};

/// Group ids with characters that are special in URLs, HTML or terminals.
const SPECIAL_GROUP_IDS: [&str; 6] = [
    "<img src=x onerror=document.title='broken'>",
    "\"'></a><script>document.title='broken'</script>",
    "a/../b//c",
    "100% ?id=x&y=+ #z",
    "注文 größe",
    "esc\x1b[2J\nnext\u{202e}",
];

/// Polls `path` and returns the first JSON response that satisfies `condition`. Every response
/// must match the OpenAPI description.
#[track_caller]
pub fn wait_for_json_response(
    kfresh: &Kfresh,
    path: &str,
    condition: impl Fn(&Value) -> bool,
) -> Value {
    let attempt = || {
        let response = kfresh.get(path);
        let reply = response.json();
        assert_response_matches_description(path, response.status, &reply);
        if condition(&reply) {
            Ok(reply)
        } else {
            Err(reply)
        }
    };
    match retry_until_ok(WAIT_TIMEOUT, attempt) {
        Ok(reply) => reply,
        Err(last) => panic!("gave up waiting on {path}. The last reply:\n{last:#}"),
    }
}

/// Twelve evenly loaded partitions, of which the consumer is stuck on number 7 at offset 500.
struct StuckPartition {
    topic: Topic,
    group: Group,
    _consumer: Consumer,
    _traffic: BackgroundTask,
}

impl StuckPartition {
    fn new(scenario: &Scenario) -> Self {
        let topic = scenario.create_topic("orders", 12);
        let record = |n: u64| Record::keyed(format!("order-{n}")).partition((n % 12) as i32);
        topic.send((0..12 * 510).map(record));
        let group = scenario.register_group("billing");
        let consumer = group
            .configure_consumer(&topic)
            .property("client.id", "billing-7")
            .stall_at(7, 500)
            .start();
        group.wait_for_committed_offset(&topic, 7, 500);
        let traffic = topic.produce_at_rate(120.0, record);
        Self {
            topic,
            group,
            _consumer: consumer,
            _traffic: traffic,
        }
    }
}
