mod formats;
mod properties;
mod records;

use std::rc::Rc;

use super::fields::{Decoded, FieldSelector, FieldValues};
use super::*;
use crate::model::audit::Undecodable::{self, Malformed, TooDeep};
use crate::model::audit::{Body, KeyState};
use crate::model::{Name, Offset, Partition, Record};
use crate::policy::{EntityId, TopicPolicy, ValueSource, syntax};

/// Schema 1 is pending, and schema 2 is pending after a failure. There is no other schema.
struct PendingRegistry;

impl SchemaResolver for PendingRegistry {
    fn open_subject(self: Rc<Self>, _subject: Name) -> Box<dyn SubjectSchemas> {
        Box::new(Self)
    }
}

impl SubjectSchemas for PendingRegistry {
    fn is_cached(&self, _id: SchemaId) -> bool {
        false
    }

    fn resolve_schema(&mut self, id: SchemaId) -> Result<Rc<Schema>, DecodeError> {
        Err(match id {
            SchemaId::Number(id @ (1 | 2)) => DecodeError::SchemaPending { is_retry: id == 2 },
            _ => Undecodable::UnknownSchema.into(),
        })
    }
}

fn create_empty_schemas() -> TopicSchemas {
    TopicSchemas {
        resolver: Rc::new(PendingRegistry),
        topic: "orders".into(),
    }
}

/// Returns the value that `decode_fields` extracts at `path`, or `?` if it is compound.
fn extract_field(
    path: &str,
    decode_fields: impl Fn(&FieldSelector, &mut FieldValues) -> Decoded,
) -> Decoded<String> {
    let mut selector = FieldSelector::default();
    let slot = selector.add_path(&syntax::parse_field_path(path).unwrap());
    let mut values = FieldValues::new(&selector);
    decode_fields(&selector, &mut values)?;
    let absent: &[u8] = if values.is_compound(slot) { b"?" } else { b"" };
    Ok(String::from_utf8_lossy(values.get(slot).unwrap_or(absent)).into())
}

fn extract_json_field(text: &str, path: &str) -> Decoded<String> {
    extract_field(path, |selector, values| {
        json::decode_json(text.as_bytes(), selector, values)
    })
}

