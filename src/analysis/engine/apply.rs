//! Applies observations to the engine's state.

use std::sync::Arc;

use foldhash::HashMap;

use super::messages::{Observation, Request};
use super::state::Engine;
use crate::analysis::MAX_FAILED_POLLS;
use crate::analysis::audit::LatestReport;
use crate::analysis::consumer::GroupState;
use crate::analysis::skew::KeyAccess;
use crate::analysis::topics::ChangedTopics;
use crate::model::audit::AuditReport;
use crate::model::keys::KeySample;
use crate::model::{
    ClockOffset, GroupOffsets, Name, Poll, Probe, ProbeOutcome, Reason, Retention, Time,
};
use crate::policy::Policy;

impl Engine {
    /// Returns the next request if `observation` is a step of a poll that is not finished.
    pub fn apply(&mut self, observation: Observation) -> Option<Request> {
        match observation {
            Observation::Poll(poll) => {
                let queries = self.plan_epoch_queries(&poll);
                return Some(match queries.is_empty() {
                    true => self.request_log_starts(poll),
                    false => Request::EpochEndOffsets { poll, queries },
                });
            }
            Observation::EpochEndOffsets {
                mut poll,
                queries,
                results,
            } => {
                self.apply_epoch_end_offsets(&mut poll, &queries, results);
                return Some(self.request_log_starts(poll));
            }
            Observation::LogStartOffsets(mut poll) => {
                let groups = self.apply_poll(&poll);
                // `poll.groups` uses most of a poll's memory, and no later step reads it.
                poll.groups = Vec::new();
                let poll = self.unevaluated_poll.insert(Arc::new(poll)).clone();
                return Some(Request::CommittedOffsets { poll, groups });
            }
            Observation::CommittedOffsets(groups) => {
                self.apply_refetched_commits(&groups);
                let queries = self.plan_transaction_queries(self.header.last_poll?);
                return Some(Request::Transactions(queries));
            }
            Observation::Transactions { queries, results } => {
                self.apply_transactions(&queries, results, self.header.last_poll?);
                return Some(Request::Retention(
                    self.plan_retention_lookups(self.header.last_poll?),
                ));
            }
            Observation::Retention(topics) => self.apply_retention(topics, self.header.last_poll?),
            Observation::PollFailed {
                started,
                ended,
                error,
            } => self.record_poll_failure(started, ended, error),
            Observation::Probes {
                probes,
                outcomes,
                at,
            } => self.apply_probes(&probes, &outcomes, at),
            Observation::KeySamples { samples, at } => {
                self.apply_samples(samples, at);
                if let Some(fetch) = self.active_fetch.take().filter(|fetch| !fetch.timed_out) {
                    self.header.last_fetched_poll = fetch.poll_number;
                }
            }
            Observation::Audit { report, at } => self.apply_audit_report(*report, at),
            Observation::Finding(finding) => self.findings.extend([finding]),
            Observation::ClockOffset(offset) => self.set_clock_offset(offset),
            Observation::Policy(policy) => self.apply_policy(policy),
        }
        None
    }

    fn request_log_starts(&self, poll: Poll) -> Request {
        let partitions = self.plan_log_start_lookups(&poll);
        Request::LogStartOffsets { poll, partitions }
    }

    fn set_clock_offset(&mut self, offset: ClockOffset) {
        if offset != self.header.clock_offset {
            (self.header.clock_offset, self.changed) = (offset, ChangedTopics::All);
            (self.skew.clock_offset, self.findings.clock_offset) = (offset, offset);
            self.topics.set_clock_offset(offset);
        }
    }

    /// If `policy` is an error, the previous policy stays active.
    fn apply_policy(&mut self, policy: Result<Arc<Policy>, String>) {
        self.header.policy_error = policy.as_ref().err().cloned();
        let Ok(policy) = policy else { return };
        (self.policy, self.changed) = (policy, ChangedTopics::All);
        for topic in &mut self.topics.all {
            topic.policy = self.policy.resolve_topic_policy(&topic.name);
        }
        self.groups
            .values_mut()
            .for_each(|group| group.apply_policy(&self.policy));
        self.audits
            .retain(|topic, _| self.policy.resolve_topic_policy(topic).is_audited());
        self.findings
            .retain_gaps(|topic| self.audits.contains_key(topic));
        self.add_declared_groups();
    }

