//! Consumer group status, membership and lifecycle.

mod lifecycle;
mod members;
mod scaling;
mod share;
mod slow_consumers;
mod status;
mod streams;

use std::fmt::Display;

const LAG: &str = "kfresh_consumer_lag";
const INFO: &str = "kfresh_consumer_info";
const GROUP_TYPE: &str = "kfresh_consumer_group_type";
const CAUSE: &str = "kfresh_consumer_cause";
const MEMBERS: &str = "kfresh_consumer_members";

/// Returns a policy that declares `group` as a consumer of `topic`, with `extra_keys` on the consumer.
fn build_consumer_policy(topic: impl Display, group: impl Display, extra_keys: &str) -> String {
    format!(
        "topics:\n  {topic}:\n    consumers:\n      app: {{groupId: {group}, owner: team, {extra_keys}}}\n"
    )
}