fn extract_avro_field(schema: &str, body: &[u8], path: &str) -> Decoded<String> {
    let schema = format!(r#"{{"type": "record", "name": "R", "fields": [{schema}]}}"#);
    let schema = avro::Schema::parse(&schema, [].into_iter()).unwrap();
    extract_field(path, |selector, values| {
        schema.decode_fields(body, selector, values)
    })
}

fn extract_protobuf_field(schema: &str, body: &[u8], path: &str) -> Decoded<String> {
    let schema = protobuf::Schema::parse(schema, [].into_iter()).unwrap();
    extract_field(path, |selector, values| {
        schema.decode_fields(None, body, selector, values)
    })
}

#[test]
fn json_decoder_handles_whitespace_escapes_and_envelopes() {
    let cases = [
        ("\u{feff} {\r\n\t\"a\" : 7 }\n", "a", "7"),
        (
            r#"{"x":{"a":1},"y":["a",{"a":2}],"z":"\"a\":3\\","a":4}"#,
            "a",
            "4",
        ),
        (
            r#"{"\u0061":"gr\u00f6\u00dfe \ud83d\ude00"}"#,
            "a",
            "größe 😀",
        ),
        (
            r#"{"data":{"order":{"id":-12}},"n":NaN}"#,
            "data.order.id",
            "-12",
        ),
        (r#"{"a":3.0}"#, "a", "3"),
        (r#"{"a":3.5}"#, "a", "?"),
        (r#"{"a":{"string":"x"}}"#, "a", "x"),
        (r#"{"a":{"b":1,"c":2}}"#, "a", "?"),
        (r#"{"after":null}"#, "after.id", ""),
        (r#"{"schema":{"a":1},"payload":{"a":2}}"#, "a", "2"),
        (r#"{"payload":{"a":2},"schema":null}"#, "payload.a", "2"),
        (r#"{"schema":"v1","payload":{"a":2},"a":3}"#, "a", "3"),
    ];
    for (text, path, expected) in cases {
        assert_eq!(
            extract_json_field(text, path).as_deref(),
            Ok(expected),
            "{text}"
        );
    }
}

#[test]
fn truncated_json_or_trailing_data_is_malformed() {
    let text = r#"{"a":1,"b":["x\\",{"c":null}],"d":"a longer string than fits three words"}"#;
    assert!(extract_json_field(text, "a").is_ok());
    let prefixes = (0..text.len()).map(|end| &text[..end]);
    for text in prefixes.chain([r#"{"a":1}{}"#, r#"{"a":1,}"#, r#"{"a":one}"#, "7", "[]"]) {
        assert_eq!(extract_json_field(text, "a"), Err(Malformed), "{text}");
    }
}

#[test]
fn nesting_depth_is_limited_to_128() {
    let build_nested_json = |levels: usize| {
        format!(
            r#"{{"x":{}{}}}"#,
            "[".repeat(levels - 1),
            "]".repeat(levels - 1)
        )
    };
    assert_eq!(
        [128, 129].map(|levels| extract_json_field(&build_nested_json(levels), "a").err()),
        [None, Some(TooDeep)]
    );
    let list = r#"{"name": "next", "type": ["null", "R"]}"#;
    assert_eq!(extract_avro_field(list, &[2; 500], "a"), Err(TooDeep));
    assert_eq!(
        extract_protobuf_field("message M {}", &[&[0][..], &[11; 500]].concat(), "a"),
        Err(TooDeep)
    );
}

#[test]
fn avro_decodes_logical_types_maps_and_sized_blocks() {
    let decimal = r#"{"name": "a", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 0}}"#;
    assert_eq!(
        extract_avro_field(decimal, &[4, 0xfe, 0xd4], "a").unwrap(),
        "-300"
    );
    let uuid = r#"{"name": "a", "type": {"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"}}"#;
    assert_eq!(
        extract_avro_field(uuid, &[0xab; 16], "a").unwrap(),
        "abababab-abab-abab-abab-abababababab"
    );
    let map = r#"{"name": "m", "type": {"type": "map", "values": "int"}, "default": "of the wrong type"}"#;
    assert_eq!(
        extract_avro_field(map, b"\x03\x0c\x02a\x02\x02b\x0e\x00", "m.b").unwrap(),
        "7"
    );
}

#[test]
fn avro_with_trailing_bytes_or_excessive_nulls_is_malformed() {
    assert_eq!(
        extract_avro_field(r#"{"name": "a", "type": "int"}"#, &[2, 2], "a"),
        Err(Malformed)
    );
    let nulls = r#"{"name": "x", "type": {"type": "array", "items": "null"}}"#;
    assert_eq!(
        extract_avro_field(nulls, &[0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f, 0], "a"),
        Err(Malformed)
    );
}

#[test]
fn protobuf_tracks_field_presence_without_resolving_built_in_imports() {
    let schema = r#"syntax = "proto3";
        import "confluent/meta.proto";
        import "google/type/money.proto";
        import "google/protobuf/wrappers.proto";
        message M {
            int32 plain = 1 [(confluent.field_meta) = {doc: "a count"}];
            optional int32 chosen = 2;
            google.protobuf.Int64Value wrapped = 3;
            google.type.Money price = 4;
        }"#;
    let paths = ["plain", "chosen", "wrapped"];
    let decode_paths =
        |body: &[u8]| paths.map(|path| extract_protobuf_field(schema, body, path).unwrap());
    assert_eq!(decode_paths(&[0]), ["0", "", ""]);
    assert_eq!(
        decode_paths(&[0, 0x08, 5, 0x10, 0, 0x1a, 0, 0x22, 1, 9, 0x78, 1]),
        ["5", "0", "0"]
    );
    assert_eq!(
        extract_protobuf_field(schema, &[2, 2], "plain"),
        Err(Malformed)
    );
}

fn create_decoder(entity: EntityId) -> Decoder {
    let policy = TopicPolicy {
        entity: Some(entity),
        version: Some(ValueSource::Field(vec!["v".into()])),
        ..TopicPolicy::default()
    };
    Decoder::new(&policy, 1000, &create_empty_schemas())
}

fn decode_record(
    decoder: &mut Decoder,
    key: &[u8],
    payload: Option<&str>,
) -> (KeyState, String, Body) {
    let record = Record {
        partition: Partition(0),
        offset: Offset(0),
        timestamp: None,
        key: Some(key),
        payload: payload.map(str::as_bytes),
    };
    let event = decoder.decode_record(&record, |_| None).unwrap();
    let entity = String::from_utf8_lossy(event.entity.unwrap_or_default());
    (event.key, entity.into(), event.body)
}

#[test]
fn key_encodings_and_tombstones_decode_to_same_entity_id() {
    let keys: [&[u8]; 8] = [
        b"Struct{id=300}",
        br#"{"tenant":"t","id":300}"#,
        b"300",
        b"\"300\"",
        br#"{"id":300}"#,
        br#"{"schema":{"type":"struct","fields":[]},"payload":{"id":300}}"#,
        &300i32.to_be_bytes(),
        &300i64.to_be_bytes(),
    ];
    for key in keys {
        let decoder = &mut create_decoder(EntityId::Field(vec![vec!["id".into()]]));
        let build_expected = |body| (KeyState::Valid, "300".into(), body);
        assert_eq!(
            decode_record(decoder, key, Some(r#"{"id":300,"v":"7"}"#)),
            build_expected(Body::Version(7))
        );
        assert_eq!(
            decode_record(decoder, key, None),
            build_expected(Body::Tombstone)
        );
        assert_eq!(
            decode_record(decoder, key, Some(r#"{"id":301,"v":1}"#)).0,
            KeyState::Mismatch
        );
    }
}

#[test]
fn incomparable_key_is_unreadable_not_mismatched() {
    let decoder = &mut create_decoder(EntityId::Field(vec![vec!["id".into()]]));
    let cases: [(&[u8], _); 4] = [
        (br#"{"tenant":1,"case":2}"#, r#"{"id":2,"v":1}"#),
        (b"Struct{tenant=1,id=2}", r#"{"id":2,"v":1}"#),
        (b"\xff\xfe\x01", r#"{"id":2,"v":1}"#),
        (b"2", r#"{"id":[2],"v":1}"#),
    ];
    for (key, payload) in cases {
        let expected = (
            KeyState::Unreadable(Undecodable::Key),
            "2".into(),
            Body::Version(1),
        );
        assert_eq!(decode_record(decoder, key, Some(payload)), expected);
    }
}

#[test]
fn template_matches_text_key_or_struct_key_fields() {
    let decoder = &mut create_decoder(EntityId::Template(
        syntax::parse_template("{after.t}:{after.c}").unwrap(),
    ));
    let payload = Some(r#"{"after":{"c":9,"t":"acme"},"v":1}"#);
    let keys = ["acme:9", r#"{"t":"acme","c":9}"#, "acme:8"];
    let states = keys.map(|key| decode_record(decoder, key.as_bytes(), payload).0);
    assert_eq!(
        states,
        [KeyState::Valid, KeyState::Valid, KeyState::Mismatch]
    );
}

#[test]
fn missing_key_field_is_error_except_in_deletes() {
    let decoder = &mut create_decoder(EntityId::Field(vec![
        syntax::parse_field_path("after.id").unwrap(),
    ]));
    for (payload, state) in [
        (
            Some(r#"{"after":{"ID":7},"op":"u","v":1}"#),
            KeyState::Unreadable(Undecodable::NoKeyField),
        ),
        (Some(r#"{"after":null,"op":"d","v":2}"#), KeyState::NoRow),
        (None, KeyState::Valid),
    ] {
        let (actual, entity, _) = decode_record(decoder, br#"{"tenant":"t","id":7}"#, payload);
        assert_eq!((actual, &*entity), (state, "7"));
    }
}

#[test]
fn global_ordering_maps_all_keys_to_one_entity() {
    let policy = TopicPolicy {
        global_ordering: true,
        version: Some(ValueSource::Field(vec!["v".into()])),
        ..TopicPolicy::default()
    };
    let decoder = &mut Decoder::new(&policy, 1000, &create_empty_schemas());
    let entities =
        ["a", "b", ""].map(|key| decode_record(decoder, key.as_bytes(), Some(r#"{"v":1}"#)).1);
    assert_eq!(entities, ["*"; 3]);
}