    /// Applies a successful poll. Returns the groups with a committed offset below a log start
    /// offset, whose offsets must be fetched again for `apply_refetched_commits`.
    fn apply_poll(&mut self, poll: &Poll) -> Vec<Name> {
        let timing = self.options.timing;
        self.had_complete_poll |= self.is_poll_complete;
        self.is_poll_complete = poll.is_complete();
        let deleted_topics = self.topics.apply_poll(poll, &self.policy, timing);
        for (topic, metadata) in self.topics.all.iter_mut().zip(&poll.topics) {
            topic.read_restriction = self
                .options
                .read_records
                .find_restriction(topic.policy.routing.declared, metadata);
        }
        if !deleted_topics.is_empty() {
            self.groups
                .values_mut()
                .for_each(|group| group.evict_deleted_topics(&self.topics));
            self.audits
                .retain(|topic, _| deleted_topics.binary_search(topic).is_err());
        }

        let expected = self.add_declared_groups();
        let offsets_by_group: HashMap<&Name, &GroupOffsets> = poll
            .groups
            .iter()
            .map(|offsets| (&offsets.id, offsets))
            .collect();
        self.groups
            .retain(|id, _| offsets_by_group.contains_key(id) || expected.contains_key(id));
        for offsets in &poll.groups {
            if !self.groups.contains_key(&offsets.id) {
                self.groups.insert(
                    offsets.id.clone(),
                    GroupState::new(offsets.id.clone(), &self.policy).into(),
                );
            }
        }
        let (mut findings, mut groups_to_refetch) = (Vec::new(), Vec::new());
        for (id, group) in &mut self.groups {
            // A group absent from `poll` is declared only on topics that do not exist.
            let create_empty_offsets = || GroupOffsets {
                id: id.clone(),
                group_type: None,
                listed: false,
                at: poll.ended,
                commits: Ok(Vec::new()),
                coordinator: None,
                offsets_partition_outage: None,
                other_topics: Vec::new(),
                topology: None,
                membership: None,
            };
            match offsets_by_group.get(id) {
                Some(offsets) => {
                    group.apply_offsets(offsets, &self.topics, &self.policy, timing, &mut findings)
                }
                None => group.apply_offsets(
                    &create_empty_offsets(),
                    &self.topics,
                    &self.policy,
                    timing,
                    &mut findings,
                ),
            }
            if group.check_expiry(&self.topics) {
                groups_to_refetch.push(id.clone());
            }
        }

        self.pending_samples = self.skew.apply_poll(poll, |metadata| {
            let topic = self
                .topics
                .get(&metadata.name)
                .expect("every topic of the poll was just added");
            match topic.read_restriction {
                _ if self
                    .policy
                    .is_on_other_shard(&topic.name, self.options.scope.shard) =>
                {
                    KeyAccess::Restricted(Reason::ReadsOff)
                }
                Some(reason) => KeyAccess::Restricted(reason),
                None if topic.policy.is_audited() => KeyAccess::Audited,
                None if topic.policy.routing.declared => {
                    KeyAccess::Declared(topic.policy.key_required)
                }
                None => KeyAccess::Undeclared,
            }
        });
        self.is_fetch_due = true;
        self.findings.retain(|topic, group| {
            deleted_topics.binary_search(topic).is_err()
                && group.is_none_or(|id| self.groups.contains_key(id))
        });
        self.findings
            .extend(findings.into_iter().chain(self.skew.take_findings()));
        self.evict_unused_history(poll.ended);
        self.failed_polls = 0;
        self.header.unavailable_partitions = Some(self.list_unavailable_partitions(poll));
        self.end_poll(poll.started, poll.ended, None);
        (self.header.last_poll, self.header.brokers) = (Some(poll.ended), poll.brokers.clone());
        groups_to_refetch
    }

