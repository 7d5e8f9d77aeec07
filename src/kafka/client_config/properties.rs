//! The user's properties under their canonical names, with placeholders expanded.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, anyhow, bail, ensure};
use regex_lite::Regex;
use secrecy::{ExposeSecret, SecretString};

use super::java::translate_property;
use super::names::validate_name;
use super::syntax::{find_value, is_secret, strip_file_suffix};
use crate::support::credentials::FileCache;

/// Each alias and its canonical name: librdkafka's, then Java's.
#[rustfmt::skip]
const ALIASES: &[(&str, &str)] = &[
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
    ("ssl.truststore.location", "ssl.ca.location"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
];

pub struct Property {
    /// As the user spelled it, for errors.
    pub name: String,
    /// Any value can contain a secret, such as a password in a URL.
    pub value: SecretString,
}

impl Property {
    pub fn expose_value(&self) -> &str {
        self.value.expose_secret()
    }

    /// The property name as the user specified it, for error messages.
    pub fn parse_value<T>(
        &self,
        parse: impl FnOnce(&str) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        parse(self.expose_value()).with_context(|| self.name.clone())
    }
}

#[derive(Default)]
pub struct Properties(BTreeMap<String, Property>);

impl Properties {
    /// A later pair overrides an earlier one, and an empty value unsets a property.
    pub fn parse(pairs: &[(String, SecretString)], files: &mut FileCache) -> anyhow::Result<Self> {
        let mut properties = Self::default();
        for (name, value) in pairs {
            let name = name.trim();
            validate_name(name)?;
            let result = properties.add_property(name, value.expose_secret(), files);
            result.with_context(|| name.to_owned())?;
        }
        Ok(properties)
    }

    fn add_property(
        &mut self,
        name: &str,
        value: &str,
        files: &mut FileCache,
    ) -> anyhow::Result<()> {
        let mut value = expand_placeholders(value, files)?;
        let key = strip_file_suffix(name).unwrap_or(name);
        if key != name {
            value = files.read_text(&value)?;
            ensure!(!value.is_empty(), "the file is empty");
        }
        ensure!(!value.contains('\0'), "the value contains a NUL byte");
        for (key, value) in translate_property(key, value)? {
            let alias = ALIASES.iter().find(|(alias, _)| *alias == key);
            let key = alias.map_or(key, |(_, key)| key.to_string());
            if value.is_empty() {
                self.0.remove(&key);
            } else {
                let (name, value) = (name.to_owned(), value.into());
                self.0.insert(key, Property { name, value });
            }
        }
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(Property::expose_value)
    }

    /// True if the value of `key` equals `expected`. Ignores case, as librdkafka does for
    /// enumerations.
    pub fn has_value(&self, key: &str, expected: &str) -> bool {
        self.get(key)
            .is_some_and(|value| value.trim().eq_ignore_ascii_case(expected))
    }

    /// Parses the value of `key` as a boolean, accepting the same literals as librdkafka.
    pub fn get_bool(&self, key: &str) -> Option<bool> {
        let is_any = |values: [&str; 3]| values.iter().any(|value| self.has_value(key, value));
        (is_any(["true", "t", "1"]).then_some(true))
            .or(is_any(["false", "f", "0"]).then_some(false))
    }

    pub fn set(&mut self, key: &str, value: impl Into<SecretString>) {
        let (name, value) = (key.to_owned(), value.into());
        self.0.insert(key.to_owned(), Property { name, value });
    }

    pub fn take(&mut self, key: &str) -> Option<Property> {
        self.0.remove(key)
    }

    /// Removes and returns the value of `key`, which must not be a secret.
    pub fn take_string(&mut self, key: &str) -> Option<String> {
        self.take(key)
            .map(|property| property.expose_value().to_owned())
    }

    pub fn remove_prefix(&mut self, prefix: &str) {
        self.0.retain(|key, _| !key.starts_with(prefix));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Property)> {
        self.0
            .iter()
            .map(|(key, property)| (key.as_str(), property))
    }

    pub fn get_secrets(&self) -> Vec<SecretString> {
        let secrets = self.iter().filter(|(key, _)| is_secret(key));
        secrets
            .map(|(_, property)| property.value.clone())
            .collect()
    }
}

/// Expands the `env`, `file` and `directory` config provider placeholders in `value`.
fn expand_placeholders(value: &str, files: &mut FileCache) -> anyhow::Result<String> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([\w-]+):([^{}]*)\}").expect("a valid pattern"));
    let mut expanded = String::new();
    let mut copied_length = 0;
    for captures in PLACEHOLDER.captures_iter(value) {
        let placeholder = captures.get(0).expect("the whole match");
        expanded += &value[copied_length..placeholder.start()];
        copied_length = placeholder.end();
        expanded += &match (&captures[1], captures[2].rsplit_once(':')) {
            ("env", _) => std::env::var(&captures[2])
                .map_err(|_| anyhow!("the environment variable {} is not set", &captures[2]))?,
            ("file", Some((path, key))) => {
                let text = files.read_text(path).with_context(|| path.to_owned())?;
                let value = find_value(&text, key);
                value.with_context(|| path.to_owned())?
            }
            ("directory" | "dir", Some((directory, file))) => {
                let path = Path::new(directory).join(file);
                let text = files.read_text(&path);
                text.with_context(|| path.display().to_string())?
            }
            _ => bail!(
                "the placeholders are ${{env:NAME}}, ${{file:PATH:KEY}} and \
                 ${{directory:PATH:FILE}}; any other value can come from a file, with NAME.file"
            ),
        };
        ensure!(expanded.len() <= 4 << 20, "the value is over 4 MiB");
    }
    Ok(expanded + &value[copied_length..])
}
