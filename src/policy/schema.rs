//! The policy file's format. Every key is declared here, with the format of its value.

use std::collections::BTreeMap;
use std::time::Duration;

use super::merge::{ConflictHandler, Merge, mergeable};
use super::resolved::{EntityId, FieldPath, ValueSource};
use super::syntax;
use crate::model::{AlertRouting, Name, Severity};
use crate::support::value::{parse_choice, parse_count, parse_name, parse_positive_duration};
use crate::support::yaml::{Boolean, Field, Format, List, Text, deserialize_map, scalar_formats};

mergeable! {
    pub struct PolicyFile {
        pub defaults: Defaults,
        #[serde(deserialize_with = "deserialize_map::<TopicPattern, _, _>")]
        pub topics: BTreeMap<Name, TopicEntry>,
        #[serde(deserialize_with = "deserialize_map::<GroupPattern, _, _>")]
        pub groups: BTreeMap<Name, ConsumerEntry>,
    }

    pub struct Defaults {
        pub freshness: Field<PositiveDuration>,
        pub max_lag: Field<MaxLag>,
        pub commit_interval: Field<PositiveDuration>,
    }

    pub struct TopicEntry {
        pub owner: Field<Owner>,
        pub purpose: Field<Text>,
        pub severity: Field<SeverityName>,
        pub runbook_url: Field<Url>,
        #[serde(deserialize_with = "deserialize_map::<LabelName, _, _>")]
        pub labels: BTreeMap<Name, Field<LabelValue>>,
        pub producer: ProducerSection,
        pub key: KeySection,
        pub partitions: PartitionsSection,
        pub ordering: OrderingSection,
        pub observability: ObservabilitySection,
        #[serde(deserialize_with = "deserialize_map::<GroupId, _, _>")]
        pub consumers: BTreeMap<Name, ConsumerEntry>,
    }

    pub struct ProducerSection {
        pub max_silence: Field<PositiveDuration>,
    }

    /// `normalize_file` moves `template` into `entity` and `null_key_allowed` into `required`.
    pub struct KeySection {
        #[serde(rename = "field")]
        pub entity: Field<EntityFields>,
        pub template: Field<EntityTemplate>,
        pub required: Field<Boolean>,
        pub null_key_allowed: Field<Boolean>,
        pub ordering_scope: Field<Text>,
    }

    pub struct PartitionsSection {
        pub count: Field<Count>,
        pub change_requires_architecture_review: Field<Boolean>,
    }

    /// `normalize_file` moves each `*_header` into the field before it.
    pub struct OrderingSection {
        pub guaranteed_within_key: Field<Boolean>,
        pub global_ordering: Field<Boolean>,
        #[serde(rename = "sequenceField")]
        pub sequence_source: Field<SequenceFields>,
        pub sequence_header: Field<HeaderName>,
        #[serde(rename = "sequence")]
        pub is_sparse: Field<SequenceKind>,
        #[serde(rename = "eventTypeField")]
        pub event_type_source: Field<PayloadField>,
        pub event_type_header: Field<HeaderName>,
        #[serde(deserialize_with = "deserialize_map::<AnyName, _, _>")]
        pub transitions: BTreeMap<Name, Field<List<EventType>>>,
        pub gap_policy: Field<KeywordOrText>,
        pub duplicate_policy: Field<KeywordOrText>,
    }

    pub struct ObservabilitySection {
        pub lag_per_partition: Field<Boolean>,
        pub sequence_gap_alert: Field<Boolean>,
        pub null_key_alert: Field<Boolean>,
    }

    /// An entry of a topic's `consumers`, or of the top-level `groups`.
    pub struct ConsumerEntry {
        /// `groupId` is valid only under `consumers`.
        pub group_id: Field<GroupId>,
        pub owner: Field<Owner>,
        pub purpose: Field<Text>,
        pub severity: Field<SeverityName>,
        pub runbook_url: Field<Url>,
        #[serde(deserialize_with = "deserialize_map::<LabelName, _, _>")]
        pub labels: BTreeMap<Name, Field<LabelValue>>,
        pub freshness: Field<PositiveDuration>,
        pub max_lag: Field<MaxLag>,
        pub commit_interval: Field<PositiveDuration>,
        pub max_instances: Field<Count>,
        pub freshness_target: Field<Percentage>,
        pub ordering_required: Field<Boolean>,
        pub retry_policy: Field<KeywordOrText>,
        pub retry_topics: Field<List<TopicName>>,
        pub dead_letter_topic: Field<TopicName>,
        pub output_topics: Field<List<TopicName>>,
        pub end_to_end_freshness: Field<PositiveDuration>,
    }
}

scalar_formats! {
    AnyName: Name = |text| Ok(text.into());
    Count: u32 = parse_count;
    EntityTemplate: EntityId = |text| syntax::parse_template(text).map(EntityId::Template);
    EventType: String = syntax::parse_event_type;
    GroupId: Name = syntax::parse_group_id;
    GroupPattern: Name = syntax::parse_group_pattern;
    HeaderName: ValueSource = |text| parse_name(text).map(ValueSource::Header);
    KeywordOrText: String = |text| Ok(syntax::normalize_keyword(text).into());
    LabelName: Name = syntax::parse_label_name;
    LabelValue: String = parse_name;
    MaxLag: i64 = |text| if text == "0" { Ok(0) } else { parse_count(text) };
    Owner: Option<Name> = parse_owner;
    PayloadField: ValueSource = |text| syntax::parse_field_path(text).map(ValueSource::Field);
    PayloadPath: FieldPath = syntax::parse_field_path;
    Percentage: f64 = syntax::parse_percentage;
    PositiveDuration: Duration = parse_positive_duration;
    SequenceKind: bool = |text| Ok(parse_choice(text, &["contiguous", "increasing"])? == "increasing");
    SeverityName: Severity = |text| parse_choice(text, Severity::ALL);
    TopicName: Name = syntax::parse_topic_name;
    TopicPattern: Name = syntax::parse_topic_pattern;
    Url: String = syntax::parse_url;
}

/// `owner: unowned` is `None`. Unlike an absent key, it overrides an inherited owner.
fn parse_owner(text: &str) -> Result<Option<Name>, String> {
    let owner = Name::from(parse_name(text)?);
    Ok((owner != AlertRouting::default().owner).then_some(owner))
}

#[derive(Debug, Clone, PartialEq)]
pub struct EntityFields;

impl Format for EntityFields {
    type Value = EntityId;

    fn deserialize<'de, D: serde::Deserializer<'de>>(source: D) -> Result<EntityId, D::Error> {
        List::<PayloadPath>::deserialize(source).map(EntityId::Field)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct SequenceFields;

impl Format for SequenceFields {
    type Value = ValueSource;

    fn deserialize<'de, D: serde::Deserializer<'de>>(source: D) -> Result<ValueSource, D::Error> {
        let paths = List::<PayloadPath>::deserialize(source)?;
        // `normalize_file` rejects an empty list.
        Ok(ValueSource::from_paths(paths).unwrap_or(ValueSource::Fields(Vec::new())))
    }
}

impl ConsumerEntry {
    pub fn has_pipeline_key(&self) -> bool {
        self.output_topics.is_set() || self.end_to_end_freshness.is_set()
    }

    /// Returns the retry topics and the dead-letter topic, sorted.
    pub fn get_retry_and_dead_letter_topics(&self) -> Vec<Name> {
        let mut topics = self.retry_topics.get().unwrap_or_default();
        topics.extend(self.dead_letter_topic.get());
        topics.sort();
        topics.dedup();
        topics
    }
}
