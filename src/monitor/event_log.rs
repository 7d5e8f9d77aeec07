//! Logs findings and state transitions, with a rate limit.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::model::{
    BrokerId, Finding, FindingKind, Name, Reason, Snapshot, Status, SubscriptionSnapshot, Time,
};

const RATE_LIMIT_PERIOD: Duration = Duration::from_secs(60);

/// Limits per `RATE_LIMIT_PERIOD`: in total, and for each topic and finding kind.
const MAX_LINES: u32 = 200;
const MAX_LINES_PER_KIND: u32 = 10;

/// A group id and a topic.
type SubscriptionKey = (Name, Option<Name>);

/// The faults in one snapshot, from which the next snapshot's transitions are derived.
#[derive(Default)]
struct Faults {
    unreachable_brokers: HashSet<BrokerId>,
    group_errors: HashMap<Name, Reason>,
    stuck_statuses: HashMap<SubscriptionKey, Status>,
    invalid_commits: HashSet<SubscriptionKey>,
}

pub struct EventLogger {
    cluster: Name,
    /// Whether the latest poll reached the cluster. `None` until the first poll ends.
    is_up: Option<bool>,
    /// The faults at the latest successful poll.
    faults: Faults,
    period_start: Time,
    line_count: u32,
    by_kind: HashMap<(Name, FindingKind), u32>,
    suppressed: u64,
}

impl EventLogger {
    pub fn new(cluster: Name) -> Self {
        Self {
            cluster,
            is_up: None,
            faults: Faults::default(),
            period_start: Time::default(),
            line_count: 0,
            by_kind: HashMap::default(),
            suppressed: 0,
        }
    }

    fn try_reserve_line(&mut self, is_allowed: bool) -> bool {
        let is_reserved = is_allowed && self.line_count < MAX_LINES;
        self.line_count += u32::from(is_reserved);
        self.suppressed += u64::from(!is_reserved);
        is_reserved
    }

    pub fn log_policy_reload(&self, problem: Option<&String>) {
        match problem {
            None => tracing::info!(cluster = &*self.cluster, "policy reloaded"),
            Some(problem) => tracing::error!(
                cluster = &*self.cluster,
                problem,
                "policy reload failed; the previous policy stays active"
            ),
        }
    }

    pub fn log_findings(&mut self, findings: &[Arc<Finding>], now: Time) {
        if now - self.period_start >= RATE_LIMIT_PERIOD {
            if self.suppressed > 0 {
                tracing::warn!(
                    cluster = &*self.cluster,
                    lines = self.suppressed,
                    "log lines were suppressed"
                );
            }
            (self.period_start, self.line_count, self.suppressed) = (now, 0, 0);
            self.by_kind = HashMap::default();
        }
        for finding in findings {
            let count = self
                .by_kind
                .entry((finding.topic.clone(), finding.kind))
                .or_default();
            *count += 1;
            let is_allowed = *count <= MAX_LINES_PER_KIND;
            if self.try_reserve_line(is_allowed) {
                tracing::warn!(
                    cluster = &*self.cluster,
                    kind = finding.kind.as_str(),
                    topic = &*finding.topic,
                    group = finding.group.as_deref(),
                    partition = finding.partition.map(|partition| partition.0),
                    offset = finding.offset.map(|offset| offset.0),
                    key_hash = finding.key_hash.map(|hash| hash.to_string()),
                    event_type = finding.event_type.as_deref(),
                    expected = finding.expected,
                    seen = finding.seen,
                    detail = finding.detail,
                    id = finding.id,
                    "finding"
                );
            }
        }
    }

    /// Logs the transitions since the previous call.
    pub fn log_changes(&mut self, snapshot: &Snapshot) {
        let cluster = &*snapshot.cluster;
        if snapshot.poll_count > 0 && self.is_up.replace(snapshot.up) != Some(snapshot.up) {
            match &snapshot.error {
                None => tracing::info!(
                    cluster,
                    brokers = snapshot.brokers.len(),
                    topics = snapshot.topics.len(),
                    groups = snapshot.groups.len(),
                    "Kafka is up"
                ),
                Some(problem) => tracing::error!(cluster, problem, "Kafka is down"),
            }
        }
        if !snapshot.up {
            return;
        }
        let previous = std::mem::take(&mut self.faults);
        for broker in snapshot.brokers.iter().filter(|broker| !broker.reachable) {
            self.faults.unreachable_brokers.insert(broker.id);
            if !previous.unreachable_brokers.contains(&broker.id) {
                tracing::warn!(
                    cluster,
                    broker = broker.id,
                    address = broker.address,
                    "a broker does not respond"
                );
            }
        }
        for group in &snapshot.groups {
            if let Some(reason) = group.error {
                self.faults.group_errors.insert(group.id.clone(), reason);
                if previous.group_errors.get(&group.id) != Some(&reason)
                    && self.try_reserve_line(true)
                {
                    tracing::warn!(
                        cluster,
                        group = &*group.id,
                        reason = reason.as_str(),
                        "cannot read a group's commits"
                    );
                }
            }
            for subscription in &group.subscriptions {
                if !subscription.abandoned {
                    self.log_subscription_changes(&group.id, subscription, &previous);
                }
            }
        }
    }

    fn log_subscription_changes(
        &mut self,
        group: &Name,
        subscription: &SubscriptionSnapshot,
        previous: &Faults,
    ) {
        let key = (group.clone(), subscription.topic.clone());
        let mut partitions = subscription.partitions.iter();
        if subscription.unmeasured > 0
            && partitions.any(|partition| partition.reason == Some(Reason::InvalidCommit))
        {
            self.faults.invalid_commits.insert(key.clone());
            if !previous.invalid_commits.contains(&key) && self.try_reserve_line(true) {
                tracing::warn!(
                    cluster = &*self.cluster,
                    group = &**group,
                    topic = subscription.get_topic_label(),
                    reason = Reason::InvalidCommit.as_str(),
                    "a group has committed a negative offset"
                );
            }
        }
        let stuck_status = Some(subscription.status).filter(|status| status.is_stuck());
        if previous.stuck_statuses.get(&key).copied() != stuck_status && self.try_reserve_line(true)
        {
            tracing::info!(
                cluster = &*self.cluster,
                group = &**group,
                topic = subscription.get_topic_label(),
                status = subscription.status.as_str(),
                partition = subscription.worst_partition.map(|partition| partition.0),
                "a group's status has changed"
            );
        }
        (self.faults.stuck_statuses).extend(stuck_status.map(|status| (key, status)));
    }
}
