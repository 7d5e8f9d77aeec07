//! A parsed YAML file, and the errors recorded while reading its nodes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use serde_saphyr::{Location, Spanned};

use super::parser::{Value, parse_yaml};
use crate::support::errors::{ConfigErrors, suggest_spelling};
use crate::support::text_file::load_text;
use crate::support::value::quote_input;

pub struct Document {
    path: PathBuf,
    text: String,
    root: Spanned<Value>,
    errors: RefCell<ConfigErrors>,
}

impl Document {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::parse(path, load_text(path)?)
    }

    /// Fails on a syntax error. `path` is the file name in errors.
    pub fn parse(path: &Path, text: String) -> anyhow::Result<Self> {
        let root = parse_yaml(&text)
            .map_err(|error| anyhow!("{}:{}: {}", path.display(), error.line, error.message))?;
        let document = Self {
            path: path.into(),
            text,
            root: root.unwrap_or(Spanned::new(
                Value::Null,
                Location::UNKNOWN,
                Location::UNKNOWN,
            )),
            errors: RefCell::default(),
        };
        document.check_maps(&document.root);
        Ok(document)
    }

    /// Records duplicate keys, and values such as `&password` that YAML parses as an anchor.
    fn check_maps(&self, node: &Spanned<Value>) {
        match &node.value {
            Value::List(items) => items.iter().for_each(|item| self.check_maps(item)),
            Value::Map(entries) => {
                let mut key_lines = HashMap::new();
                for (key, value) in entries {
                    let line = key.defined.line() as usize;
                    if let Some(first) = key_lines.insert(&key.value, line) {
                        let key = quote_input(&key.value);
                        self.add_error(line, format!("duplicate key {key}, first on line {first}"));
                    }
                    if matches!(value.value, Value::Null) && self.has_only_anchor(key) {
                        let message =
                            "an anchor with no value; text that starts with & needs quotes";
                        self.add_error(line, message);
                    }
                    self.check_maps(value);
                }
            }
            _ => {}
        }
    }

    /// True if `key`, whose value is null, is followed by an anchor and no explicit `null`.
    fn has_only_anchor(&self, key: &Spanned<String>) -> bool {
        let rest =
            self.text[get_byte_range(key.defined).end..].trim_start_matches([' ', '\t', ':']);
        let mut words = rest.splitn(3, [' ', '\r', '\n']).skip(1);
        rest.starts_with('&') && !matches!(words.next(), Some("~" | "null" | "Null" | "NULL"))
    }

    fn add_error(&self, line: usize, message: impl Display) {
        self.errors
            .borrow_mut()
            .add_error_at_line(&self.path, line, message);
    }

    pub fn get_root(&self) -> Node<'_> {
        Node {
            document: self,
            key: "",
            line: 1,
            is_key: false,
            content: &self.root,
        }
    }

    pub fn into_errors(self) -> ConfigErrors {
        self.errors.into_inner()
    }
}

fn get_byte_range(location: Location) -> std::ops::Range<usize> {
    let start = location.span().byte_offset().unwrap_or(0) as usize;
    start..start + location.span().byte_len().unwrap_or(0) as usize
}

/// A value in a document. A getter records an error if the value has another type.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document,
    /// The node's key, or the list's key for a list item. Empty for the root.
    pub key: &'a str,
    pub(super) line: usize,
    /// Whether the node represents `key` instead of `content`.
    pub(super) is_key: bool,
    content: &'a Spanned<Value>,
}

impl<'a> Node<'a> {
    pub fn get_file(self) -> &'a Path {
        &self.document.path
    }

    pub(super) fn to_key(mut self) -> Self {
        self.is_key = true;
        self
    }

    pub fn is_null(self) -> bool {
        matches!(self.content.value, Value::Null)
    }

    pub fn add_error(self, message: impl Display) {
        let separator = if self.key.is_empty() { "" } else { ": " };
        let message = format_args!("{}{separator}{message}", self.key);
        self.document.add_error(self.line, message);
    }

    /// Records a type error. The message omits the actual value, which may be a secret.
    fn add_type_error(self, expected: &str) {
        let actual = match self.content.value {
            Value::Null => "no value",
            Value::String(_) | Value::Literal => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        self.add_error(format_args!("expected {expected}, found {actual}"));
    }

    pub fn get_text(self) -> Option<&'a str> {
        match &self.content.value {
            _ if self.is_key => return Some(self.key),
            Value::String(text) => return Some(text),
            Value::Literal => {
                let source = &self.document.text[get_byte_range(self.content.defined)];
                return Some(source.trim_matches(['"', '\'']));
            }
            Value::Map(_) => self.add_type_error("a single value (text with { or : needs quotes)"),
            _ => self.add_type_error("a single value"),
        }
        None
    }

    /// Treats null as an empty list, and any other value as a list of one item.
    pub fn get_items(self) -> Vec<Self> {
        let to_node = |content: &'a Spanned<Value>| Self {
            line: content.defined.line() as usize,
            content,
            ..self
        };
        match &self.content.value {
            Value::Null => Vec::new(),
            Value::List(items) => items.iter().map(to_node).collect(),
            _ => vec![self],
        }
    }

    /// Returns the entries of a map with arbitrary keys. Treats null as an empty map.
    pub fn get_entries(self) -> Vec<Self> {
        let to_node = |(key, content): &'a (Spanned<String>, _)| Self {
            key: &key.value,
            line: key.defined.line() as usize,
            content,
            ..self
        };
        match &self.content.value {
            Value::Map(entries) => return entries.iter().map(to_node).collect(),
            Value::Null => {}
            _ => self.add_type_error("a map of key: value"),
        }
        Vec::new()
    }

    /// Returns the non-null entries with one of `keys`. Any other key is an error, unless it
    /// starts with `x-`: those exist to define anchors.
    pub fn get_fields(self, keys: &[&str]) -> Vec<Self> {
        let mut fields = self.get_entries();
        for Self { key, line, .. } in &fields {
            if !keys.contains(key) && !key.starts_with("x-") {
                let hint = fmt::from_fn(|f| match suggest_spelling(key, keys.iter().copied()) {
                    Some(suggestion) => write!(f, "did you mean {suggestion}?"),
                    None => write!(f, "expected one of {}", keys.join(", ")),
                });
                let message = format_args!("unknown key {}; {hint}", quote_input(key));
                self.document.add_error(*line, message);
            }
        }
        fields.retain(|field| keys.contains(&field.key) && !field.is_null());
        fields
    }
}
