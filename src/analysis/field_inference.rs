//! Infers which payload fields contain the entity id and the version.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::decode::strip_framing;
use crate::model::Record;

const MAX_FIELDS: usize = 200;
const MAX_DEPTH: usize = 4;
const MAX_PAYLOAD_BYTES: usize = 256 << 10;

/// The minimum number of key matches or version increments. Fewer could occur by chance.
const MIN_MATCH_COUNT: usize = 3;

/// Contains dotted field paths only, never record values.
#[derive(Debug, Default, PartialEq)]
pub struct InferredFields {
    pub key_field: Option<String>,
    pub sequence_field: Option<String>,
    pub always_keyed: bool,
}

#[derive(Default)]
pub struct FieldInferrer {
    has_null_keys: bool,
    /// The number of keyed JSON records.
    record_count: usize,
    fields: BTreeMap<String, FieldStatistics>,
    /// Maps a key's hash to the `FieldStatistics::index` and last value of each integer field.
    last_values: HashMap<u64, Vec<(usize, i64)>>,
}

#[derive(Default)]
struct FieldStatistics {
    index: usize,
    record_count: usize,
    key_match_count: usize,
    step_count: usize,
    increment_count: usize,
}

impl FieldInferrer {
    pub fn add_record(&mut self, record: &Record) {
        let Some(key) = record.key.filter(|key| !crate::model::is_blank(key)) else {
            self.has_null_keys = true;
            return;
        };
        let payload = record
            .payload
            .filter(|payload| payload.len() <= MAX_PAYLOAD_BYTES);
        let Some(payload) = payload.and_then(parse_payload) else {
            return;
        };
        self.record_count += 1;
        let previous_values = self.last_values.remove(&xxh3_64(key)).unwrap_or_default();
        let mut numbers = Vec::new();
        visit_scalars(&payload, &mut Vec::new(), &mut |path, text| {
            let index = self.fields.len();
            if index >= MAX_FIELDS && !self.fields.contains_key(&path) {
                return;
            }
            let field = self.fields.entry(path).or_insert(FieldStatistics {
                index,
                ..FieldStatistics::default()
            });
            field.record_count += 1;
            field.key_match_count += usize::from(text.as_bytes() == key);
            let Ok(number) = text.parse::<i64>() else {
                return;
            };
            if let Some((_, last)) = previous_values
                .iter()
                .find(|(index, _)| *index == field.index)
            {
                field.step_count += 1;
                field.increment_count += usize::from(last.checked_add(1) == Some(number));
            }
            numbers.push((field.index, number));
        });
        self.last_values.insert(xxh3_64(key), numbers);
    }

    /// A field must occur in the records of several keys. This excludes field names that are data,
    /// as in a map keyed by ids or e-mail addresses.
    pub fn infer_fields(self) -> InferredFields {
        let is_frequent =
            |count: usize, total: usize| count >= MIN_MATCH_COUNT && count * 10 >= total * 9;
        let find_field = |predicate: &dyn Fn(&FieldStatistics) -> bool| {
            let is_common = |field: &FieldStatistics| {
                self.last_values.len() > 1 && field.record_count == self.record_count
            };
            let fields = self
                .fields
                .iter()
                .filter(|(_, field)| is_common(field) && predicate(field));
            let shallowest = fields.min_by_key(|(path, _)| path.matches('.').count());
            shallowest.map(|(path, _)| path.clone())
        };
        InferredFields {
            key_field: find_field(&|field| is_frequent(field.key_match_count, self.record_count)),
            sequence_field: find_field(&|field| {
                is_frequent(field.increment_count, field.step_count)
            }),
            always_keyed: !self.has_null_keys,
        }
    }
}

/// Returns `None` unless `bytes` is a JSON object, which may be framed or in a JSON string.
fn parse_payload(bytes: &[u8]) -> Option<Value> {
    let body = strip_framing(bytes, MAX_PAYLOAD_BYTES as u64)?;
    match serde_json::from_slice(&body).ok()? {
        Value::String(text) => parse_embedded_object(&text),
        value => Some(value).filter(Value::is_object),
    }
}

fn parse_embedded_object(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(Value::is_object)
}

/// Calls `visit` for each string and number whose path consists of identifiers and of indexes into
/// single-element arrays.
fn visit_scalars(value: &Value, path: &mut Vec<String>, visit: &mut impl FnMut(String, &str)) {
    let is_identifier = |name: &str| {
        name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
    };
    match value {
        Value::String(text) => match parse_embedded_object(text) {
            Some(object) => visit_scalars(&object, path, visit),
            None => visit(path.join("."), text),
        },
        Value::Array(items) if items.len() == 1 && path.len() < MAX_DEPTH => {
            path.push("0".into());
            visit_scalars(&items[0], path, visit);
            path.pop();
        }
        Value::Number(number) => visit(path.join("."), &number.to_string()),
        Value::Object(fields) if path.len() < MAX_DEPTH => {
            for (name, value) in fields.iter().filter(|(name, _)| is_identifier(name)) {
                path.push(name.clone());
                visit_scalars(value, path, visit);
                path.pop();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Offset, Partition};

    /// Infers fields from 20 records that cycle through `key_count` keys.
    fn infer_fields_from_payloads(
        key_count: i64,
        payload: impl Fn(&str, i64) -> Value,
    ) -> InferredFields {
        let mut inferrer = FieldInferrer::default();
        for n in 0..20 {
            let key = format!("k{}", n % key_count);
            inferrer.add_record(&Record {
                partition: Partition(0),
                offset: Offset(n),
                timestamp: None,
                key: Some(key.as_bytes()),
                payload: Some(payload(&key, n).to_string().as_bytes()),
            });
        }
        inferrer.infer_fields()
    }

    #[test]
    fn sequence_field_must_increment_by_one_per_key() {
        let inferred = infer_fields_from_payloads(
            4,
            |key, n| json!({"a": n, "b": 1, "data": {"id": key, "v": n / 4}}),
        );
        assert_eq!(inferred.key_field.as_deref(), Some("data.id"));
        assert_eq!(inferred.sequence_field.as_deref(), Some("data.v"));
    }

    #[test]
    fn fields_are_inferred_inside_strings_and_single_element_arrays() {
        let inferred = infer_fields_from_payloads(4, |key, n| {
            let row = json!({"id": key}).to_string();
            json!(json!({"after": row, "data": [{"v": n / 4}]}).to_string())
        });
        assert_eq!(inferred.key_field.as_deref(), Some("after.id"));
        assert_eq!(inferred.sequence_field.as_deref(), Some("data.0.v"));
    }

    #[test]
    fn field_names_that_contain_record_keys_are_not_inferred() {
        for key_count in [1, 2] {
            let inferred = infer_fields_from_payloads(
                key_count,
                |key, n| json!({key: {"id": key, "v": n / key_count}}),
            );
            assert_eq!((inferred.key_field, inferred.sequence_field), (None, None));
        }
    }
}
