//! Recognizes the operation of a Debezium change event, in its envelope or unwrapped.

use std::ffi::CStr;

use super::fields::{FieldSelector, FieldValues, Slot};
use crate::model::audit::{Body, Change};
use crate::policy::{EntityId, FieldPath, TemplatePart, TopicPolicy, ValueSource};

/// The prefix of the fields and headers that the `ExtractNewRecordState` transformation adds.
const METADATA_PREFIX: &str = "__";

enum OperationSource {
    Envelope { operation: Slot },
    Unwrapped { operation: Slot, deleted: Slot },
}

pub struct ChangeDecoder {
    source: OperationSource,
    /// Whether the version is a column, as opposed to a position or time in the database's log.
    is_row_version: bool,
    /// Whether the version is a header that `ExtractNewRecordState` adds, like `__op`.
    has_metadata_headers: bool,
}

impl ChangeDecoder {
    pub fn new(policy: &TopicPolicy, selector: &mut FieldSelector) -> Self {
        let version_path = policy.version.as_ref().and_then(get_field_path);
        let envelope_path = find_envelope_path(policy);
        let mut add_field = |name: &str| {
            selector.add_path(&[envelope_path.unwrap_or_default(), &[name.into()]].concat())
        };
        let source = match envelope_path {
            Some(_) => OperationSource::Envelope {
                operation: add_field("op"),
            },
            None => OperationSource::Unwrapped {
                operation: add_field("__op"),
                deleted: add_field("__deleted"),
            },
        };
        let is_row_field = |name: &String| match envelope_path {
            Some(_) => name == "after" || name == "before",
            None => !name.starts_with(METADATA_PREFIX),
        };
        Self {
            source,
            is_row_version: version_path.is_some_and(|path| path.iter().any(is_row_field)),
            has_metadata_headers: matches!(&policy.version, Some(ValueSource::Header(name)) if name.starts_with(METADATA_PREFIX)),
        }
    }

    #[inline]
    pub fn decode_change<'a>(
        &self,
        values: Option<&FieldValues>,
        get_header: impl Fn(&CStr) -> Option<&'a [u8]>,
    ) -> Change {
        let get_field = |slot| values.and_then(|values| values.get(slot));
        let operation = match self.source {
            OperationSource::Envelope { operation } => get_field(operation),
            OperationSource::Unwrapped { deleted, .. } if get_field(deleted) == Some(b"true") => {
                return Change::Delete;
            }
            OperationSource::Unwrapped { operation, .. } if self.has_metadata_headers => {
                get_header(c"__op").or(get_field(operation))
            }
            OperationSource::Unwrapped { operation, .. } => get_field(operation),
        };
        let is_unwrapped = matches!(self.source, OperationSource::Unwrapped { .. });
        match operation {
            // The transformation drops truncates, and optionally deletes, so any row can be new.
            Some(b"c") if is_unwrapped && self.is_row_version => Change::Snapshot,
            Some(b"c") => Change::Create,
            Some(b"r") => Change::Snapshot,
            Some(b"d") => Change::Delete,
            Some(b"t") => Change::Truncate,
            Some(b"m") => Change::Message,
            _ => Change::Update,
        }
    }

    /// Returns `Body::Tombstone` if the version of `change` cannot be compared with any other.
    #[inline]
    pub fn adjust_body(&self, change: Change, body: Body) -> Body {
        match change {
            _ if body == Body::Unversioned => body,
            // A deleted row has no version, or repeats its last one.
            Change::Delete if self.is_row_version => Body::Tombstone,
            // A snapshot has no position, or one above that of the transactions then in progress.
            Change::Snapshot if !self.is_row_version => Body::Tombstone,
            _ => body,
        }
    }
}

fn get_field_path(source: &ValueSource) -> Option<&FieldPath> {
    match source {
        ValueSource::Field(path) => Some(path),
        ValueSource::Fields(paths) => paths.first(),
        ValueSource::Header(_) => None,
    }
}

/// Returns the path of the envelope, if a path of `policy` leads through one of its members.
fn find_envelope_path(policy: &TopicPolicy) -> Option<&[String]> {
    let entity_paths: Vec<_> = match &policy.entity {
        Some(EntityId::Field(paths)) => paths.iter().collect(),
        Some(EntityId::Template(parts)) => (parts.iter())
            .filter_map(|part| match part {
                TemplatePart::Field(path) => Some(path),
                TemplatePart::Text(_) => None,
            })
            .collect(),
        None => Vec::new(),
    };
    let other_path =
        (policy.version.as_ref().or(policy.event_type.as_ref())).and_then(get_field_path);
    entity_paths.into_iter().chain(other_path).find_map(|path| {
        let (last, parents) = path.split_last()?;
        let is_struct = |name: &String| matches!(&**name, "after" | "before" | "source");
        let is_scalar = matches!(&**last, "op" | "ts_ms" | "ts_us" | "ts_ns");
        let depth = (parents.iter().position(is_struct)).or(is_scalar.then_some(parents.len()))?;
        Some(&path[..depth])
    })
}

/// Whether `payload` is a null value with a schema, as Kafka Connect's `JsonConverter` writes it.
/// `ExtractNewRecordState` turns a delete into such a value.
#[inline]
pub fn is_json_null(payload: &[u8]) -> bool {
    payload == b"null"
        || (payload.ends_with(br#","payload":null}"#) && payload.starts_with(br#"{"schema":"#))
}
