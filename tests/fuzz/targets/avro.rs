//! The Avro decoder terminates without panicking on any input.

#![no_main]

use std::sync::LazyLock;

use kfresh::decode::avro::Schema;
use kfresh_fuzz::decode_with_selectors;

const EVERY_TYPE: &str = r#"{"type": "record", "name": "R", "fields": [
    {"name": "a", "type": ["null", "string", "long", "boolean", "float", "double", "R"]},
    {"name": "b", "type": {"type": "enum", "name": "E", "symbols": ["X", "Y"]}},
    {"name": "c", "type": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 0}},
    {"name": "d", "type": ["null", {"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"}]},
    {"name": "e", "type": {"type": "record", "name": "One", "fields": [{"name": "x", "type": ["int", "One"]}]}},
    {"name": "f", "type": {"type": "array", "items": {"type": "array", "items": "null"}}},
    {"name": "m", "type": {"type": "map", "values": ["float", "double", "boolean", "E", "R"]}},
    {"name": "s", "type": ["null", "string"]},
    {"name": "r", "type": ["null", "R"]}]}"#;

static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::parse(EVERY_TYPE, [].into_iter()).unwrap());

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let _ = decode_with_selectors(|selector, values| SCHEMA.decode_fields(body, selector, values));
});
