//! Every option, declared once. A field is a flag, a `KFRESH_` variable and a config file key.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Parser};
use tracing::Level;

use super::value::*;
use crate::model::{Pattern, ReadRecords, Shard};
use crate::monitor::logging::LogFormat;
use crate::report::exposition::CompatMode;
use crate::support::value::*;

pub const CLUSTER_HEADING: &str = "Cluster";
const DAEMON_HEADING: &str = "Daemon";

/// The patterns in one occurrence of a flag.
type PatternList = Vec<Pattern>;

#[derive(Parser)]
#[command(no_binary_name = true, next_help_heading = CLUSTER_HEADING)]
pub struct Options {
    /// Bootstrap brokers, separated by commas
    #[arg(long, value_name = "HOST:PORT")]
    pub brokers: Vec<String>,
    /// A file of Kafka client properties, in librdkafka's or Java's form
    #[arg(long, short = 'F', value_name = "FILE")]
    pub properties_file: Option<PathBuf>,
    /// The policy: a YAML file, or a directory of them
    #[arg(long, value_name = "FILE|DIR")]
    pub policy: Option<PathBuf>,
    /// The kafka_cluster label. With `clusters` in the config file, selects one cluster
    #[arg(long, value_name = "NAME", default_value = "default", value_parser = parse_name)]
    pub cluster_name: String,
    /// Time between polls
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_interval)]
    pub interval: Duration,
    /// The time window over which rates, skew and stalls are evaluated
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_window)]
    pub window: Duration,
    /// Monitor only the topics that match: a glob, or /regex/
    #[arg(long, value_name = "PATTERN", value_parser = Pattern::parse_list)]
    pub include_topics: Vec<PatternList>,
    /// Exclude the topics that match: a glob, or /regex/
    #[arg(long, value_name = "PATTERN", value_parser = Pattern::parse_list)]
    pub exclude_topics: Vec<PatternList>,
    /// Monitor only the groups that match: a glob, or /regex/
    #[arg(long, value_name = "PATTERN", value_parser = Pattern::parse_list)]
    pub include_groups: Vec<PatternList>,
    /// Exclude the groups that match: a glob, or /regex/
    #[arg(long, value_name = "PATTERN", value_parser = Pattern::parse_list)]
    pub exclude_groups: Vec<PatternList>,
    /// The topics whose records may be read: all, declared (topics in the policy) or none
    #[arg(long, value_name = "WHICH", default_value = "all")]
    #[arg(value_parser = |text: &str| parse_choice(text, ReadRecords::ALL))]
    pub read_records: ReadRecords,
    /// The secret under which keys are hashed; or set KFRESH_KEY_SECRET. Random without either
    #[arg(long, value_name = "FILE")]
    pub key_secret_file: Option<PathBuf>,
    /// Bytes per second for freshness probes and key samples together
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = parse_byte_rate)]
    pub read_budget: u64,
    /// Bytes that may be read at start-up, in addition to the read budget
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_size)]
    pub startup_budget: u64,
    /// Memory for the ordering audit's per-entity state
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_positive_size)]
    pub ordering_memory: u64,
    /// The duration of history before start-up that the ordering audit reads. Without it, all that fits --startup-budget
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub audit_lookback: Option<Duration>,
    /// The duration after which an open sequence gap expires
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    #[arg(value_parser = parse_positive_duration)]
    pub gap_expiry: Duration,
    /// The maximum payload size; a larger payload counts as undecodable
    #[arg(long, value_name = "SIZE", default_value = "16MiB", value_parser = parse_positive_size)]
    pub max_payload: u64,
    /// The schema registry, for Avro, Protobuf and JSON Schema records
    #[arg(long, value_name = "URL", value_parser = parse_registry_url)]
    pub schema_registry_url: Option<String>,
    /// A file with the registry's USER:PASSWORD; or set KFRESH_SCHEMA_REGISTRY_BASIC_AUTH
    #[arg(long, value_name = "FILE")]
    pub schema_registry_basic_auth_file: Option<PathBuf>,
    /// A file with the registry's bearer token; or set KFRESH_SCHEMA_REGISTRY_TOKEN
    #[arg(long, value_name = "FILE")]
    pub schema_registry_token_file: Option<PathBuf>,
    /// The CA certificates that verify the registry's certificate, in PEM
    #[arg(long, value_name = "FILE")]
    pub schema_registry_ca_file: Option<PathBuf>,
    /// The client certificate for the registry, in PEM
    #[arg(long, value_name = "FILE")]
    pub schema_registry_cert_file: Option<PathBuf>,
    /// The private key of the registry client certificate, in PEM
    #[arg(long, value_name = "FILE")]
    pub schema_registry_key_file: Option<PathBuf>,
    /// The listen address for metrics, the API and the web page
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9408")]
    #[arg(value_parser = parse_address, help_heading = DAEMON_HEADING)]
    pub listen: SocketAddr,
    /// TLS and basic auth for HTTP, in exporter-toolkit's format
    #[arg(long, value_name = "FILE", help_heading = DAEMON_HEADING)]
    pub web_config_file: Option<PathBuf>,
    /// Monitor shard I of N of the topics. I counts from 0, and may be a pod name ending in -I
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = Shard::parse)]
    #[arg(help_heading = DAEMON_HEADING)]
    pub shard: Shard,
    /// Maximum series per cluster in a scrape; rollups and declared groups are always included
    #[arg(long, value_name = "COUNT", default_value = "500000")]
    #[arg(value_parser = parse_count::<usize>, help_heading = DAEMON_HEADING)]
    pub max_series: usize,
    /// Serve no per-partition series
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = parse_boolean)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_default_value = true, help_heading = DAEMON_HEADING)]
    pub rollup_only: bool,
    /// Serve the host and client that own each partition
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = parse_boolean)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_default_value = true, help_heading = DAEMON_HEADING)]
    pub owner_info: bool,
    /// Also serve kafka_exporter's metrics: off, kafka-exporter (on /metrics) or
    /// kafka-exporter-apart (on /metrics/compat)
    #[arg(long, value_name = "MODE", default_value = "off")]
    #[arg(value_parser = |text: &str| parse_choice(text, CompatMode::ALL))]
    #[arg(help_heading = DAEMON_HEADING)]
    pub compat: CompatMode,
    /// The log level: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = parse_log_level)]
    #[arg(help_heading = DAEMON_HEADING)]
    pub log_level: Level,
    /// The log format: text or json
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    #[arg(value_parser = |text: &str| parse_choice(text, LogFormat::ALL))]
    #[arg(help_heading = DAEMON_HEADING)]
    pub log_format: LogFormat,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from([""; 0])
    }
}

/// Whether `option` applies to the whole process, so that a cluster cannot override it.
pub fn is_process_option(option: &Arg) -> bool {
    option.get_help_heading() == Some(DAEMON_HEADING) || option.get_id() == "cluster_name"
}
