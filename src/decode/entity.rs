//! Extracts a record's entity id from its payload or key, and checks that the two match.

use std::io::Write;

use super::document::{DocumentDecoder, Selection};
use super::fields::{Decoded, FieldSelector, FieldValues, Slot, format_uuid, is_equal};
use super::framing::{Frame, GetHeader};
use super::schemas::{DecodeError, SchemaPending};
use crate::model::audit::{KeyState, Undecodable};
use crate::policy::{EntityId, FieldPath, TemplatePart};

enum IdPart {
    Text(String),
    Field(Slot),
}

/// Templates that format an entity id from fields, tried in order.
struct IdTemplates(Vec<Vec<IdPart>>);

impl IdTemplates {
    fn new(entity: &EntityId, mut add_path: impl FnMut(&FieldPath) -> Slot) -> Self {
        Self(match entity {
            EntityId::Field(paths) => {
                let build_template = |path| vec![IdPart::Field(add_path(path))];
                paths.iter().map(build_template).collect()
            }
            EntityId::Template(parts) => {
                let part = |part: &TemplatePart| match part {
                    TemplatePart::Text(text) => IdPart::Text(text.clone()),
                    TemplatePart::Field(path) => IdPart::Field(add_path(path)),
                };
                vec![parts.iter().map(part).collect()]
            }
        })
    }

    /// Writes the entity id to `id`. Returns false if every template has a field absent from
    /// `values`.
    #[inline]
    fn format_entity_id(&self, values: &FieldValues, id: &mut Vec<u8>) -> Decoded<bool> {
        'templates: for parts in &self.0 {
            id.clear();
            for part in parts {
                id.extend_from_slice(match *part {
                    IdPart::Text(ref text) => text.as_bytes(),
                    IdPart::Field(slot) => match values.get(slot) {
                        Some(text) => text,
                        None if values.is_compound(slot) => return Err(Undecodable::Key),
                        None => continue 'templates,
                    },
                });
            }
            return Ok(true);
        }
        Ok(false)
    }
}

/// Decodes an entity id from a structured key.
struct KeyDecoder {
    selection: Selection,
    templates: IdTemplates,
}

impl KeyDecoder {
    /// Selects only the last segment of each path: a struct key lacks the payload's envelope.
    fn new(entity: &EntityId) -> Self {
        let mut selector = FieldSelector::default();
        let add_last_segment =
            |path: &FieldPath| selector.add_path(&path[path.len().saturating_sub(1)..]);
        let templates = IdTemplates::new(entity, add_last_segment);
        Self {
            selection: Selection::new(selector),
            templates,
        }
    }

    /// `key` is decoded as JSON if it has no `frame`.
    fn decode_id(
        &mut self,
        document: &mut DocumentDecoder,
        key: &[u8],
        frame: Option<&Frame>,
        id: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        match frame {
            Some(frame) => document.decode_frame(frame, &mut self.selection)?,
            None => self.selection.decode_json(key)?,
        }
        let has_fields = self
            .templates
            .format_entity_id(&self.selection.values, id)?;
        has_fields.then_some(()).ok_or(Undecodable::Key.into())
    }
}

pub struct EntityExtractor {
    payload_templates: IdTemplates,
    key_document: DocumentDecoder,
    whole_key: KeyDecoder,
    key_fields: KeyDecoder,
    /// True if an id path ends in MongoDB's `_id`, which Debezium's keys contain as JSON text.
    has_json_id: bool,
    /// The key length, once a key has matched `payload_id` as a binary integer or UUID. Such keys
    /// have no type marker, and may also parse as text or as a schema id.
    binary_length: Option<usize>,
    payload_id: Vec<u8>,
    key_id: Vec<u8>,
}

impl EntityExtractor {
    pub fn new(
        entity: &EntityId,
        payload: &mut FieldSelector,
        key_document: DocumentDecoder,
    ) -> Self {
        let mut has_json_id = false;
        let payload_templates = IdTemplates::new(entity, |path| {
            has_json_id |= path.last().is_some_and(|name| name == "_id");
            payload.add_path(path)
        });
        Self {
            payload_templates,
            key_document,
            whole_key: KeyDecoder::new(&EntityId::Field(vec![Vec::new()])),
            key_fields: KeyDecoder::new(entity),
            has_json_id,
            binary_length: None,
            payload_id: Vec::new(),
            key_id: Vec::new(),
        }
    }

