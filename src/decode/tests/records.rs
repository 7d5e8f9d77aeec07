//! Framings, and records whose schema is pending.

use std::ffi::CStr;
use std::io::Write;

use flate2::write::ZlibEncoder;

use super::*;
use crate::model::audit::Undecodable::{ApicurioFraming, GlueFraming, Oversized, UnknownSchema};

const PAYLOAD: &[u8] = br#"{"id":"a","v":3}"#;

fn decode_with_headers(
    decoder: &mut Decoder,
    key: &[u8],
    payload: &[u8],
    headers: &[(&CStr, &[u8])],
) -> Result<(KeyState, Body), SchemaPending> {
    let record = Record {
        partition: Partition(0),
        offset: Offset(0),
        timestamp: None,
        key: Some(key),
        payload: Some(payload),
    };
    let get_header = |name: &CStr| Some(headers.iter().find(|header| header.0 == name)?.1);
    let event = decoder.decode_record(&record, get_header)?;
    Ok((event.key, event.body))
}

fn create_id_decoder() -> Decoder {
    create_decoder(EntityId::Field(vec![vec!["id".into()]]))
}

fn compress_for_glue(body: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new([&[3, 5][..], &[7; 16]].concat(), Default::default());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn json_decodes_behind_each_prefix_and_other_data_is_named_by_its_framing() {
    type AddFraming = fn(&[u8]) -> Vec<u8>;
    let framings: [(AddFraming, _); 4] = [
        (|body| [&[3, 0][..], &[7; 16], body].concat(), GlueFraming),
        (compress_for_glue, GlueFraming),
        (
            |body| [&[0][..], &9u64.to_be_bytes(), body].concat(),
            ApicurioFraming,
        ),
        (|body| [&[0, 0, 0, 0, 9], body].concat(), UnknownSchema),
    ];
    let decoder = &mut create_id_decoder();
    for (add_framing, reason) in framings {
        let mut decode = |key, payload| {
            decode_with_headers(decoder, &add_framing(key), &add_framing(payload), &[])
        };
        let expected = (KeyState::Valid, Body::Version(3));
        assert_eq!(decode(br#"{"id":"a"}"#, PAYLOAD), Ok(expected));
        // The key is the Avro long 24, and also the JSON number 0.
        let expected = (KeyState::Unreadable(reason), Body::Undecodable(reason));
        assert_eq!(decode(b"0", b"\x02a\x06"), Ok(expected));
    }
}

#[test]
fn decompressed_size_is_limited_by_max_payload() {
    let decoder = &mut create_id_decoder();
    for (size, expected) in [
        (1000, Body::Version(3)),
        (1001, Body::Undecodable(Oversized)),
    ] {
        let mut body = PAYLOAD.to_vec();
        body.resize(size, b' ');
        let actual = decode_with_headers(decoder, b"a", &compress_for_glue(&body), &[]);
        assert_eq!(actual.unwrap().1, expected);
    }
}

#[test]
fn binary_data_under_apicurio_headers_is_neither_text_nor_schema_id() {
    let id = &9u64.to_be_bytes()[..];
    let headers = [
        (c"apicurio.key.globalId", id),
        (c"apicurio.value.contentId", id),
    ];
    let avro_string = b"\x0ccase-1";
    let mut decoder = create_id_decoder();
    let mut decode = |payload| decode_with_headers(&mut decoder, avro_string, payload, &headers);
    let key_state = KeyState::Unreadable(ApicurioFraming);
    assert_eq!(decode(PAYLOAD), Ok((key_state, Body::Version(3))));
    assert_eq!(
        decode(&[0, 0, 0, 0, 1, 2]),
        Ok((key_state, Body::Undecodable(ApicurioFraming)))
    );
}

/// Avro encodes the integer 16 as the byte of a space.
#[test]
fn one_byte_key_is_blank_only_without_schema_header() {
    let decoder = &mut create_id_decoder();
    let mut decode_key =
        |headers: &[_]| Ok(decode_with_headers(decoder, b" ", PAYLOAD, headers)?.0);
    assert_eq!(decode_key(&[]), Ok(KeyState::Blank));
    assert_eq!(
        decode_key(&[(c"__key_schema_id", &[0, 0, 0, 0, 1][..])]),
        Err(SchemaPending)
    );
    assert_eq!(
        decode_key(&[(c"apicurio.key.globalId", &[0, 0, 0, 0, 0, 0, 0, 9][..])]),
        Ok(KeyState::Unreadable(ApicurioFraming))
    );
}

#[test]
fn record_is_pending_while_schema_of_key_or_payload_is() {
    let decoder = &mut create_id_decoder();
    for id in [1, 2] {
        let framed = &[0, 0, 0, 0, id][..];
        let mut decode =
            |key, payload, headers: &[_]| decode_with_headers(decoder, key, payload, headers);
        assert_eq!(decode(framed, PAYLOAD, &[]), Err(SchemaPending));
        assert_eq!(decode(b"a", framed, &[]), Err(SchemaPending));
        assert_eq!(
            decode(b"b", PAYLOAD, &[(c"__key_schema_id", framed)]),
            Err(SchemaPending)
        );
        let header = [(c"__value_schema_id", framed)];
        assert_eq!(decode(b"a", b"\x02a", &header), Err(SchemaPending));
        assert_eq!(
            decode(b"a", PAYLOAD, &header),
            Ok((KeyState::Valid, Body::Version(3)))
        );
    }
}

#[test]
fn header_version_does_not_wait_for_failing_registry() {
    let policy = TopicPolicy {
        version: Some(ValueSource::Header("v".into())),
        ..TopicPolicy::default()
    };
    let decoder = &mut Decoder::new(&policy, 1000, &create_empty_schemas());
    let actual =
        [1, 2].map(|id| decode_with_headers(decoder, b"a", &[0, 0, 0, 0, id], &[(c"v", b"3")]));
    assert_eq!(
        actual,
        [Err(SchemaPending), Ok((KeyState::Valid, Body::Version(3)))]
    );
}

#[test]
fn mongodb_key_matches_document_id_of_any_type() {
    let path = syntax::parse_field_path("after._id").unwrap();
    let decoder = &mut create_decoder(EntityId::Field(vec![path]));
    let cases = [
        ("1004", r#"{"$numberLong": "1004"}"#, "1004"),
        (r#""a-1""#, r#""a-1""#, "a-1"),
        (r#"{"$oid" : "596e"}"#, r#"{"$oid": "596e"}"#, "596e"),
    ];
    for (key_id, document_id, expected) in cases {
        let key = serde_json::json!({"id": key_id}).to_string();
        let payload = serde_json::json!({"after": format!(r#"{{"_id": {document_id}}}"#), "v": 1});
        for payload in [Some(&*payload.to_string()), None] {
            let (state, entity, _) = decode_record(decoder, key.as_bytes(), payload);
            assert_eq!((state, &*entity), (KeyState::Valid, expected));
        }
    }
}
