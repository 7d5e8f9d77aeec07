//! The result of `kfresh check` for one cluster.

use std::path::PathBuf;

use serde::Serialize;

use super::{Name, labelled};

#[derive(Default, Serialize)]
pub struct ClusterReport {
    pub name: Name,
    pub policy: Option<PathBuf>,
    pub topic_entries: usize,
    pub group_entries: usize,
    pub findings: Vec<CheckFinding>,
    /// Informational messages that do not fail the check.
    pub notes: Vec<String>,
    /// `None` in offline mode.
    pub cost: Option<CostEstimate>,
}

labelled! {
    pub enum CheckFindingKind {
        MissingAcl = "missing_right",
        Violation = "violation",
        Drift = "drift",
    }
}

#[derive(Serialize)]
pub struct CheckFinding {
    pub kind: CheckFindingKind,
    /// The ACL operation, or the rule.
    pub name: Name,
    pub topic: Option<Name>,
    pub group: Option<Name>,
    pub detail: String,
    /// Set only for a violation.
    pub remedy: Option<&'static str>,
}

impl ClusterReport {
    pub fn add_finding(
        &mut self,
        kind: CheckFindingKind,
        name: &str,
        topic_and_group: [Option<&Name>; 2],
        detail: &str,
    ) {
        let [topic, group] = topic_and_group.map(Option::<&Name>::cloned);
        self.findings.push(CheckFinding {
            kind,
            name: name.into(),
            topic,
            group,
            detail: detail.into(),
            remedy: None,
        });
    }
}

#[derive(Serialize)]
pub struct CostEstimate {
    pub topics: usize,
    pub partitions: usize,
    pub groups: usize,
    /// The series count over all shards, before `max_series` is applied.
    pub series: usize,
    pub max_series: usize,
    /// The rate limit for probes and key samples.
    pub read_budget_bytes_per_second: u64,
    pub startup_budget_bytes: u64,
    pub audited: Vec<AuditCost>,
}

#[derive(Serialize)]
pub struct AuditCost {
    pub topic: Name,
    pub records_per_second: Option<f64>,
    /// Uncompressed key and payload bytes. `None` without a sample of record sizes.
    pub bytes_per_second: Option<f64>,
}