    /// `key` is `None` if null or blank. `payload` is `None` if null or undecodable.
    #[inline]
    pub fn extract_entity<'a>(
        &mut self,
        key: Option<&'a [u8]>,
        get_header: GetHeader<'a, '_>,
        payload: Option<&FieldValues>,
    ) -> Result<(KeyState, Option<&[u8]>), SchemaPending> {
        let format_result = payload.map(|values| {
            self.payload_templates
                .format_entity_id(values, &mut self.payload_id)
        });
        let has_payload_id = format_result == Some(Ok(true));
        let Some(key) = key else {
            return Ok((KeyState::Valid, has_payload_id.then_some(&self.payload_id)));
        };
        if has_payload_id {
            return Ok((self.compare_key(key, get_header)?, Some(&self.payload_id)));
        }
        let key_result = DecodeError::split_pending(self.decode_key(key, get_header))?;
        Ok(match (key_result, format_result) {
            (Err(reason), _) => (KeyState::Unreadable(reason), None),
            (Ok(()), Some(Err(reason))) => (KeyState::Unreadable(reason), Some(&self.key_id)),
            (Ok(()), Some(Ok(_))) => (
                KeyState::Unreadable(Undecodable::NoKeyField),
                Some(&self.key_id),
            ),
            (Ok(()), None) => (KeyState::Valid, Some(&self.key_id)),
        })
    }

    #[inline]
    fn compare_key<'a>(
        &mut self,
        key: &'a [u8],
        get_header: GetHeader<'a, '_>,
    ) -> Result<KeyState, SchemaPending> {
        if is_equal(key, &self.payload_id) {
            self.binary_length = None;
            return Ok(KeyState::Valid);
        }
        self.compare_encoded_key(key, get_header)
    }

    fn compare_encoded_key<'a>(
        &mut self,
        key: &'a [u8],
        get_header: GetHeader<'a, '_>,
    ) -> Result<KeyState, SchemaPending> {
        if format_binary_key(key, &mut self.key_id) && self.key_id == self.payload_id {
            self.binary_length = Some(key.len());
            return Ok(KeyState::Valid);
        }
        Ok(
            match DecodeError::split_pending(self.decode_key(key, get_header))? {
                Ok(()) if self.key_id == self.payload_id => KeyState::Valid,
                Ok(()) if is_text(&self.payload_id) => KeyState::Mismatch,
                Ok(()) => KeyState::Unreadable(Undecodable::Key),
                Err(reason) => KeyState::Unreadable(reason),
            },
        )
    }

    fn decode_key<'a>(
        &mut self,
        key: &'a [u8],
        get_header: GetHeader<'a, '_>,
    ) -> Result<(), DecodeError> {
        let (document, id) = (&mut self.key_document, &mut self.key_id);
        if self.binary_length == Some(key.len()) && format_binary_key(key, id) {
            return Ok(());
        }
        let frame = document.parse_frame(key, get_header)?;
        let frame = frame.as_ref();
        if frame.is_some() || matches!(key, [b'{' | b'"' | b'[', ..]) {
            match self.whole_key.decode_id(document, key, frame, id) {
                Ok(()) if self.has_json_id && matches!(id[..], [b'{' | b'"', ..]) => {
                    let json = id.clone();
                    return self.whole_key.decode_id(document, &json, None, id);
                }
                Err(DecodeError::Undecodable(Undecodable::Key)) => {
                    return self.key_fields.decode_id(document, key, frame, id);
                }
                // A plain text key may start with a bracket or quote.
                Err(DecodeError::Undecodable(Undecodable::Malformed)) if frame.is_none() => {}
                result => return result,
            }
        }
        id.clear();
        id.extend_from_slice(unwrap_struct(key)?);
        is_text(key).then_some(()).ok_or(Undecodable::Key.into())
    }
}

/// Returns the value in `Struct{id=1}`, the format of Kafka Connect's `StringConverter`. That
/// format has no escaping, so a `key` with several fields is an error.
fn unwrap_struct(key: &[u8]) -> Decoded<&[u8]> {
    let Some([fields @ .., b'}']) = key.strip_prefix(b"Struct{") else {
        return Ok(key);
    };
    match memchr::memchr(b'=', fields) {
        Some(index) if !fields.contains(&b',') => Ok(&fields[index + 1..]),
        _ => Err(Undecodable::Key),
    }
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes)
        .is_ok_and(|text| !text.contains(|c: char| c.is_control() && !c.is_whitespace()))
}

/// Formats `key` into `id` as a big-endian `i32` or `i64`, or a UUID. False for other lengths.
fn format_binary_key(key: &[u8], id: &mut Vec<u8>) -> bool {
    id.clear();
    let result = if let Ok(bytes) = key.try_into() {
        write!(id, "{}", i32::from_be_bytes(bytes))
    } else if let Ok(bytes) = key.try_into() {
        write!(id, "{}", i64::from_be_bytes(bytes))
    } else if let Ok(bytes) = key.try_into() {
        id.write_all(format_uuid(bytes).as_bytes())
    } else {
        return false;
    };
    result.is_ok()
}
