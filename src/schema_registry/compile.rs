//! Fetches the references of a schema, and parses it.

use std::collections::HashSet;

use anyhow::anyhow;

use super::client::{Client, Entry, Failure, Reference, split_context};
use crate::decode::{Schema, avro, protobuf};

/// The maximum text size of one schema, including its references.
const MAX_BYTES: usize = 4 << 20;
const MAX_REFERENCES: usize = 256;

/// Returns the schema of `entry`, and the size of its text.
pub fn compile_schema(client: &Client, entry: Entry) -> Result<(Schema, usize), Failure> {
    let format = entry.schema_type.as_deref().unwrap_or("AVRO");
    if format == "JSON" {
        return Ok((Schema::Json, 0));
    }

    let (mut texts, mut visited_subjects) = (Vec::new(), HashSet::new());
    let mut byte_count = entry.schema.len();
    let mut unfetched = qualify_references(&entry, entry.subject.as_deref().unwrap_or_default());
    loop {
        if visited_subjects.len() > MAX_REFERENCES || byte_count > MAX_BYTES {
            return Err(Failure::from_unusable_schema(format_args!(
                "the schema exceeds a limit: reference_count={} (maximum {MAX_REFERENCES}), byte_count={byte_count} (maximum {MAX_BYTES})",
                visited_subjects.len()
            )));
        }
        let Some(Reference { subject, version }) = unfetched.pop() else {
            break;
        };
        // Two versions of one subject would define the same names twice.
        if visited_subjects.insert(subject.clone()) {
            let referenced_entry = client.fetch_version(&subject, version)?;
            byte_count += referenced_entry.schema.len();
            unfetched.extend(qualify_references(&referenced_entry, &subject));
            texts.push(referenced_entry.schema);
        }
    }
    let references = texts.iter().rev().map(String::as_str);
    let schema = match format {
        "AVRO" => avro::Schema::parse(&entry.schema, references).map(Schema::Avro),
        "PROTOBUF" => protobuf::Schema::parse(&entry.schema, references).map(Schema::Protobuf),
        other => Err(anyhow!("unsupported schemaType {other:?}")),
    };
    Ok((schema.map_err(Failure::from_unusable_schema)?, byte_count))
}

/// A reference without a context is in the context of `subject`, the subject of `entry`.
fn qualify_references(entry: &Entry, subject: &str) -> Vec<Reference> {
    let (context, _) = split_context(subject);
    let mut references = entry.references.clone().unwrap_or_default();
    for reference in &mut references {
        if split_context(&reference.subject).0.is_empty() {
            reference.subject.insert_str(0, context);
        }
    }
    references
}
