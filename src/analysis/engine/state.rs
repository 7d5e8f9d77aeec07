//! The engine's options and state.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::analysis::PollTiming;
use crate::analysis::audit::LatestReport;
use crate::analysis::consumer::{GroupState, Subscription};
use crate::analysis::findings::FindingStore;
use crate::analysis::history::HistoryRecorder;
use crate::analysis::skew::SkewAnalyzer;
use crate::analysis::topics::{ChangedTopics, TopicStates};
use crate::model::keys::SampleRequest;
use crate::model::{MonitorScope, Name, Poll, ReadRecords, Snapshot, Time};
use crate::policy::Policy;

#[derive(Clone)]
pub struct EngineOptions {
    pub cluster: Name,
    pub timing: PollTiming,
    pub scope: MonitorScope,
    pub read_records: ReadRecords,
    /// Fetch the log start offset of every partition, as kafka_exporter's metrics require.
    pub fetch_all_log_starts: bool,
}

/// The fetch job that is in progress.
pub(super) struct ActiveFetch {
    /// The number of the poll that the job was planned for.
    pub poll_number: u64,
    /// True if the job timed out before it completed every probe.
    pub timed_out: bool,
}

pub(super) struct Engine {
    pub options: EngineOptions,
    pub policy: Arc<Policy>,
    pub topics: TopicStates,
    /// The topics with observations since the latest evaluation.
    pub changed: ChangedTopics,
    /// The values are boxed, since the nodes of the map are half empty.
    pub groups: BTreeMap<Name, Box<GroupState>>,
    pub skew: SkewAnalyzer,
    pub audits: HashMap<Name, LatestReport>,
    pub findings: FindingStore,
    pub history_recorder: HistoryRecorder,
    /// The snapshot fields that describe the polls themselves.
    pub header: Snapshot,
    /// True if the latest poll had no error.
    pub is_poll_complete: bool,
    /// True if any earlier poll had no error.
    pub had_complete_poll: bool,
    /// Consecutive polls to which no broker responded.
    pub failed_polls: u8,
    /// The latest successful poll, without its groups, until the next evaluation.
    pub unevaluated_poll: Option<Arc<Poll>>,
    pub pending_samples: Vec<SampleRequest>,
    /// True if no fetch job has been planned since the latest successful poll.
    pub is_fetch_due: bool,
    pub active_fetch: Option<ActiveFetch>,
    pub defers_causes: bool,
    /// The end of the first successful poll. Set only if `defers_causes`.
    pub first_poll_at: Option<Time>,
}

impl Engine {
    pub fn new(options: EngineOptions, policy: Arc<Policy>) -> Self {
        let PollTiming { interval, window } = options.timing;
        let header = Snapshot {
            cluster: options.cluster.clone(),
            interval_seconds: interval.as_secs_f64(),
            window_seconds: window.as_secs_f64(),
            ..Snapshot::default()
        };
        let mut engine = Self {
            options,
            policy,
            topics: TopicStates::default(),
            changed: ChangedTopics::All,
            groups: BTreeMap::new(),
            skew: SkewAnalyzer::new(interval, window),
            audits: HashMap::default(),
            findings: FindingStore::default(),
            history_recorder: HistoryRecorder::default(),
            header,
            is_poll_complete: false,
            had_complete_poll: false,
            failed_polls: 0,
            unevaluated_poll: None,
            pending_samples: Vec::new(),
            is_fetch_due: false,
            active_fetch: None,
            defers_causes: false,
            first_poll_at: None,
        };
        engine.add_declared_groups();
        engine
    }

    pub fn iter_subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        self.groups.values().flat_map(|group| &group.subscriptions)
    }

    /// Returns the subscriptions that may have a backlog, no commit, or a record to fetch.
    pub fn iter_lagging_subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        (self.iter_subscriptions()).filter(|subscription| !subscription.is_up_to_date)
    }

    /// Returns the topics in scope that the policy names and the latest poll did not contain.
    pub fn list_absent_topics(&self) -> impl Iterator<Item = Name> {
        self.policy.list_named_topics().into_iter().filter(|name| {
            self.topics.get(name).is_none()
                && self.policy.is_topic_in_scope(name, &self.options.scope)
        })
    }

    /// Creates the subscriptions of every declared group, so that it is reported even if absent
    /// from Kafka. Returns the expected topics by group.
    pub(super) fn add_declared_groups(&mut self) -> BTreeMap<Name, Vec<Option<Name>>> {
        let mut expected = BTreeMap::<Name, Vec<Option<Name>>>::new();
        for id in self
            .policy
            .list_named_groups()
            .into_iter()
            .filter(|id| self.options.scope.shard.is_owner_of(id))
        {
            expected.entry(id).or_default().push(None);
        }
        for id in self
            .policy
            .iter_listed_groups()
            .filter(|id| self.options.scope.shard.is_owner_of(id))
        {
            expected.entry(id.clone()).or_default();
        }
        let existing = self
            .topics
            .all
            .iter()
            .map(|topic| (topic.name.clone(), topic.policy.clone()));
        for (topic, topic_policy) in existing.chain(
            self.list_absent_topics()
                .map(|name| (name.clone(), self.policy.resolve_topic_policy(&name))),
        ) {
            for (id, _) in &topic_policy.consumers {
                expected
                    .entry(id.clone())
                    .or_default()
                    .push(Some(topic.clone()));
            }
        }
        expected.retain(|id, _| self.options.scope.groups.allows(id));
        for id in expected.keys() {
            self.groups
                .entry(id.clone())
                .or_insert_with(|| GroupState::new(id.clone(), &self.policy).into());
        }
        for (id, group) in &mut self.groups {
            group.set_expected_topics(expected.get(id).map_or(&[], Vec::as_slice), &self.policy);
        }
        expected
    }
}
