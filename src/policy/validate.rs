//! Checks that involve more than one key of the policy.

use std::collections::HashMap;
use std::mem::take;

use super::pattern_index::PatternIndex;
use super::resolved::{EntityId, ValueSource};
use super::schema::{KeySection, OrderingSection, PolicyFile, TopicEntry};
use super::syntax::is_glob;
use crate::support::errors::ConfigErrors;
use crate::support::yaml::{Field, Format};

/// Validates one file, and stores alternative keys in one field, so that either key overrides
/// the other when entries are merged.
pub fn normalize_file(file: &mut PolicyFile, errors: &mut ConfigErrors) {
    for group in file.groups.values() {
        let message = "groupId: valid only under a topic's consumers";
        group.group_id.report_error(errors, message);
    }
    for topic in file.topics.values_mut() {
        normalize_key(&mut topic.key, errors);
        normalize_ordering(&mut topic.ordering, errors);
        check_group_ids(topic, errors);
    }
}

fn normalize_key(key: &mut KeySection, errors: &mut ConfigErrors) {
    if key.entity.as_ref() == Some(&EntityId::Field(Vec::new())) {
        key.entity.report_error(errors, "field: the list is empty");
    }
    merge_alternative_key(
        ("field", &mut key.entity),
        ("template", &mut key.template),
        errors,
    );
    let null_key_allowed = take(&mut key.null_key_allowed);
    if null_key_allowed.get() == Some(true) && key.required.get() == Some(true) {
        null_key_allowed.report_error(errors, "nullKeyAllowed: true contradicts required: true");
    }
    if null_key_allowed.is_set() {
        key.required = null_key_allowed.map(|allowed| !allowed);
    }
}

fn normalize_ordering(ordering: &mut OrderingSection, errors: &mut ConfigErrors) {
    merge_alternative_key(
        ("sequenceField", &mut ordering.sequence_source),
        ("sequenceHeader", &mut ordering.sequence_header),
        errors,
    );
    merge_alternative_key(
        ("eventTypeField", &mut ordering.event_type_source),
        ("eventTypeHeader", &mut ordering.event_type_header),
        errors,
    );
    if ordering.sequence_source.as_ref() == Some(&ValueSource::Fields(Vec::new())) {
        (ordering.sequence_source).report_error(errors, "sequenceField: the list is empty");
    }
    if ordering.is_sparse.get() == Some(false)
        && (ordering.sequence_source.as_ref()).is_some_and(ValueSource::has_several_parts)
    {
        let message = "sequence: a sequenceField of several fields cannot be contiguous";
        ordering.is_sparse.report_error(errors, message);
    }
    for next_types in ordering.transitions.values_mut() {
        *next_types = take(next_types).map(|mut types| {
            types.sort();
            types
        });
    }
}

fn merge_alternative_key<F: Format, G: Format<Value = F::Value>>(
    (target_key, target): (&str, &mut Field<F>),
    (key, alternative): (&str, &mut Field<G>),
    errors: &mut ConfigErrors,
) {
    if target.is_set() {
        alternative.report_error(
            errors,
            format_args!("{key}: set {target_key} or {key}, not both"),
        );
    } else {
        *target = take(alternative).map(|value| value);
    }
}

fn check_group_ids(topic: &TopicEntry, errors: &mut ConfigErrors) {
    let mut consumers: Vec<_> = topic.consumers.iter().collect();
    consumers.sort_by_key(|(_, entry)| entry.group_id.get_location().map(|location| location.line));
    let mut names_by_id = HashMap::new();
    for (name, entry) in consumers {
        if let Some(id) = entry.group_id.as_ref()
            && let Some(other) = names_by_id.insert(id, name)
        {
            let message = format_args!("consumer {name} has the same groupId as consumer {other}");
            entry.group_id.report_error(errors, message);
        }
    }
}

/// Rejects keys that have no effect after all files and globs are merged.
pub fn check_merged_topics(topics: &PatternIndex<TopicEntry>) -> anyhow::Result<()> {
    let mut errors = ConfigErrors::default();
    let has_sequence = |entry: &TopicEntry| entry.ordering.sequence_source.is_set();
    let any_has_sequence = topics.iter().any(|(_, entry)| has_sequence(entry));
    for (name, entry) in topics.iter() {
        // A glob may configure topics that get their sequence number from another entry.
        let is_sequenced = match is_glob(name) {
            true => any_has_sequence,
            false => topics.find_layers(name).into_iter().any(has_sequence),
        };
        if !is_sequenced {
            reject_sequence_options(&entry.ordering, &mut errors);
        }
        let cause = "names the source topic, where kfresh cannot recognize a diverted record";
        for consumer in entry.consumers.values() {
            let (retry, dead_letter) = (&consumer.retry_topics, &consumer.dead_letter_topic);
            if retry.as_ref().is_some_and(|topics| topics.contains(name)) {
                retry.report_error(&mut errors, format_args!("retryTopics: {cause}"));
            }
            if dead_letter.as_ref() == Some(name) {
                dead_letter.report_error(&mut errors, format_args!("deadLetterTopic: {cause}"));
            }
        }
    }
    errors.into_result()
}

fn reject_sequence_options(ordering: &OrderingSection, errors: &mut ConfigErrors) {
    let message = |key| format!("{key}: has no effect without sequenceField or sequenceHeader");
    ordering.is_sparse.report_error(errors, message("sequence"));
    ordering
        .gap_policy
        .report_error(errors, message("gapPolicy"));
    let duplicate_policy = &ordering.duplicate_policy;
    if duplicate_policy
        .as_ref()
        .is_some_and(|text| text == "alert")
    {
        duplicate_policy.report_error(errors, message("duplicatePolicy"));
    }
}
