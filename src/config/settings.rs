use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use super::options::Options;
use crate::analysis::audit::AuditOptions;
use crate::analysis::{EngineOptions, PollTiming};
use crate::kafka::{ClientOptions, Connection, FetchBudget};
use crate::model::{MonitorScope, Name, NameFilter};
use crate::monitor::MonitorOptions;
use crate::monitor::logging::LogFormat;
use crate::report::exposition::{CompatMode, ExpositionOptions};
use crate::support::key_hasher::KeyHasher;

#[derive(Clone)]
pub struct Settings {
    pub listen: SocketAddr,
    pub web_config_file: Option<PathBuf>,
    pub log_level: tracing::Level,
    pub log_format: LogFormat,
    pub exposition: ExpositionOptions,
    pub clusters: Vec<MonitorOptions>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_options(&Options::default())
    }
}

impl Settings {
    /// Builds the settings from `options`, with an empty cluster list.
    pub(super) fn from_options(options: &Options) -> Self {
        Self {
            listen: options.listen,
            web_config_file: options.web_config_file.clone(),
            log_level: options.log_level,
            log_format: options.log_format,
            exposition: ExpositionOptions {
                max_series: options.max_series,
                rollup_only: options.rollup_only,
                owner_info: options.owner_info,
                compat: options.compat,
                shard: options.shard,
            },
            clusters: Vec::new(),
        }
    }
}

/// Returns the default options for the cluster of `connection`.
pub fn build_default_options(connection: Connection) -> MonitorOptions {
    build_monitor_options(
        Options::default(),
        connection,
        KeyHasher::with_random_secret(),
    )
}

/// Builds each component's options. The policy and the registry are left at their defaults.
pub(super) fn build_monitor_options(
    options: Options,
    connection: Connection,
    key_hasher: KeyHasher,
) -> MonitorOptions {
    let cluster = Name::from(options.cluster_name);
    MonitorOptions {
        client: ClientOptions {
            cluster: cluster.clone(),
            connection: Arc::new(connection),
        },
        engine: EngineOptions {
            cluster,
            timing: PollTiming {
                interval: options.interval,
                window: options.window,
            },
            scope: MonitorScope {
                topics: NameFilter {
                    include: options.include_topics.concat(),
                    exclude: options.exclude_topics.concat(),
                },
                groups: NameFilter {
                    include: options.include_groups.concat(),
                    exclude: options.exclude_groups.concat(),
                },
                shard: options.shard,
            },
            read_records: options.read_records,
            fetch_all_log_starts: options.compat != CompatMode::Off,
        },
        command: Default::default(),
        fetch_budget: FetchBudget {
            bytes_per_second: options.read_budget,
            startup_bytes: options.startup_budget,
        },
        audit: AuditOptions {
            key_hasher,
            max_memory_bytes: options.ordering_memory,
            max_payload_bytes: options.max_payload,
            lookback: options.audit_lookback,
            max_lookback_bytes: options.startup_budget,
            gap_expiry: options.gap_expiry,
        },
        registry: None,
        policy: Arc::default(),
        policy_path: options.policy,
    }
}
