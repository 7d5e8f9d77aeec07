//! Decoding a record's framing, key and position terminates without panicking. The input is a
//! key, a payload and a header, separated by 0xff bytes, after a byte that selects the header's name.

#![no_main]

use std::ffi::CStr;
use std::rc::Rc;

use kfresh::decode::{
    DecodeError, Decoder, Schema, SchemaId, SchemaResolver, SubjectSchemas, TopicSchemas, avro,
};
use kfresh::model::{Name, Offset, Partition, Record};
use kfresh::policy::{EntityId, TopicPolicy, ValueSource};

const HEADERS: [&CStr; 5] = [
    c"",
    c"__key_schema_id",
    c"__value_schema_id",
    c"apicurio.key.globalId",
    c"apicurio.value.globalId",
];

struct FixedSchemas;

impl SchemaResolver for FixedSchemas {
    fn open_subject(self: Rc<Self>, _subject: Name) -> Box<dyn SubjectSchemas> {
        Box::new(Self)
    }
}

impl SubjectSchemas for FixedSchemas {
    fn is_cached(&self, id: SchemaId) -> bool {
        id == SchemaId::Number(1)
    }

    fn resolve_schema(&mut self, id: SchemaId) -> Result<Rc<Schema>, DecodeError> {
        let text = r#"{"type": "map", "values": "string"}"#;
        match id {
            SchemaId::Number(1) => {
                Ok(Schema::Avro(avro::Schema::parse(text, [].into_iter()).unwrap()).into())
            }
            SchemaId::Number(_) => Err(DecodeError::SchemaPending { is_retry: false }),
            SchemaId::Guid(_) => Ok(Schema::Json.into()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&header_index, input)) = input.split_first() else {
        return;
    };
    let policy = TopicPolicy {
        entity: Some(EntityId::Field(vec![vec!["_id".into()]])),
        version: ValueSource::from_paths(vec![vec!["a".into()], vec!["b".into()]]),
        sparse_versions: true,
        ..TopicPolicy::default()
    };
    let schemas = TopicSchemas {
        resolver: Rc::new(FixedSchemas),
        topic: "orders".into(),
    };
    let mut parts = input.splitn(3, |&byte| byte == 0xff);
    let record = Record {
        partition: Partition(0),
        offset: Offset(0),
        timestamp: None,
        key: parts.next(),
        payload: parts.next(),
    };
    let header_name = HEADERS[usize::from(header_index) % HEADERS.len()];
    let header = parts.next();
    let mut decoder = Decoder::new(&policy, 1000, &schemas);
    let _ = decoder.decode_record(&record, |name| header.filter(|_| name == header_name));
});
