//! Deserializes YAML files, and reports all errors at once, each with its file and line.
//!
//! A serde deserializer stops at the first error. So serde-saphyr parses the file into a tree
//! (`parser`), and the target type is deserialized from that tree (`deserializer`), which records
//! an invalid value and continues. A [`Field`] whose value is invalid is left unset.

mod deserializer;
mod document;
mod field;
mod parser;

pub use document::{Document, Node};
pub(crate) use field::scalar_formats;
pub use field::{Boolean, Field, Format, List, SourceLocation, Text};
pub use field::{deserialize_map, deserialize_scalar};

#[cfg(test)]
mod tests;
