//! The subset of an Avro schema that is needed to traverse a record.
//!
//! Names, defaults, documentation and logical types are not validated, because they do not affect
//! the encoding and registries accept schemas in which they are invalid.

use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::decode::fields::MAX_DEPTH;

/// Allows a union around each type of the deepest payload that can be decoded.
const MAX_SCHEMA_DEPTH: usize = 2 * MAX_DEPTH;

pub enum Type {
    Null,
    Boolean,
    Integer,
    Float,
    Double,
    /// The size is `Some` for `fixed`, and `None` for a length-prefixed value.
    Bytes(Option<usize>, LogicalType),
    Enum(Vec<String>),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    Record(Vec<(String, Type)>),
    /// An index into the schema's named types.
    Named(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum LogicalType {
    Text,
    Raw,
    /// A big-endian two's complement integer: a `decimal` with scale 0.
    Decimal,
    Uuid,
}

pub struct Schema {
    pub(super) root: Type,
    pub(super) named: Vec<Type>,
}

impl Schema {
    pub fn parse<'a>(
        text: &str,
        references: impl Iterator<Item = &'a str>,
    ) -> anyhow::Result<Self> {
        let texts: Vec<_> = references.map(remove_comments).collect();
        let text = remove_comments(text);
        let mut parser = Parser::default();
        // The first pass only collects the names, since a type may be used before its definition.
        for text in texts.iter().chain([&text]) {
            parser.parse_document(text)?;
        }
        parser.has_all_names = true;
        for text in &texts {
            parser.parse_document(text)?;
        }
        let root = parser.parse_document(&text)?;
        let named = parser.named;
        Ok(Self { root, named })
    }
}

/// The attributes of a JSON object. Those that are not needed are never parsed.
#[derive(Deserialize)]
struct Attributes<'a>(#[serde(borrow)] HashMap<String, &'a RawValue>);

impl<'a> Attributes<'a> {
    fn get_required<T: Deserialize<'a>>(&self, name: &str) -> anyhow::Result<T> {
        let value = self.0.get(name);
        let value = value.with_context(|| format!("the attribute {name:?} is missing"))?;
        serde_json::from_str(value.get()).with_context(|| format!("invalid attribute {name:?}"))
    }

    /// Returns `None` if the attribute is absent or has another type.
    fn get_optional<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    fn parse_bytes_type(&self, size: Option<usize>) -> Type {
        let scale = self.get_optional::<i64>("scale").unwrap_or(0);
        let logical_type = match self.get_optional::<String>("logicalType").as_deref() {
            Some("decimal") if scale == 0 => LogicalType::Decimal,
            Some("uuid") if size.is_none_or(|size| size == 16) => LogicalType::Uuid,
            _ => LogicalType::Raw,
        };
        Type::Bytes(size, logical_type)
    }
}

#[derive(Default)]
struct Parser {
    /// The index in `named` of each namespace and name.
    indices: HashMap<(String, String), usize>,
    named: Vec<Type>,
    has_all_names: bool,
}

impl Parser {
    /// Ignores text after the first JSON value, as older versions of Java's parser do.
    fn parse_document(&mut self, text: &str) -> anyhow::Result<Type> {
        let value = Deserialize::deserialize(&mut serde_json::Deserializer::from_str(text))?;
        self.parse_type(value, "", 0)
    }

    fn parse_type(
        &mut self,
        value: &RawValue,
        namespace: &str,
        depth: usize,
    ) -> anyhow::Result<Type> {
        ensure!(
            depth <= MAX_SCHEMA_DEPTH,
            "the schema is nested over {MAX_SCHEMA_DEPTH} levels"
        );
        let text = value.get();
        match text.as_bytes().first() {
            Some(b'"') => self.resolve_name(&serde_json::from_str::<String>(text)?, namespace),
            Some(b'{') => self.parse_object(&serde_json::from_str(text)?, namespace, depth + 1),
            Some(b'[') => {
                let branches: Vec<&RawValue> = serde_json::from_str(text)?;
                let branches = branches.into_iter();
                let branches = branches.map(|branch| self.parse_type(branch, namespace, depth + 1));
                branches.collect::<Result<_, _>>().map(Type::Union)
            }
            _ => bail!("a type is not a string, an object or an array"),
        }
    }

