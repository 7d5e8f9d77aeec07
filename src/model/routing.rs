use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Name, labelled};

labelled! {
    #[derive(PartialOrd, Ord)]
    pub enum Severity {
        Info = "info",
        Warning = "warning",
        Critical = "critical",
    }
}

/// The owner, severity and labels of the alerts for a topic or consumer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AlertRouting {
    /// True if the policy has an entry for it.
    pub declared: bool,
    #[schema(value_type = String)]
    pub owner: Name,
    pub severity: Severity,
    pub purpose: Option<String>,
    pub runbook_url: Option<String>,
    /// Extra alert labels. The keys are valid Prometheus label names that kfresh does not use
    /// itself.
    pub labels: BTreeMap<String, String>,
}

impl Default for AlertRouting {
    fn default() -> Self {
        Self {
            declared: false,
            owner: "unowned".into(),
            severity: Severity::Warning,
            purpose: None,
            runbook_url: None,
            labels: BTreeMap::new(),
        }
    }
}
