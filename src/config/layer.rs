//! The option values from one source: the flags, the environment, or a config file section.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::LazyLock;

use clap::{Arg, ArgAction, Command, CommandFactory, Parser};
use secrecy::SecretString;

use super::options::Options;

/// A librdkafka property's name and value.
pub type Property = (String, SecretString);

pub fn get_option_arguments() -> impl Iterator<Item = &'static Arg> {
    static COMMAND: LazyLock<Command> = LazyLock::new(Options::command);
    COMMAND.get_arguments()
}

/// Returns the flag's name without `--`, which is also the config file key.
pub fn get_key(option: &Arg) -> &str {
    option.get_long().expect("every option has a long flag")
}

pub fn is_list_option(option: &Arg) -> bool {
    matches!(option.get_action(), ArgAction::Append)
}

#[derive(Clone, Default)]
pub struct Layer {
    /// Validated `--key=value` arguments by option id. An empty list overrides lower layers too.
    arguments: BTreeMap<&'static str, Vec<String>>,
    pub properties: Vec<Property>,
}

impl Layer {
    pub fn contains(&self, id: &str) -> bool {
        self.arguments.contains_key(id)
    }

    pub fn get_text(&self, id: &str) -> Option<&str> {
        let (_, text) = self.arguments.get(id)?.last()?.split_once('=')?;
        Some(text)
    }

    /// Sets `option` to no value, unless this layer already has one.
    pub fn ensure_option_entry(&mut self, option: &'static Arg) -> &mut Vec<String> {
        self.arguments.entry(option.get_id().as_str()).or_default()
    }

    /// Validates each value separately, because clap stops at the first error.
    pub fn add_value(&mut self, option: &'static Arg, text: &str) -> Result<(), String> {
        if text.is_empty() && option.get_default_values().is_empty() {
            self.ensure_option_entry(option);
            return Ok(());
        }
        let argument = format!("--{}={text}", get_key(option));
        let command = Command::new("kfresh").arg(option);
        if let Err(error) = command.try_get_matches_from(["kfresh", &argument]) {
            // clap's own message quotes the value, which may be a secret.
            return Err(error
                .source()
                .map_or(error.kind().to_string(), ToString::to_string));
        }
        self.ensure_option_entry(option).push(argument);
        Ok(())
    }

    /// The error omits `text`, which may be a password.
    pub fn add_property(&mut self, text: &str) -> Result<(), String> {
        let (name, value) = text.split_once('=').ok_or("expected property=value")?;
        self.properties.push((name.trim().into(), value.into()));
        Ok(())
    }

    /// A list option is replaced as a whole. Properties are merged individually.
    pub fn with_overrides(mut self, overrides: &Self) -> Self {
        self.arguments.extend(overrides.arguments.clone());
        self.properties.extend_from_slice(&overrides.properties);
        self
    }

    pub fn parse_options(&self) -> Options {
        Options::try_parse_from(self.arguments.values().flatten())
            .unwrap_or_else(|error| unreachable!("add_value missed an error: {}", error.kind()))
    }
}
