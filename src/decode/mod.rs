//! Decodes entity ids, versions and event types from headers and payloads.

pub mod avro;
mod change_event;
mod cursor;
mod decoder;
mod document;
mod entity;
pub mod fields;
mod framing;
pub mod json;
mod position;
pub mod protobuf;
mod schemas;
mod version;

pub use decoder::Decoder;
pub use fields::format_uuid;
pub use framing::strip_framing;
pub use schemas::{
    DecodeError, Schema, SchemaId, SchemaPending, SchemaResolver, SubjectSchemas, TopicSchemas,
};

#[cfg(test)]
mod tests;
