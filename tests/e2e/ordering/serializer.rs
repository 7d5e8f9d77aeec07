//! Serializes records in each payload format, using Confluent's serializers for framed formats.

use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::registry::{Registry, SUPPORT};
use crate::harness::process::run_command;
use crate::harness::producer::Record;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Avro,
    Protobuf,
    JsonSchema,
}

pub const FORMATS: [Format; 4] = [
    Format::Json,
    Format::Avro,
    Format::Protobuf,
    Format::JsonSchema,
];

/// A case event: its record key, case id, version and type.
pub type Case<'a> = (Option<&'a str>, &'a str, i64, &'a str);

fn get_python_path() -> &'static str {
    static PYTHON: OnceLock<String> = OnceLock::new();
    PYTHON.get_or_init(|| {
        let script = r#"source scripts/tools.sh; from_pypi "$0" >&2; command -v python"#;
        let mut bash = Command::new("bash");
        bash.current_dir(env!("CARGO_MANIFEST_DIR"));
        bash.args(["-ec", script, &format!("{SUPPORT}/requirements.txt")]);
        run_command(&mut bash, b"")
            .assert_success()
            .stdout
            .trim()
            .into()
    })
}

pub fn decode_hex(text: &str) -> Vec<u8> {
    let parse_byte = |hex| u8::from_str_radix(str::from_utf8(hex).unwrap(), 16).unwrap();
    text.as_bytes().chunks(2).map(parse_byte).collect()
}

impl Format {
    /// Each item of `documents` is a schema type name and a value.
    pub fn serialize(self, registry: &Registry, documents: &[(&str, Value)]) -> Vec<Vec<u8>> {
        let format = match self {
            Self::Json => {
                return documents
                    .iter()
                    .map(|(_, document)| document.to_string().into())
                    .collect();
            }
            Self::Avro => "avro",
            Self::Protobuf => "protobuf",
            Self::JsonSchema => "json-schema",
        };
        let lines: String = documents
            .iter()
            .map(|line| json!(line).to_string() + "\n")
            .collect();
        let mut command = Command::new(get_python_path());
        command.args([&format!("{SUPPORT}/serialize.py"), format, &registry.url]);
        let output = run_command(&mut command, lines.as_bytes())
            .assert_success()
            .stdout;
        output.lines().map(decode_hex).collect()
    }

    /// Builds a record for each of `cases`, with a struct key in the same format as the value.
    pub fn build_records(self, registry: &Registry, cases: &[Case]) -> Vec<Record> {
        let documents = cases.iter().flat_map(|&(key, id, version, kind)| {
            let detail = json!({
                "tags": ["größe", "\"quoted\""],
                "scores": {"risk": 0.5},
                "cause": {"tags": [], "scores": {}},
            });
            let case = json!({"detail": detail, "caseId": id, "aggregateVersion": version, "eventType": kind});
            [("CaseKey", json!({"caseId": key.unwrap_or_default()})), ("Case", case)]
        });
        let bytes = self.serialize(registry, &documents.collect::<Vec<_>>());
        let record = |((key, ..), key_and_value): (&Case, &[Vec<u8>])| match key {
            Some(_) => Record::keyed(&*key_and_value[0]).value(&*key_and_value[1]),
            None => Record::keyless().value(&*key_and_value[1]),
        };
        cases.iter().zip(bytes.chunks(2)).map(record).collect()
    }
}