    /// Records a poll to which no broker responded.
    fn record_poll_failure(&mut self, started: Time, ended: Time, error: String) {
        self.topics
            .all
            .iter_mut()
            .for_each(|topic| topic.record_poll_failure(Reason::Unreachable));
        self.groups
            .values_mut()
            .for_each(|group| group.record_poll_failure(Reason::Unreachable, ended));
        self.header
            .brokers
            .iter_mut()
            .for_each(|broker| broker.reachable = false);
        self.pending_samples.clear();
        self.failed_polls = self.failed_polls.saturating_add(1);
        if self.failed_polls >= MAX_FAILED_POLLS {
            self.header.unavailable_partitions = None;
        }
        self.end_poll(started, ended, Some(error));
    }

    fn end_poll(&mut self, started: Time, ended: Time, error: Option<String>) {
        self.changed = ChangedTopics::All;
        self.header.poll_count += 1;
        self.header.poll_seconds = ended.seconds_since(started);
        (self.header.up, self.header.error) = (error.is_none(), error);
    }

    fn apply_refetched_commits(&mut self, refetched: &[GroupOffsets]) {
        let mut findings = Vec::new();
        for offsets in refetched {
            self.changed = ChangedTopics::All;
            self.is_poll_complete &= offsets.commits.is_ok();
            if let Some(group) = self.groups.get_mut(&offsets.id) {
                group.count_expired_offsets(
                    offsets,
                    &self.topics,
                    self.had_complete_poll,
                    &mut findings,
                );
            }
        }
        self.findings.extend(findings);
    }

    fn apply_retention(&mut self, topics: Vec<(Name, Result<Retention, Reason>)>, now: Time) {
        for (name, retention) in topics {
            let Some(topic) = self.topics.get_mut(&name) else {
                continue;
            };
            // Cache `Ok`, `Denied` and `Unsupported` for one window. Retry other errors next poll.
            if matches!(retention, Ok(_) | Err(Reason::Denied | Reason::Unsupported)) {
                (topic.retention, topic.retention_fetched_at) = (retention.ok(), Some(now));
                self.changed.insert(&name);
            }
        }
    }

    fn apply_probes(&mut self, probes: &[Probe], outcomes: &[ProbeOutcome], now: Time) {
        if let Some(fetch) = &mut self.active_fetch {
            fetch.timed_out |= outcomes.contains(&ProbeOutcome::Failed(Reason::Pending));
        }
        for (probe, outcome) in probes.iter().zip(outcomes) {
            if let Some(topic) = self.topics.get_mut(&probe.from.topic) {
                topic.apply_probe(&probe.from, outcome, now, self.options.timing);
                self.changed.insert(&topic.name);
            }
        }
    }

    fn apply_samples(&mut self, samples: impl IntoIterator<Item = KeySample>, now: Time) {
        for sample in samples {
            if let Some(topic) = self
                .topics
                .get_mut(&sample.topic)
                .filter(|topic| topic.id == sample.topic_id)
            {
                topic.apply_sample(&sample, now, self.options.timing);
                self.changed.insert(&topic.name);
            }
            self.skew.apply_sample(sample);
        }
        self.findings.extend(self.skew.take_findings());
    }

    fn apply_audit_report(&mut self, report: AuditReport, now: Time) {
        if self
            .topics
            .get(&report.topic)
            .is_some_and(|topic| topic.id == report.topic_id && topic.policy.is_audited())
        {
            if let Some(gaps) = report.gaps {
                self.findings.set_gaps(&report.topic, gaps);
            }
            let latest = LatestReport {
                snapshot: report.snapshot,
                at: now,
                poll_count: self.header.poll_count,
            };
            self.audits.insert(report.topic, latest);
            self.findings.extend(report.findings);
            self.apply_samples(report.keys, now);
        }
    }
}
