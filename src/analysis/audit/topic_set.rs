//! The set of topics that the daemon audits, and the budgets that they share.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use super::cursor::OffsetQuery;
use super::lookback_budget::limit_lookbacks;
use super::options::{AuditOptions, AuditTarget};
use super::pipeline::AuditPipeline;
use super::positions::TopicLookup;
use super::topic::{CURRENT_TRAFFIC_PERIOD, TopicAuditState};
use crate::decode::SchemaResolver;
use crate::model::audit::AuditReport;
use crate::model::{Finding, Time};

pub struct AuditedTopics {
    pub topics: Vec<TopicAuditState>,
    options: AuditOptions,
    schemas: Rc<dyn SchemaResolver>,
    /// When `apply_targets` was last called.
    updated_at: Time,
}

impl AuditedTopics {
    pub fn new(options: AuditOptions, schemas: Rc<dyn SchemaResolver>, now: Time) -> Self {
        Self {
            topics: Vec::new(),
            options,
            schemas,
            updated_at: now,
        }
    }

    /// Replaces the set of topics. A topic keeps its state unless it was re-created or its checks
    /// changed.
    pub fn apply_targets(&mut self, targets: &[AuditTarget], now: Time) {
        let previous = self
            .topics
            .drain(..)
            .map(|topic| (topic.name.clone(), topic));
        let mut previous: HashMap<_, _> = previous.collect();
        for target @ AuditTarget {
            metadata, policy, ..
        } in targets
        {
            let old = previous.get_mut(&metadata.name);
            let is_recreated = old.as_ref().is_some_and(|old| old.id != metadata.id);
            let is_reusable = !is_recreated
                && old.is_some_and(|old| match &mut old.pipeline {
                    Some(pipeline) => pipeline.flush_records_to_auditor().try_apply_policy(policy),
                    None => !policy.is_audited(),
                });
            let reused = is_reusable
                .then(|| previous.remove(&metadata.name))
                .flatten();
            let mut topic =
                reused.unwrap_or_else(|| self.create_topic_state(target, is_recreated, now));
            topic
                .retry_state
                .producers
                .clone_from(&target.retry_producers);
            topic.apply_metadata(metadata);
            if let Some(retention) = target.retention {
                topic.set_retention(retention);
            }
            self.topics.push(topic);
        }
        self.updated_at = now;
        self.enforce_limits(now);
    }

    pub fn apply_lookups(&mut self, lookups: &[TopicLookup]) {
        let lookups: HashMap<_, _> = lookups
            .iter()
            .map(|lookup| (&lookup.name, lookup))
            .collect();
        for topic in &mut self.topics {
            if let Some(lookup) = lookups.get(&topic.name) {
                topic.apply_lookup(lookup);
            }
        }
    }

    fn create_topic_state(
        &self,
        target: &AuditTarget,
        is_recreated: bool,
        now: Time,
    ) -> TopicAuditState {
        let (
            AuditTarget {
                metadata, policy, ..
            },
            options,
        ) = (target, &self.options);
        let build_time_query =
            |to_query: fn(Time) -> OffsetQuery, age| (to_query(now - age), now - age);
        let (initial_query, lookback_start) = match options.lookback {
            _ if is_recreated => (OffsetQuery::LogStart, self.updated_at),
            Some(lookback) => build_time_query(OffsetQuery::AtTime, lookback),
            // A gap is detected from the entity's previous record, which may have any age.
            None if policy.is_audited() => {
                build_time_query(OffsetQuery::LocalStartOrTime, options.gap_expiry)
            }
            None => build_time_query(OffsetQuery::AtTime, CURRENT_TRAFFIC_PERIOD),
        };
        let pipeline = policy
            .is_audited()
            .then(|| AuditPipeline::new(&metadata.name, policy, options, self.schemas.clone()));
        let mut topic = TopicAuditState::new(
            metadata,
            pipeline,
            &options.key_hasher,
            initial_query,
            lookback_start,
        );
        topic.dates_new_partitions = is_recreated;
        topic.current_since = now - options.lookback.unwrap_or(CURRENT_TRAFFIC_PERIOD);
        topic
    }

    pub fn is_caught_up(&self) -> bool {
        let mut cursors = self.topics.iter().flat_map(|topic| &topic.cursors);
        cursors.all(|cursor| cursor.arrivals.is_caught_up())
    }

    /// Enforces the look-back and memory limits.
    pub fn enforce_limits(&mut self, now: Time) {
        limit_lookbacks(&mut self.topics, self.options.max_lookback_bytes, now);
        let pipelines = self.topics.iter_mut().flat_map(|topic| &mut topic.pipeline);
        let (audit_count, used_bytes) = pipelines.fold((0, 0), |(count, bytes), pipeline| {
            (
                count + 1,
                bytes + pipeline.flush_records_to_auditor().get_memory_bytes(),
            )
        });
        // A topic may use the memory that other topics leave unused, and is guaranteed an equal
        // share.
        let max_bytes = self.options.max_memory_bytes;
        for pipeline in self.topics.iter_mut().flat_map(|topic| &mut topic.pipeline) {
            let auditor = pipeline.flush_records_to_auditor();
            let used_by_others = used_bytes - auditor.get_memory_bytes();
            auditor.limit_memory(
                max_bytes
                    .saturating_sub(used_by_others)
                    .max(max_bytes / audit_count),
            );
            auditor.timestamp_deferred_findings(now);
        }
    }

    /// Returns a report for each topic that has a check. Coverage is computed over `window`.
    pub fn take_reports(
        &mut self,
        window: Duration,
        now: Time,
    ) -> impl Iterator<Item = AuditReport> {
        let gap_expiry = self.options.gap_expiry;
        self.topics
            .iter_mut()
            .filter_map(move |topic| topic.take_report(gap_expiry, window, now))
    }

    /// Returns the findings about records that arrived on retry topics since the previous call.
    pub fn take_retry_findings(&mut self) -> impl Iterator<Item = Finding> {
        self.topics
            .iter_mut()
            .flat_map(|topic| topic.retry_state.take_findings(&topic.name))
    }
}
