//! Decodes a topic's records into `Event`s according to its `TopicPolicy`.

use std::ffi::CStr;

use super::change_event::{ChangeDecoder, is_json_null};
use super::document::{DocumentDecoder, Selection};
use super::entity::EntityExtractor;
use super::fields::FieldSelector;
use super::framing::{KEY, PAYLOAD};
use super::schemas::{DecodeError, SchemaPending, TopicSchemas};
use super::version::{FieldSource, VersionDecoder};
use crate::model::Record;
use crate::model::audit::{Body, Change, Event, KeyState, Undecodable};
use crate::model::is_blank;
use crate::policy::{TopicPolicy, ValueSource};

/// The entity id of every record when `global_versions` is true.
const GLOBAL_ENTITY_ID: &[u8] = b"*";

pub struct Decoder {
    payload: DocumentDecoder,
    selection: Selection,
    entities: Option<EntityExtractor>,
    version: Option<VersionDecoder>,
    global_versions: bool,
    event_type: FieldSource,
    changes: ChangeDecoder,
    /// True if a check uses a payload field. If false, payload decoding errors are ignored.
    needs_payload: bool,
    max_payload: u64,
}

impl Decoder {
    pub fn new(policy: &TopicPolicy, max_payload: u64, schemas: &TopicSchemas) -> Self {
        let mut selector = FieldSelector::default();
        let entities = policy.entity.as_ref();
        let entities = entities.map(|entity| {
            let key_document = DocumentDecoder::new(&KEY, max_payload, schemas);
            EntityExtractor::new(entity, &mut selector, key_document)
        });
        let version = policy.version.as_ref();
        let version = version
            .map(|source| VersionDecoder::new(source, policy.sparse_versions, &mut selector));
        let needs_fields = !selector.children.is_empty();
        let default = ValueSource::Field(vec!["eventType".into()]);
        let event_type = FieldSource::new(
            policy.event_type.as_ref().unwrap_or(&default),
            &mut selector,
        );
        let needs_type =
            !policy.transitions.is_empty() && matches!(event_type, FieldSource::Fields(..));
        let changes = ChangeDecoder::new(policy, &mut selector);
        Self {
            payload: DocumentDecoder::new(&PAYLOAD, max_payload, schemas),
            selection: Selection::new(selector),
            entities,
            version,
            global_versions: policy.global_ordering && policy.version.is_some(),
            event_type,
            changes,
            needs_payload: needs_fields || needs_type,
            max_payload,
        }
    }

    /// `get_header` returns the value of the last header of `record` with the given name.
    #[inline]
    pub fn decode_record<'a>(
        &'a mut self,
        record: &Record<'a>,
        get_header: impl Fn(&CStr) -> Option<&'a [u8]>,
    ) -> Result<Event<'a>, SchemaPending> {
        let payload = (record.payload).filter(|text| !(self.needs_payload && is_json_null(text)));
        let decode_result = payload.map(|payload| {
            if payload.len() as u64 > self.max_payload {
                return Ok(Err(Undecodable::Oversized));
            }
            match (self.payload).decode_document(payload, &get_header, &mut self.selection) {
                // The checks do not wait for a failing registry only to label the event type.
                Err(DecodeError::SchemaPending { is_retry: true }) if !self.needs_payload => {
                    Ok(Err(Undecodable::RegistryUnavailable))
                }
                result => DecodeError::split_pending(result),
            }
        });
        let decode_result = decode_result.transpose()?;
        let values = (decode_result == Some(Ok(()))).then_some(&self.selection.values);

        let body = match (decode_result, &mut self.version) {
            (None, _) => Body::Tombstone,
            (Some(Err(reason)), _) if self.needs_payload => Body::Undecodable(reason),
            (_, None) => Body::Unversioned,
            (_, Some(version)) => version
                .decode_version(record.payload.unwrap_or_default(), values, &get_header)
                .unwrap_or_else(Body::Undecodable),
        };
        let change = self.changes.decode_change(values, &get_header);
        let body = self.changes.adjust_body(change, body);
        let event_type = match &self.event_type {
            FieldSource::Fields(slot, _) => values.and_then(|values| values.get(*slot)),
            FieldSource::Header(name) => get_header(name).filter(|text| !text.is_empty()),
        };

        let key = record
            .key
            .filter(|key| !is_blank(key) || KEY.has_schema_header(&get_header));
        let (key_state, entity) = match &mut self.entities {
            Some(entities) => entities.extract_entity(key, &get_header, values)?,
            None if self.global_versions => (KeyState::Valid, Some(GLOBAL_ENTITY_ID)),
            None => (KeyState::Valid, key),
        };
        Ok(Event {
            key: match (record.key, key) {
                (None, _) => KeyState::Null,
                (_, None) => KeyState::Blank,
                _ if change == Change::Delete
                    && key_state == KeyState::Unreadable(Undecodable::NoKeyField) =>
                {
                    KeyState::NoRow
                }
                _ => key_state,
            },
            entity,
            event_type,
            wide_position: (self.version.as_ref().map(|version| &version.wide_position))
                .filter(|_| matches!(body, Body::WidePosition(_))),
            body,
            change,
        })
    }
}
