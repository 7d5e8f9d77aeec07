//! Parses YAML text with serde-saphyr, which resolves aliases and merge keys within a budget.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, MessageFormatter, NonFiniteFloatPolicy, Options, Spanned, TagPolicy,
    UserMessageFormatter,
};

const MAX_DEPTH: usize = 32;
/// The key length limit, which exceeds the maximum length of a Kafka group id.
const MAX_KEY_LENGTH: usize = 1 << 16;
/// This limit and `MAX_TEXT_MIB` apply to the document with its aliases expanded.
const MAX_VALUES: usize = 1_000_000;
const MAX_TEXT_MIB: usize = 32;

pub enum Value {
    Null,
    String(String),
    /// A number or boolean. It is read from the source text, so that `007` and `no` are preserved.
    Literal,
    List(Vec<Spanned<Value>>),
    Map(Vec<(Spanned<String>, Spanned<Value>)>),
}

pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

/// Returns `None` if `text` has no document other than empty ones.
pub fn parse_yaml(text: &str) -> Result<Option<Spanned<Value>>, SyntaxError> {
    check_characters(text)?;
    let mut documents: Vec<Spanned<Value>> =
        serde_saphyr::from_multiple_with_options(text, build_options())?;
    match documents.get(1) {
        None => Ok(documents.pop()),
        Some(second) => Err(SyntaxError {
            line: second.defined.line() as usize,
            message: "a second YAML document; a file can have only one".into(),
        }),
    }
}

fn build_options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH + 1,
            max_nodes: MAX_VALUES,
            simple_key_max_lookahead: MAX_KEY_LENGTH,
            max_total_scalar_bytes: MAX_TEXT_MIB << 20,
            max_events: 4 * MAX_VALUES,
            max_recorded_anchor_events: 4 * MAX_VALUES,
            max_aliases: MAX_VALUES,
            max_anchors: MAX_VALUES,
            max_merge_keys: MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * MAX_VALUES },
        // `Document` compares keys as text. serde-saphyr would treat `007` and `7` as duplicates.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        tag_policy: TagPolicy::RejectUnsupportedAndBinary,
        // A snippet could show a secret.
        with_snippet: false,
    }
}

/// Rejects characters that the parser would silently misread.
fn check_characters(text: &str) -> Result<(), SyntaxError> {
    for (line, text) in (1..).zip(text.lines()) {
        let code = text.split('#').next().unwrap_or_default();
        let code = code.trim_start_matches(' ');
        let code = code.strip_prefix('-').unwrap_or(code);
        let message = if text.contains('\0') {
            "contains a NUL byte; save the file as UTF-8".into()
        } else if code.starts_with('\u{a0}') || code.contains(":\u{a0}") {
            "a no-break space (U+00A0) where YAML needs an ASCII space".into()
        } else {
            continue;
        };
        return Err(SyntaxError { line, message });
    }
    Ok(())
}

/// Never quotes a tag or an anchor, which may be an unquoted password.
impl From<Error> for SyntaxError {
    fn from(error: Error) -> Self {
        let message = match error.original_error() {
            Error::UnsupportedTag { .. }
            | Error::TagNotAllowed { .. }
            | Error::RoboticsTagDisabled { .. } => {
                "an unknown YAML tag; text that starts with ! needs quotes".into()
            }
            Error::UnknownAnchor { .. } => {
                "an alias of an unknown anchor; text that starts with * needs quotes".into()
            }
            Error::NullIntoString { .. } | Error::Unexpected { .. } => {
                "a key must be text; put it in quotes".into()
            }
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
                "with aliases expanded, the file exceeds {MAX_VALUES} values, {MAX_TEXT_MIB} MiB \
                 or {MAX_DEPTH} levels of nesting"
            ),
            other => format!(
                "not valid YAML: {}",
                UserMessageFormatter.format_message(other)
            ),
        };
        let line = error.location().map_or(1, |location| location.line()) as usize;
        Self { line, message }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! visit_literals {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, _: $type) -> Result<Value, E> { Ok(Value::Literal) })+
    };
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_literals!(visit_bool: bool, visit_f64: f64, visit_i64: i64, visit_u64: u64);
    visit_literals!(visit_i128: i128, visit_u128: u128);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::String(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Value::Map)
    }
}
