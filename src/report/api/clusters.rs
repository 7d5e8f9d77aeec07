//! The API representation of a cluster: poll status and summary counts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::analysis::group_rollup::GroupRollup;
use crate::model::{Broker, Name, Snapshot, Status, Time};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Clusters {
    /// kfresh's version.
    pub version: String,
    pub items: Vec<Cluster>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    #[schema(value_type = String)]
    pub name: Name,
    /// The time when the snapshot was built.
    pub at: Time,
    /// True if the latest poll reached the cluster.
    pub up: bool,
    /// The reason why the latest poll failed.
    pub problem: Option<String>,
    /// The reason why the policy on disk is not the active one.
    pub policy_problem: Option<String>,
    /// The time of the latest poll that reached the cluster.
    pub last_poll: Option<Time>,
    pub interval_seconds: f64,
    pub window_seconds: f64,
    pub brokers: Vec<Broker>,
    pub counts: Counts,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub groups: usize,
    /// `late_groups` and `unknown_groups` exclude abandoned groups.
    pub late_groups: usize,
    pub unknown_groups: usize,
    pub abandoned_groups: usize,
    pub topics: usize,
    pub hot_partitions: usize,
    /// `None` if no topic is checked for gaps.
    pub open_gaps: Option<u64>,
    pub violations: usize,
    pub findings: usize,
}

pub fn list_clusters<'a>(snapshots: impl Iterator<Item = &'a Snapshot>) -> Clusters {
    Clusters {
        version: env!("CARGO_PKG_VERSION").into(),
        items: snapshots.map(get_cluster).collect(),
    }
}

pub fn get_cluster(snapshot: &Snapshot) -> Cluster {
    let mut counts = Counts {
        groups: snapshot.groups.len(),
        topics: snapshot.topics.len(),
        open_gaps: (snapshot.topics.iter())
            .filter_map(|topic| topic.audit.as_ref()?.get_open_gaps())
            .reduce(|a, b| a + b),
        findings: snapshot.findings.len(),
        ..Counts::default()
    };
    for group in &snapshot.groups {
        let rollup = GroupRollup::new(group, None, None);
        if rollup.is_abandoned() {
            counts.abandoned_groups += 1;
        } else {
            counts.late_groups += usize::from(rollup.is_late());
            counts.unknown_groups += usize::from(rollup.get_status() == Status::Unknown);
        }
    }
    for topic in &snapshot.topics {
        counts.hot_partitions += topic.traffic.hot.len();
        counts.violations += topic.violations.len();
    }
    Cluster {
        name: snapshot.cluster.clone(),
        at: snapshot.clock_offset.to_wall_time(snapshot.at),
        up: snapshot.up,
        problem: snapshot.error.clone(),
        policy_problem: snapshot.policy_error.clone(),
        last_poll: snapshot
            .last_poll
            .map(|time| snapshot.clock_offset.to_wall_time(time)),
        interval_seconds: snapshot.interval_seconds,
        window_seconds: snapshot.window_seconds,
        brokers: snapshot.brokers.clone(),
        counts,
    }
}
