//! The subset of a Protobuf schema that is needed to traverse a message.
//!
//! Files are parsed but not compiled, because a registry neither lists nor serves its built-in
//! imports, such as Confluent's options and Google's common types. Fields of those types are
//! skipped.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto};
use protox::file::{File, FileResolver, GoogleFileResolver};

#[derive(Clone, Copy)]
pub enum FieldKind {
    Scalar(Type),
    /// An index into `Schema::messages`. `Enum` likewise indexes `Schema::enums`.
    Message(usize),
    Enum(usize),
    /// A group, or a field of an unresolved type.
    Compound,
}

pub struct Field {
    pub number: u64,
    pub name: String,
    pub kind: FieldKind,
    pub repeated: bool,
    /// True for proto3's implicit presence, where an absent field has the value 0.
    pub implicit: bool,
}

/// How the entry type of a map field appears in the registry's schema.
#[derive(Clone, Copy, PartialEq)]
pub enum MapEntry {
    /// As a nested message with the option `map_entry`.
    Declared,
    /// Only as `map<K, V>`.
    Implied,
}

#[derive(Default)]
pub struct Message {
    pub name: String,
    pub map_entry: Option<MapEntry>,
    /// The message's fields, sorted by field number.
    pub fields: Vec<Field>,
    /// Indices of the nested message types, in declaration order.
    pub nested: Vec<usize>,
}

#[derive(Default)]
pub struct Schema {
    /// Indices of the root file's top-level messages, in declaration order.
    pub(super) top_level: Vec<usize>,
    pub(super) messages: Vec<Message>,
    pub(super) enums: Vec<Vec<(i32, String)>>,
}

impl Schema {
    pub fn parse<'a>(
        text: &str,
        references: impl Iterator<Item = &'a str>,
    ) -> anyhow::Result<Self> {
        let mut files = Vec::new();
        for name in ["wrappers", "timestamp"] {
            let path = format!("google/protobuf/{name}.proto");
            files.push(GoogleFileResolver::new().open_file(&path)?);
        }
        for reference in references {
            files.push(parse_file(reference)?);
        }
        files.push(parse_file(text)?);

        let mut builder = Builder::default();
        for file in &files {
            builder.is_source_text = file.source().is_some();
            let file = file.file_descriptor_proto();
            let scope = file.package.as_ref().filter(|name| !name.is_empty());
            let scope = scope.map_or(String::new(), |package| format!(".{package}"));
            let proto3 = file.syntax() == "proto3";
            let top_level =
                builder.declare_types(&scope, &file.message_type, &file.enum_type, proto3);
            // A file with only a public import stands for the imported file, which precedes it.
            if !top_level.is_empty() || file.public_dependency.len() != 1 {
                builder.schema.top_level = top_level;
            }
        }
        for (index, (scope, message, proto3)) in builder.declared.iter().enumerate() {
            let fields = message.field.iter().map(|field| Field {
                number: field.number() as u64,
                name: field.name().into(),
                kind: builder.resolve_field_kind(scope, field),
                repeated: field.label() == Label::Repeated,
                implicit: *proto3
                    && field.label() != Label::Repeated
                    && field.oneof_index.is_none()
                    && !field.proto3_optional(),
            });
            let mut fields: Vec<_> = fields.collect();
            fields.sort_by_key(|field| field.number);
            builder.schema.messages[index].fields = fields;
        }
        Ok(builder.schema)
    }
}

/// Parses `text` as a Base64 descriptor, or else as source text, which is never valid Base64.
fn parse_file(text: &str) -> anyhow::Result<File> {
    Ok(match BASE64_STANDARD.decode(text) {
        Ok(descriptor) => File::decode_file_descriptor_proto(&*descriptor)?,
        Err(_) => File::from_source("schema.proto", text)?,
    })
}

#[derive(Default)]
struct Builder<'a> {
    schema: Schema,
    /// Whether the current file was parsed from source text, and not from a descriptor.
    is_source_text: bool,
    by_name: HashMap<String, FieldKind>,
    /// Each message's full name, descriptor and proto3 flag, indexed like `Schema::messages`.
    declared: Vec<(String, &'a DescriptorProto, bool)>,
}

impl<'a> Builder<'a> {
    fn declare_types(
        &mut self,
        scope: &str,
        messages: &'a [DescriptorProto],
        enums: &[EnumDescriptorProto],
        proto3: bool,
    ) -> Vec<usize> {
        for declared in enums {
            let name = format!("{scope}.{}", declared.name());
            self.by_name
                .insert(name, FieldKind::Enum(self.schema.enums.len()));
            let values = declared
                .value
                .iter()
                .map(|value| (value.number(), value.name().into()));
            self.schema.enums.push(values.collect());
        }
        let declare = |message: &'a DescriptorProto| {
            let (name, index) = (format!("{scope}.{}", message.name()), self.declared.len());
            self.by_name.insert(name.clone(), FieldKind::Message(index));
            self.declared.push((name.clone(), message, proto3));
            self.schema.messages.push(Message {
                name: message.name().into(),
                map_entry: self.classify_map_entry(message),
                ..Message::default()
            });
            self.schema.messages[index].nested =
                self.declare_types(&name, &message.nested_type, &message.enum_type, proto3);
            index
        };
        messages.iter().map(declare).collect()
    }

    /// The parser sets `map_entry` on the types that it generates, and leaves the options in source
    /// text uninterpreted.
    fn classify_map_entry(&self, message: &DescriptorProto) -> Option<MapEntry> {
        let options = message.options.as_ref()?;
        let has_option = options.uninterpreted_option.iter().any(|option| {
            matches!(&option.name[..], [name] if name.name_part == "map_entry")
                && option.identifier_value() == "true"
        });
        match options.map_entry() {
            true if self.is_source_text => Some(MapEntry::Implied),
            is_set => (is_set || has_option).then_some(MapEntry::Declared),
        }
    }

    /// Resolves the type name of `field` from the innermost `scope` outwards.
    fn resolve_field_kind(&self, scope: &str, field: &FieldDescriptorProto) -> FieldKind {
        if field.r#type() == Type::Group {
            return FieldKind::Compound;
        }
        let kind = match field.type_name() {
            "" => return FieldKind::Scalar(field.r#type()),
            name if name.starts_with('.') => self.by_name.get(name),
            name => std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('.')?.0))
                .find_map(|scope| self.by_name.get(&format!("{scope}.{name}"))),
        };
        kind.copied().unwrap_or(FieldKind::Compound)
    }
}
