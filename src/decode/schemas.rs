//! The interface through which decoders obtain schemas.

use std::rc::Rc;

use super::{avro, protobuf};
use crate::model::Name;
use crate::model::audit::Undecodable;

pub enum Schema {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
    /// JSON is self-describing, so no schema is stored.
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaId {
    /// May be four bytes of an unframed key or payload.
    Number(u32),
    Guid([u8; 16]),
}

/// A schema that the record needs is being loaded. No state has changed: decode the record again
/// later. A lookup advances only during such calls.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SchemaPending;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DecodeError {
    Undecodable(Undecodable),
    /// `is_retry` is true once an attempt to load the schema has failed.
    SchemaPending {
        is_retry: bool,
    },
}

impl From<Undecodable> for DecodeError {
    fn from(reason: Undecodable) -> Self {
        Self::Undecodable(reason)
    }
}

impl DecodeError {
    /// Moves a pending schema to the outer `Result`.
    pub(super) fn split_pending(
        result: Result<(), Self>,
    ) -> Result<Result<(), Undecodable>, SchemaPending> {
        match result {
            Ok(()) => Ok(Ok(())),
            Err(Self::Undecodable(reason)) => Ok(Err(reason)),
            Err(Self::SchemaPending { .. }) => Err(SchemaPending),
        }
    }
}

pub trait SchemaResolver {
    /// Sends no request. `subject` is `TOPIC-key` or `TOPIC-value`.
    fn open_subject(self: Rc<Self>, subject: Name) -> Box<dyn SubjectSchemas>;
}

/// The schemas of a topic's keys, or of its payloads.
pub trait SubjectSchemas {
    fn is_cached(&self, id: SchemaId) -> bool;

    /// Never blocks: it starts a lookup if `id` is not cached.
    fn resolve_schema(&mut self, id: SchemaId) -> Result<Rc<Schema>, DecodeError>;
}

/// A resolver together with the topic whose records are decoded.
pub struct TopicSchemas {
    pub resolver: Rc<dyn SchemaResolver>,
    pub topic: Name,
}
