//! The flags and environment variables that every command shares.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use secrecy::{ExposeSecret, SecretSlice};

use super::layer::{Layer, get_key, get_option_arguments};
use super::options::CLUSTER_HEADING;

#[derive(Clone, Default)]
pub struct Flags {
    pub(super) config: Option<PathBuf>,
    pub(super) command_line: Layer,
    pub(super) environment: Layer,
    /// Every `KFRESH_` variable, including the secrets that have no flag.
    pub(super) variables: BTreeMap<String, SecretSlice<u8>>,
    /// The parse errors, which are reported together with the errors in the config file and the
    /// policy.
    pub(super) errors: Vec<String>,
    command_line_ids: Vec<clap::Id>,
}

pub(super) fn get_variable_name(id: &str) -> String {
    format!("KFRESH_{}", id.to_uppercase())
}

impl Flags {
    pub(super) fn new(
        matches: &ArgMatches,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let variables = variables.into_iter().filter_map(|(name, value)| {
            let name = name.into_string().ok()?;
            name.starts_with("KFRESH_")
                .then(|| (name, value.into_vec().into()))
        });
        let is_explicit = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
        let get_values = |id| {
            let values = matches.get_many::<String>(id).filter(|_| is_explicit(id));
            values.into_iter().flatten()
        };
        let mut flags = Self {
            command_line_ids: matches
                .ids()
                .filter(|id| is_explicit(id.as_str()))
                .cloned()
                .collect(),
            variables: variables.collect(),
            ..Self::default()
        };
        for option in get_option_arguments() {
            let id = option.get_id().as_str();
            for text in get_values(id) {
                let result = flags.command_line.add_value(option, text.trim());
                flags.record_error(&format!("--{}", get_key(option)), result);
            }
            if let Some(text) = flags.get_variable_text(id) {
                let result = flags.environment.add_value(option, text.trim());
                flags.record_error(&get_variable_name(id), result);
            }
        }
        for text in get_values("properties") {
            let result = flags.command_line.add_property(text);
            flags.record_error("-X", result);
        }
        let lines = flags.get_variable_text("properties").unwrap_or_default();
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            let result = flags.environment.add_property(line);
            flags.record_error(&get_variable_name("properties"), result);
        }
        let config = get_values("config").next().cloned();
        flags.config = config.or(flags.get_variable_text("config")).map(Into::into);
        flags
    }

    pub fn is_on_command_line(&self, id: &str) -> bool {
        self.command_line_ids.iter().any(|other| other == id)
    }

    /// Treats an empty variable as unset, because Docker Compose passes an unset one as empty.
    pub fn get_variable_text(&self, id: &str) -> Option<String> {
        let bytes = self.variables.get(&get_variable_name(id))?.expose_secret();
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
    }

    fn record_error(&mut self, source: &str, result: Result<(), String>) {
        let error = result.err().map(|message| format!("{source}: {message}"));
        self.errors.extend(error);
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self::new(matches, std::env::vars_os()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config")
            .long("config")
            .value_name("FILE")
            .value_hint(ValueHint::FilePath)
            .help("A YAML file with these flags as its keys");
        let properties = Arg::new("properties")
            .long("properties")
            .short('X')
            .value_name("PROPERTY=VALUE")
            .action(ArgAction::Append)
            .help("A librdkafka property; the variable takes one per line");
        let sources = [config, properties].map(|source| source.help_heading(CLUSTER_HEADING));
        let arguments = sources.into_iter().chain(get_option_arguments().cloned());
        // The last occurrence of a flag takes precedence, so that a wrapper script's flags can be
        // overridden.
        command
            .args_override_self(true)
            .args(arguments.map(defer_parsing))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

/// Makes `argument` accept any text, which `Layer` validates. The variable is only named in the
/// help and not passed to `Arg::env`, so that clap cannot print its value.
fn defer_parsing(argument: Arg) -> Arg {
    let help = argument
        .get_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    let variable = get_variable_name(argument.get_id().as_str());
    let value_hint = argument.get_value_hint();
    argument
        .help(format!("{help} [env: {variable}]"))
        .display_order(None)
        .value_hint(value_hint)
        .value_parser(clap::value_parser!(String))
}