    fn parse_object(
        &mut self,
        attributes: &Attributes,
        namespace: &str,
        depth: usize,
    ) -> anyhow::Result<Type> {
        let mut parse_attribute =
            |name| self.parse_type(attributes.get_required(name)?, namespace, depth);
        Ok(match attributes.get_optional::<String>("type").as_deref() {
            Some("array") => Type::Array(parse_attribute("items")?.into()),
            Some("map") => Type::Map(parse_attribute("values")?.into()),
            Some("bytes") => attributes.parse_bytes_type(None),
            Some(kind @ ("record" | "error" | "enum" | "fixed")) => {
                self.define_type(kind, attributes, namespace, depth)?
            }
            _ => parse_attribute("type")?,
        })
    }

    fn define_type(
        &mut self,
        kind: &str,
        attributes: &Attributes,
        enclosing_namespace: &str,
        depth: usize,
    ) -> anyhow::Result<Type> {
        let namespace = attributes.get_optional::<String>("namespace");
        let full_name = qualify_name(
            &attributes.get_required::<String>("name")?,
            namespace.as_deref().unwrap_or(enclosing_namespace),
        );
        let definition = match kind {
            "enum" => Type::Enum(attributes.get_required("symbols")?),
            "fixed" => attributes.parse_bytes_type(Some(attributes.get_required("size")?)),
            _ => {
                let mut fields = Vec::new();
                for field in attributes.get_required::<Vec<Attributes>>("fields")? {
                    let field_type =
                        self.parse_type(field.get_required("type")?, &full_name.0, depth)?;
                    fields.push((field.get_required("name")?, field_type));
                }
                Type::Record(fields)
            }
        };
        let index = *self.indices.entry(full_name).or_insert_with(|| {
            self.named.push(Type::Null);
            self.named.len() - 1
        });
        self.named[index] = definition;
        Ok(Type::Named(index))
    }

    /// Like Java, tries a simple `name` in `namespace` and then in the null namespace.
    fn resolve_name(&self, name: &str, namespace: &str) -> anyhow::Result<Type> {
        Ok(match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" | "long" => Type::Integer,
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::Bytes(None, LogicalType::Text),
            "bytes" => Type::Bytes(None, LogicalType::Raw),
            _ if !self.has_all_names => Type::Null,
            _ => {
                let find_index = |namespace| self.indices.get(&qualify_name(name, namespace));
                let index = find_index(namespace).or_else(|| find_index(""));
                Type::Named(*index.with_context(|| format!("the type {name:?} is not defined"))?)
            }
        })
    }
}

/// Returns the namespace and the simple name. `namespace` applies unless `name` has a dot.
fn qualify_name(name: &str, namespace: &str) -> (String, String) {
    let (namespace, name) = name.rsplit_once('.').unwrap_or((namespace, name));
    (namespace.into(), name.into())
}

/// Removes `//` and `/* */` comments, which Java's parser allows.
fn remove_comments(text: &str) -> String {
    let (mut output, mut rest) = (String::with_capacity(text.len()), text);
    let (mut in_string, mut is_escaped) = (false, false);
    while let Some(character) = rest.chars().next() {
        let terminator = match rest.as_bytes() {
            [b'/', b'/', ..] if !in_string => "\n",
            [b'/', b'*', ..] if !in_string => "*/",
            _ => {
                in_string ^= character == '"' && !is_escaped;
                is_escaped = character == '\\' && !is_escaped;
                output.push(character);
                rest = &rest[character.len_utf8()..];
                continue;
            }
        };
        rest = rest[2..].split_once(terminator).unwrap_or_default().1;
    }
    output
}
