//! Evaluates the observations applied since the previous evaluation.

use std::mem::{replace, take};

use super::messages::{Actions, FetchJob};
use super::state::{ActiveFetch, Engine};
use crate::analysis::topics::ChangedTopics;
use crate::model::Time;

impl Engine {
    /// Updates the statuses and ages of the subscriptions whose topic changed.
    pub fn evaluate(&mut self, now: Time) -> Actions {
        let changed = replace(&mut self.changed, ChangedTopics::Only(Default::default()));
        for group in self.groups.values_mut() {
            group.evaluate_subscriptions(&self.topics, &changed, self.options.timing);
        }
        self.update_pipelines(&changed);
        self.evict_foreign_findings();
        Actions {
            fetch_job: self.start_fetch_job(now),
            audit_targets: self
                .unevaluated_poll
                .take()
                .map(|poll| self.plan_audit(&poll)),
            findings: self.findings.take_unreported_findings(),
        }
    }

    /// Plans the fetches of the latest poll, unless the job of an earlier poll is still in progress.
    fn start_fetch_job(&mut self, now: Time) -> Option<FetchJob> {
        if self.active_fetch.is_some() || !take(&mut self.is_fetch_due) {
            return None;
        }
        let (probes, samples) = (self.plan_probes(now), take(&mut self.pending_samples));
        if probes.is_empty() && samples.is_empty() {
            self.header.last_fetched_poll = self.header.poll_count;
            return None;
        }
        self.active_fetch = Some(ActiveFetch {
            poll_number: self.header.poll_count,
            timed_out: false,
        });
        Some(FetchJob { probes, samples })
    }
}
