//! Paths through arrays and strings, Avro's schema syntax and Protobuf's message indexes.

use super::*;

#[test]
fn json_path_continues_into_arrays_and_strings() {
    let cases = [
        (r#"{"data":[{"v":1},{"v":2}]}"#, "data.1.v", Ok("2")),
        (r#"{"data":[{"v":1}]}"#, "data.1.v", Ok("")),
        (r#"{"data":{"0":{"v":3}}}"#, "data.0.v", Ok("3")),
        (r#"{"data":[[4,5]]}"#, "data.0.1", Ok("5")),
        (r#"[{"v":6}]"#, "0.v", Ok("6")),
        (r#""{\"v\":7}""#, "v", Ok("7")),
        (
            r#"{"schema":{"type":"string"},"payload":"{\"v\":8}"}"#,
            "v",
            Ok("8"),
        ),
        (
            r#"{"after":"{\"v\": {\"$numberLong\": \"9\"}}"}"#,
            "after.v",
            Ok("9"),
        ),
        (r#"{"a":"{\"b\":\"[10]\"}"}"#, "a.b.0", Ok("10")),
        (r#"{"after":"text"}"#, "after.v", Ok("")),
        (r#"{"after":"{\"v\":1"}"#, "after.v", Ok("")),
        (r#""text""#, "v", Err(Malformed)),
    ];
    for (text, path, expected) in cases {
        let actual = extract_json_field(text, path);
        assert_eq!(actual, expected.map(String::from), "{text}");
    }
}

#[test]
fn avro_path_continues_into_arrays_and_strings() {
    let array = r#"{"name": "a", "type": {"type": "array", "items": ["int", "string"]}}"#;
    let two_blocks = b"\x04\x00\x02\x00\x04\x02\x02\x0e{\"v\":3}\x00";
    let actual = ["a.0", "a.1", "a.2.v", "a.3"]
        .map(|path| extract_avro_field(array, two_blocks, path).unwrap());
    assert_eq!(actual, ["1", "2", "3", ""]);
}

#[test]
fn avro_schema_ignores_what_does_not_affect_encoding() {
    let deep_array = r#"{"type": "array", "items": "#.repeat(200) + r#""int""# + &"}".repeat(200);
    let field_types = [
        r#"{"type": "record", "name": "V", "namespace": "pg-prod.public.orders", "doc": null,
            "fields": [{"name": "größe", "type": "int", "doc": null, "aliases": ["1 a"]}]}"#,
        r#"{"type": "error", "name": "1st", "namespace": null, "fields": [{"name": "", "type": "int"}]}"#,
        r#"{"type": "enum", "name": "E", "symbols": ["in-progress", "é"], "default": 5}"#,
        r#"{"type": "bytes", "logicalType": "decimal", "precision": "x", "scale": -1}"#,
        r#"{"type": "fixed", "name": "F", "size": 1, "logicalType": "uuid"}"#,
        r#"{"type": "string", "logicalType": "date", "doc": "\ud800 // \" /*", "max": 1e999}"#,
        "/* \" */ \"int\" // \"\n",
        r#"["null", {"type": "R"}]"#,
        &deep_array,
    ];
    for field_type in field_types {
        let fields =
            format!(r#"{{"name": "x", "type": {field_type}}}, {{"name": "v", "type": "long"}}"#);
        let actual = extract_avro_field(&fields, &[0, 14], "v");
        assert_eq!(actual.as_deref(), Ok("7"), "{field_type}");
    }
}

#[test]
fn avro_name_resolves_in_enclosing_then_null_namespace() {
    let fixed = |name, size| format!(r#"{{"type": "fixed", "name": "{name}", "size": {size}}}"#);
    let references = [fixed("A", 3), fixed("B", 2)];
    let schema = format!(
        r#"{{"type": "record", "name": "n.R", "namespace": "ignored", "fields": [
            {{"name": "forward", "type": "A"}}, {{"name": "b", "type": "B"}},
            {{"name": "a", "type": {}}}, {{"name": "qualified", "type": "n.A"}}]}}"#,
        fixed("A", 1)
    );
    let parse =
        |count| avro::Schema::parse(&schema, references[..count].iter().map(|text| &**text));
    let schema = parse(2).unwrap();
    let actual = ["forward", "b", "a", "qualified"].map(|path| {
        extract_field(path, |selector, values| {
            schema.decode_fields(b"12345", selector, values)
        })
        .unwrap()
    });
    assert_eq!(actual, ["1", "23", "4", "5"]);
    let error = parse(1).err().unwrap();
    assert_eq!(error.to_string(), r#"the type "B" is not defined"#);
}

#[test]
fn avro_schema_depth_is_limited() {
    let record = r#"{"type": "record", "name": "R", "fields": [{"name": "f", "type": "#;
    for (prefix, suffix) in [("[", "]"), (record, "}]}")] {
        let schema = prefix.repeat(300) + r#""int""# + &suffix.repeat(300);
        let error = avro::Schema::parse(&schema, [].into_iter()).err().unwrap();
        assert_eq!(error.to_string(), "the schema is nested over 256 levels");
    }
}

#[test]
fn protobuf_path_continues_into_repeated_fields_maps_and_strings() {
    let schema = r#"syntax = "proto3";
        message M {
            repeated M items = 1; repeated sint32 numbers = 2; map<string, int64> counts = 3;
            string text = 4; int32 v = 5; google.protobuf.Timestamp at = 6; repeated fixed32 words = 7;
        }"#;
    let body = [
        &[0][..],
        &[0x0a, 2, 0x28, 7, 0x12, 2, 1, 4, 0x0a, 0, 0x10, 6],
        b"\x1a\x05\x0a\x01a\x10\x09\x1a\x03\x0a\x01b\x22\x07{\"v\":8}",
        &[0x32, 2, 0x08, 60, 0x3a, 8, 1, 0, 0, 0, 2, 0, 0, 0],
    ]
    .concat();
    let cases = [
        ("items", "?"),
        ("items.0.v", "7"),
        ("items.1.v", "0"),
        ("items.2.v", ""),
        ("numbers.0", "-1"),
        ("numbers.2", "3"),
        ("words.1", "2"),
        ("counts.a", "9"),
        ("counts.b", "0"),
        ("counts.c", ""),
        ("text.v", "8"),
        ("at.seconds", "60"),
    ];
    for (path, expected) in cases {
        let actual = extract_protobuf_field(schema, &body, path);
        assert_eq!(actual.as_deref(), Ok(expected), "{path}");
    }
}

#[test]
fn protobuf_nested_type_is_found_whether_or_not_map_entries_are_counted() {
    let declared_entry = "repeated TagsEntry tags = 1;
        message TagsEntry { option map_entry = true; string key = 1; string value = 2; }";
    for map in ["map<string, string> tags = 1;", declared_entry] {
        let schema = format!(
            r#"syntax = "proto3";
            message Outer {{
                {map}
                message First {{ string id = 1; int64 v = 2; }}
                message Second {{ string id = 1; int64 other = 3; int64 v = 4; }}
            }}"#
        );
        let (first, second) = (&[0x10, 5][..], &[0x18, 9, 0x20, 6][..]);
        let cases = [
            (0, first, "5"),
            (1, first, "5"),
            (1, second, "6"),
            (2, second, "6"),
        ];
        for (index, fields, expected) in cases {
            let body = [&[4, 0, index * 2, 0x0a, 1, b'a'], fields].concat();
            let actual = extract_protobuf_field(&schema, &body, "v");
            assert_eq!(actual.as_deref(), Ok(expected), "{map} {index}");
        }
        assert_eq!(
            extract_protobuf_field(&schema, &[4, 0, 6], "v"),
            Err(Malformed)
        );
    }
}

#[test]
fn protobuf_record_that_fits_both_types_is_read_as_java_deserializer_does() {
    let declared_entry = "message TagsEntry { option map_entry = true; int32 key = 1; }";
    for (map, expected) in [("map<int32, int32> tags = 1;", "2"), (declared_entry, "1")] {
        let schema = format!(
            r#"syntax = "proto3";
            message Outer {{ {map} message A {{ int32 v = 1; int32 w = 2; }} message B {{ int32 w = 1; int32 v = 2; }} }}"#
        );
        let actual = extract_protobuf_field(&schema, &[4, 0, 2, 0x08, 1, 0x10, 2], "v");
        assert_eq!(actual.as_deref(), Ok(expected), "{map}");
    }
}

#[test]
fn protobuf_type_comes_from_header_type_name_or_public_import() {
    let imported = "message A { optional int32 v = 1; } message Bb { optional int32 v = 2; }";
    let schema = protobuf::Schema::parse(r#"import public "a.proto";"#, [imported].into_iter());
    let schema = schema.unwrap();
    let cases: [(Option<&[u8]>, &[u8], _); 4] = [
        (None, b"\0", "1"),
        (Some(&[0]), b"", "1"),
        (Some(&[2, 2]), b"", "2"),
        (None, b"\x04\x0a\x02Bb", "2"),
    ];
    for (header, prefix, expected) in cases {
        let body = [prefix, &[0x08, 1, 0x10, 2]].concat();
        let actual = extract_field("v", |selector, values| {
            schema.decode_fields(header, &body, selector, values)
        });
        assert_eq!(actual.as_deref(), Ok(expected));
    }
}
