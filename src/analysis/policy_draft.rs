//! A starter policy, as commented YAML or as JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use serde_saphyr::SpaceAfter;

use crate::analysis::field_inference::InferredFields;
use crate::model::{AlertRouting, Name, Severity, Snapshot};
use crate::policy::syntax;

const HEADER_COMMENT: &str = "\
# A starter policy from `kfresh init`. Key and sequence fields are guesses from a sample: check them.
# Name each topic's owner, then remove its severity so that its alerts page.
";

pub struct PolicyDraft {
    pub topics: BTreeMap<Name, TopicDraft>,
}

pub struct TopicDraft {
    partition_count: usize,
    /// The output topics of each consumer group.
    groups: BTreeMap<Name, Vec<Name>>,
    pub inferred_fields: InferredFields,
}

/// Excludes console consumers, which are temporary, and ids that cannot be an exact policy key.
fn should_declare_group(group: &str) -> bool {
    !group.starts_with("console-consumer-")
        && syntax::parse_group_id(group).is_ok()
        && !group.contains(char::is_control)
        && group.len() <= 255
        && group != "<<"
}

impl PolicyDraft {
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut topics = BTreeMap::new();
        // Kafka's internal topics start with two underscores, and those of its tools with one.
        for topic in snapshot
            .topics
            .iter()
            .filter(|topic| !topic.name.starts_with('_'))
        {
            let draft = TopicDraft {
                partition_count: topic.partitions.len(),
                groups: BTreeMap::new(),
                inferred_fields: InferredFields::default(),
            };
            topics.insert(topic.name.clone(), draft);
        }
        for group in snapshot
            .groups
            .iter()
            .filter(|group| should_declare_group(&group.id))
        {
            for subscription in group.subscriptions.iter().filter(|entry| !entry.abandoned) {
                if let Some(topic) = subscription
                    .topic
                    .as_ref()
                    .and_then(|name| topics.get_mut(name))
                {
                    let stage =
                        (snapshot.pipelines).find_stage(&group.id, subscription.topic.as_deref());
                    let outputs = stage.map(|stage| stage.output_topics.clone());
                    topic
                        .groups
                        .insert(group.id.clone(), outputs.unwrap_or_default());
                }
            }
        }
        Self { topics }
    }

    pub fn to_json(&self) -> Value {
        json!({"topics": self.build_entries()})
    }

    pub fn to_yaml(&self) -> anyhow::Result<String> {
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        let document = BTreeMap::from([("topics", self.build_entries())]);
        let yaml = serde_saphyr::to_string_with_options(&document, options)?;
        Ok(format!("{HEADER_COMMENT}{}\n", yaml.trim_end()))
    }

    fn build_entries(&self) -> BTreeMap<&Name, SpaceAfter<TopicEntry<'_>>> {
        let topics = self.topics.iter();
        topics
            .map(|(name, topic)| (name, SpaceAfter(topic.build_entry())))
            .collect()
    }
}

/// The keys are written in this order.
#[derive(Serialize)]
struct TopicEntry<'a> {
    owner: Name,
    severity: Severity,
    partitions: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ordering: Option<Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    consumers: BTreeMap<&'a Name, Value>,
}

impl TopicDraft {
    fn build_entry(&self) -> TopicEntry<'_> {
        let fields = &self.inferred_fields;
        let has_key = fields.key_field.is_some();
        TopicEntry {
            owner: AlertRouting::default().owner,
            severity: Severity::Warning,
            partitions: json!({"count": self.partition_count}),
            key: fields
                .key_field
                .as_ref()
                .map(|field| match fields.always_keyed {
                    true => json!({"field": field, "required": true}),
                    false => json!({"field": field}),
                }),
            ordering: (fields.sequence_field.as_ref())
                .map(|field| json!({"sequenceField": field, "guaranteedWithinKey": has_key})),
            consumers: (self.groups.iter())
                .map(|(group, outputs)| match outputs.is_empty() {
                    true => (group, json!({})),
                    false => (group, json!({"outputTopics": outputs})),
                })
                .collect(),
        }
    }
}
