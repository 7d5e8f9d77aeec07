//! Adds the result of an evaluation to the groups' histories.

use std::sync::Arc;

use super::state::Engine;
use crate::analysis::history::{record_findings, record_membership_events};
use crate::model::{Finding, Snapshot};

impl Engine {
    pub fn record_history(&mut self, snapshot: &Snapshot, new_findings: &[Arc<Finding>]) {
        for (id, group) in &mut self.groups {
            if let events @ [_, ..] = &group.take_unreported_membership_events()[..] {
                record_membership_events(snapshot, id, events);
            }
        }
        record_findings(snapshot, new_findings);
        self.history_recorder.record_samples(snapshot);
    }
}
