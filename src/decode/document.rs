//! Decodes the selected fields of a key or payload, in any format.

use super::fields::{Decoded, FieldSelector, FieldValues};
use super::framing::{Frame, GetHeader, RecordPart, split_schema_id};
use super::json;
use super::schemas::{DecodeError, Schema, SubjectSchemas, TopicSchemas};
use crate::model::audit::Undecodable::Malformed;

/// A set of paths, and their values in the latest document.
pub struct Selection {
    selector: FieldSelector,
    pub values: FieldValues,
}

impl Selection {
    pub fn new(selector: FieldSelector) -> Self {
        Self {
            values: FieldValues::new(&selector),
            selector,
        }
    }

    #[inline]
    pub fn decode_json(&mut self, text: &[u8]) -> Decoded {
        self.values.clear();
        json::decode_json(text, &self.selector, &mut self.values)
    }
}

/// Decodes the keys, or the payloads, of one topic.
pub struct DocumentDecoder {
    part: &'static RecordPart,
    schemas: Box<dyn SubjectSchemas>,
    max_bytes: u64,
}

impl DocumentDecoder {
    pub fn new(part: &'static RecordPart, max_bytes: u64, schemas: &TopicSchemas) -> Self {
        let subject = format!("{}-{}", schemas.topic, part.subject_suffix);
        Self {
            part,
            schemas: schemas.resolver.clone().open_subject(subject.into()),
            max_bytes,
        }
    }

    #[inline]
    pub fn parse_frame<'a>(
        &self,
        bytes: &'a [u8],
        get_header: GetHeader<'a, '_>,
    ) -> Decoded<Option<Frame<'a>>> {
        match split_schema_id(bytes) {
            // The prefix is certain enough to save the cost of parsing the headers.
            Some((id, body)) if self.schemas.is_cached(id) || body.starts_with(b"{\"") => {
                Ok(Some(Frame::from_prefix(id, body)))
            }
            _ => self.part.parse_frame(bytes, get_header, self.max_bytes),
        }
    }

    #[inline]
    pub fn decode_document<'a>(
        &mut self,
        bytes: &'a [u8],
        get_header: GetHeader<'a, '_>,
        selection: &mut Selection,
    ) -> Result<(), DecodeError> {
        // A JSON object needs no schema, so its headers are not read.
        if bytes.starts_with(b"{") && selection.decode_json(bytes).is_ok() {
            return Ok(());
        }
        match self.parse_frame(bytes, get_header)? {
            Some(frame) => self.decode_frame(&frame, selection),
            None => Ok(selection.decode_json(bytes)?),
        }
    }

    pub fn decode_frame(
        &mut self,
        frame: &Frame,
        selection: &mut Selection,
    ) -> Result<(), DecodeError> {
        let (id, message_indexes, body) = match *frame {
            Frame::Confluent {
                id,
                message_indexes,
                body,
            } => (id, message_indexes, body),
            // A short Avro value can also be a JSON number.
            Frame::Foreign { reason, ref body } => {
                let result = match body.trim_ascii_start() {
                    [b'{' | b'[' | b'"', ..] => selection.decode_json(body),
                    _ => Err(Malformed),
                };
                return Ok(result.map_err(|error| if error == Malformed { reason } else { error })?);
            }
        };
        // A `body` that parses as a JSON object is JSON, so JSON Schema needs no registry lookup.
        if body.starts_with(b"{") && selection.decode_json(body).is_ok() {
            return Ok(());
        }
        let Selection { selector, values } = selection;
        values.clear();
        Ok(match &*self.schemas.resolve_schema(id)? {
            Schema::Avro(schema) => schema.decode_fields(body, selector, values),
            Schema::Protobuf(schema) => {
                schema.decode_fields(message_indexes, body, selector, values)
            }
            Schema::Json => json::decode_json(body, selector, values),
        }?)
    }
}
