//! The policy for one topic or consumer, with globs and defaults resolved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{AlertRouting, Name};

/// The keys of a dotted payload path, such as `after.id`.
pub type FieldPath = Vec<String>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TopicPolicy {
    pub routing: Arc<AlertRouting>,
    pub max_silence: Option<Duration>,
    pub entity: Option<EntityId>,
    pub ordering_scope: Option<String>,
    /// `None` if the policy sets neither `key.required` nor `key.nullKeyAllowed`.
    pub key_required: Option<bool>,
    pub partition_count: Option<u32>,
    pub resize_needs_review: bool,
    pub ordered_within_key: bool,
    pub global_ordering: bool,
    pub version: Option<ValueSource>,
    /// True for `sequence: increasing`, which disables gap detection.
    pub sparse_versions: bool,
    /// `None` means the payload field `eventType`.
    pub event_type: Option<ValueSource>,
    pub transitions: BTreeMap<String, Vec<String>>,
    pub gap_policy: Option<String>,
    pub duplicate_policy: Option<String>,
    pub mute_gaps: bool,
    pub mute_null_keys: bool,
    pub rollups_only: bool,
    /// The groups that are expected on the topic, sorted by id.
    pub consumers: Vec<(Name, Arc<ConsumerPolicy>)>,
}

impl TopicPolicy {
    pub fn find_consumer(&self, group: &str) -> Option<&Arc<ConsumerPolicy>> {
        let result = self.consumers.binary_search_by(|(id, _)| (**id).cmp(group));
        result.ok().map(|index| &self.consumers[index].1)
    }

    /// Whether the ordering audit must consume every record of the topic.
    pub fn is_audited(&self) -> bool {
        self.version.is_some() || self.entity.is_some() || !self.transitions.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum EntityId {
    /// The first of these paths that is present in the payload.
    Field(Vec<FieldPath>),
    Template(Vec<TemplatePart>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum TemplatePart {
    Text(String),
    Field(FieldPath),
}

#[derive(Debug, Clone, PartialEq)]
pub enum ValueSource {
    Field(FieldPath),
    /// The parts of a log position, most significant first. Valid only for a version.
    Fields(Vec<FieldPath>),
    Header(String),
}

impl ValueSource {
    /// Returns `None` if `paths` is empty.
    pub fn from_paths(mut paths: Vec<FieldPath>) -> Option<Self> {
        match paths.len() {
            0 | 1 => paths.pop().map(Self::Field),
            _ => Some(Self::Fields(paths)),
        }
    }

    pub fn has_several_parts(&self) -> bool {
        matches!(self, Self::Fields(_))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ConsumerPolicy {
    pub routing: Arc<AlertRouting>,
    pub freshness: Duration,
    pub max_lag: i64,
    pub max_lag_declared: bool,
    pub commit_interval: Option<Duration>,
    pub max_instances: Option<u32>,
    /// The ratio of time to be spent within `freshness`.
    pub freshness_target: Option<f64>,
    pub ordering_required: bool,
    pub retry_policy: Option<String>,
    /// The consumer's retry topics and dead-letter topic.
    pub retry_topics: Vec<Name>,
    /// The topics that the consumer writes from what it reads, sorted.
    pub output_topics: Vec<Name>,
    pub end_to_end_freshness: Option<Duration>,
}

impl ConsumerPolicy {
    pub fn is_pipeline_stage(&self) -> bool {
        !self.output_topics.is_empty() || self.end_to_end_freshness.is_some()
    }
}

impl Default for ConsumerPolicy {
    fn default() -> Self {
        Self {
            routing: Arc::default(),
            freshness: Duration::from_secs(300),
            max_lag: 100_000,
            max_lag_declared: false,
            commit_interval: None,
            max_instances: None,
            freshness_target: None,
            ordering_required: false,
            retry_policy: None,
            retry_topics: Vec::new(),
            output_topics: Vec::new(),
            end_to_end_freshness: None,
        }
    }
}
