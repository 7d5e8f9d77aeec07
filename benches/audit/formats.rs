//! One 200-byte event in each format, with the selected fields among other typical fields.

use protox::prost::encoding::encode_varint;

use crate::harness::producer::Record;
use crate::registry::Registry;

const BYTES: usize = 200;
const TYPES: [&str; 4] = ["CaseCreated", "CaseUpdated", "CaseEscalated", "CaseClosed"];

const AVRO: &str = r#"{"type": "record", "name": "Case", "fields": [
    {"name": "eventId", "type": "string"},
    {"name": "eventType", "type": "string"},
    {"name": "at", "type": "long"},
    {"name": "actor", "type": {"type": "record", "name": "Actor", "fields": [
        {"name": "id", "type": "long"}, {"name": "role", "type": "string"}]}},
    {"name": "note", "type": ["null", "string"]},
    {"name": "caseId", "type": "string"},
    {"name": "version", "type": "long"}]}"#;

const PROTOBUF: &str = r#"syntax = "proto3";
message Case {
    message Actor { int64 id = 1; string role = 2; }
    string eventId = 1;
    string eventType = 2;
    int64 at = 3;
    Actor actor = 4;
    string note = 5;
    string caseId = 6;
    int64 version = 7;
}"#;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Avro,
    Protobuf,
}

struct Event<'a> {
    event_id: String,
    kind: &'a str,
    at: u64,
    actor: u64,
    case: &'a str,
    version: u64,
}

impl Format {
    /// Registers the schema and returns the payload's wire-format prefix.
    pub fn build_prefix(self, registry: &Registry) -> Vec<u8> {
        match self {
            Self::Json => Vec::new(),
            Self::Avro => registry.register_schema("AVRO", AVRO),
            Self::Protobuf => [registry.register_schema("PROTOBUF", PROTOBUF), vec![0]].concat(),
        }
    }

    pub fn build_record(
        self,
        prefix: &[u8],
        case: &str,
        version: u64,
        random: &mut fastrand::Rng,
    ) -> Record {
        let event = Event {
            event_id: format!("{:024x}", random.u128(..1 << 96)),
            kind: TYPES[random.usize(..TYPES.len())],
            at: 1_800_000_000_000 + random.u64(..1 << 30),
            actor: random.u64(..100_000),
            case,
            version,
        };
        let padding = BYTES - prefix.len() - self.encode_event(&event, "").len();
        let note: String = (0..padding).map(|_| random.alphanumeric()).collect();
        Record::keyed(case).value([prefix, &self.encode_event(&event, &note)].concat())
    }

    fn encode_event(self, event: &Event, note: &str) -> Vec<u8> {
        let Event {
            ref event_id,
            kind,
            at,
            actor,
            case,
            version,
        } = *event;
        let varint = |number: u64| {
            let mut bytes = Vec::new();
            encode_varint(number, &mut bytes);
            bytes
        };
        match self {
            Self::Json => format!(
                r#"{{"eventId":"{event_id}","eventType":"{kind}","at":{at},"actor":{{"id":{actor},"role":"agent"}},"note":"{note}","caseId":"{case}","version":{version}}}"#
            )
            .into(),
            Self::Avro => {
                let long = |number: u64| varint(2 * number);
                let text = |text: &str| [long(text.len() as u64), text.into()].concat();
                let head = [text(event_id), text(kind), long(at), long(actor), text("agent")];
                [head.concat(), long(1), text(note), text(case), long(version)].concat()
            }
            Self::Protobuf => {
                let number = |field: u8, number| [vec![field << 3], varint(number)].concat();
                let bytes = |field: u8, bytes: &[u8]| {
                    [vec![field << 3 | 2], varint(bytes.len() as u64), bytes.into()].concat()
                };
                let actor = [number(1, actor), bytes(2, b"agent")].concat();
                let head = [bytes(1, event_id.as_bytes()), bytes(2, kind.as_bytes()), number(3, at)];
                let tail = [bytes(5, note.as_bytes()), bytes(6, case.as_bytes()), number(7, version)];
                [head.concat(), bytes(4, &actor), tail.concat()].concat()
            }
        }
    }
}
