//! Loads the config file, whose keys are the flags' names.

use std::path::Path;

use clap::{Arg, ValueHint};

use super::layer::{Layer, get_key, get_option_arguments, is_list_option};
use super::options::is_process_option;
use crate::support::errors::ConfigErrors;
use crate::support::value::parse_name;
use crate::support::yaml::{Document, Node};

#[derive(Default)]
pub struct ConfigFile {
    pub top_level: Layer,
    pub clusters: Vec<(String, Layer)>,
}

impl ConfigFile {
    pub fn load(path: &Path, errors: &mut ConfigErrors) -> Self {
        let mut file = Self::default();
        let Some(document) = errors.record_error(Document::load(path)) else {
            return file;
        };
        let mut keys: Vec<_> = get_option_arguments().map(get_key).collect();
        keys.push("properties");
        for field in document
            .get_root()
            .get_fields(&[&keys[..], &["clusters"]].concat())
        {
            match field.key {
                "clusters" => file.add_clusters(field, &keys),
                _ => add_field(&mut file.top_level, field),
            }
        }
        errors.merge(document.into_errors());
        file
    }

    fn add_clusters(&mut self, clusters: Node<'_>, keys: &[&str]) {
        for cluster in clusters.get_entries() {
            let mut layer = Layer::default();
            for field in cluster.get_fields(keys) {
                match find_option(field.key).is_some_and(is_process_option) {
                    true => field.add_error("belongs at the top level, not under a cluster"),
                    false => add_field(&mut layer, field),
                }
            }
            match parse_name(cluster.key) {
                Ok(name) => self.clusters.push((name, layer)),
                Err(error) => cluster.add_error(error),
            }
        }
    }
}

fn find_option(key: &str) -> Option<&'static Arg> {
    get_option_arguments().find(|option| get_key(option) == key)
}

fn add_field(layer: &mut Layer, field: Node<'_>) {
    let Some(option) = find_option(field.key) else {
        return add_properties(layer, field);
    };
    let mut values = vec![field];
    if is_list_option(option) {
        layer.ensure_option_entry(option);
        values = field.get_items();
    }
    for value in values {
        let Some(text) = value.get_text() else {
            continue;
        };
        let result = match option.get_value_hint() {
            ValueHint::AnyPath => {
                let path = value
                    .get_file()
                    .parent()
                    .unwrap_or(Path::new(""))
                    .join(text);
                layer.add_value(option, &path.to_string_lossy())
            }
            _ => layer.add_value(option, text.trim()),
        };
        result.unwrap_or_else(|error| value.add_error(error));
    }
}

fn add_properties(layer: &mut Layer, properties: Node<'_>) {
    for entry in properties.get_entries() {
        let text = if entry.is_null() {
            Some("")
        } else {
            entry.get_text()
        };
        let property = text.map(|text| (entry.key.into(), text.into()));
        layer.properties.extend(property);
    }
}
