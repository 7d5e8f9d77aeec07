//! Detects records that an ordered consumer sent to a retry or dead-letter topic.

use std::collections::BTreeMap;
use std::ffi::CStr;

use crate::analysis::declared_consumers::RetryProducer;
use crate::analysis::ordering::RecordPosition;
use crate::model::keys::KeyHash;
use crate::model::{Finding, FindingKind, Name};
use crate::support::format;

/// The headers in which frameworks name the topic of the failed record.
const SOURCE_TOPIC_HEADERS: [&CStr; 6] = [
    // Spring Kafka's retry topics, and its dead-letter recoverer
    c"kafka_original-topic",
    c"kafka_dlt-original-topic",
    c"__connect.errors.topic",
    c"__streams.errors.topic",
    // Spring Cloud Stream
    c"x-original-topic",
    // SmallRye Reactive Messaging, as in Quarkus
    c"dead-letter-topic",
];

/// Spring Kafka's header for the group that failed.
const GROUP_HEADER: &CStr = c"kafka_dlt-original-consumer-group";

struct Diversions {
    record_count: u64,
    latest_position: RecordPosition,
    latest_key_hash: Option<KeyHash>,
}

/// The records that arrived on one retry topic since the last report.
#[derive(Default)]
pub struct RetryTopicState {
    pub producers: Vec<RetryProducer>,
    /// Keyed by source topic, group and kind.
    diversions: BTreeMap<(Name, Name, FindingKind), Diversions>,
}

/// Returns `None` if the headers exclude `producer`, and `SharedRetry` if they leave other candidates.
fn attribute_record(
    producer: &RetryProducer,
    topic: Option<&[u8]>,
    group: Option<&[u8]>,
) -> Option<FindingKind> {
    let is_source = |topic: &[u8]| topic == producer.source_topic.as_bytes();
    // After several hops, the header may name the previous retry topic instead of the source.
    let is_retry_topic = |topic: &[u8]| {
        producer
            .retry_topics
            .iter()
            .any(|name| name.as_bytes() == topic)
    };
    let topic = topic.filter(|topic| is_source(topic) || !is_retry_topic(topic));
    if !topic.is_none_or(is_source) || group.is_some_and(|group| group != producer.group.as_bytes())
    {
        return None;
    }
    let is_ambiguous = match (topic, group) {
        (Some(_), Some(_)) => false,
        (Some(_), None) => producer.is_source_shared,
        (None, _) => producer.is_shared,
    };
    Some(if is_ambiguous {
        FindingKind::SharedRetry
    } else {
        FindingKind::Retry
    })
}

impl RetryTopicState {
    pub fn add_record<'a>(
        &mut self,
        position: RecordPosition,
        key_hash: Option<KeyHash>,
        get_header: impl Fn(&CStr) -> Option<&'a [u8]>,
    ) {
        let topic = SOURCE_TOPIC_HEADERS.into_iter().find_map(&get_header);
        let group = get_header(GROUP_HEADER);
        for producer in &self.producers {
            let Some(kind) = attribute_record(producer, topic, group) else {
                continue;
            };
            let key = (producer.source_topic.clone(), producer.group.clone(), kind);
            let diversions = self.diversions.entry(key).or_insert(Diversions {
                record_count: 0,
                latest_position: position,
                latest_key_hash: key_hash,
            });
            diversions.record_count += 1;
            if diversions.latest_position.at <= position.at {
                (diversions.latest_position, diversions.latest_key_hash) = (position, key_hash);
            }
        }
    }

    pub fn take_findings(&mut self, retry_topic: &str) -> Vec<Finding> {
        let to_finding = |((source_topic, group, kind), diversions): (_, Diversions)| {
            let records = format::format_count(diversions.record_count, "record");
            let shared_note = match kind {
                FindingKind::SharedRetry => ", which other groups or topics use too",
                _ => "",
            };
            let position = diversions.latest_position;
            Finding {
                group: Some(group),
                partition: Some(position.partition),
                offset: Some(position.offset),
                key_hash: diversions.latest_key_hash,
                detail: Some(format!(
                    "{records} arrived on {retry_topic}{shared_note}. The partition and offset are the latest one's, there."
                )),
                ..Finding::new(kind, position.at, source_topic)
            }
        };
        std::mem::take(&mut self.diversions)
            .into_iter()
            .map(to_finding)
            .collect()
    }
}
