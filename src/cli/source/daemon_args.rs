//! The flags that select between a running daemon and a cluster.

use std::path::PathBuf;

use anyhow::anyhow;

use super::remote::ApiClient;
use crate::config::{Flags, NoBrokersError};
use crate::monitor::MonitorOptions;
use crate::support::web_client::TlsFiles;

/// These flags select a cluster: they conflict with `--url` and override `KFRESH_URL`.
const CLUSTER_FLAGS: [&str; 7] = [
    "brokers",
    "config",
    "properties",
    "properties_file",
    "policy",
    "interval",
    "window",
];

#[derive(clap::Args)]
pub struct DaemonArgs {
    /// Query the daemon at this URL instead of a cluster; it has more history [env: KFRESH_URL]
    #[arg(long, conflicts_with_all = CLUSTER_FLAGS)]
    url: Option<String>,
    /// The CA certificates to trust for --url
    #[arg(long, env = "KFRESH_URL_CA_FILE", value_name = "FILE")]
    url_ca_file: Option<PathBuf>,
    /// A client certificate for --url
    #[arg(long, env = "KFRESH_URL_CERT_FILE", value_name = "FILE")]
    url_cert_file: Option<PathBuf>,
    /// The private key for --url-cert-file
    #[arg(long, env = "KFRESH_URL_KEY_FILE", value_name = "FILE")]
    url_key_file: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl DaemonArgs {
    /// `None` if no daemon is selected. `requires_cluster` is true if one of the command's own flags
    /// overrides `KFRESH_URL`.
    pub fn create_client(&self, requires_cluster: bool) -> anyhow::Result<Option<ApiClient>> {
        let uses_cluster = requires_cluster
            || (CLUSTER_FLAGS.iter()).any(|flag| self.flags.is_on_command_line(flag));
        let environment_url = self
            .flags
            .get_variable_text("url")
            .filter(|_| !uses_cluster);
        let tls = TlsFiles {
            ca_file: self.url_ca_file.as_deref(),
            cert_file: self.url_cert_file.as_deref(),
            key_file: self.url_key_file.as_deref(),
        };
        (self.url.clone().or(environment_url))
            .map(|url| ApiClient::new(&url, tls, self.flags.get_cluster_name()))
            .transpose()
    }

    /// Unless `requires_cluster` is true, the error for missing brokers also suggests `--url`.
    pub fn load_cluster_options(&self, requires_cluster: bool) -> anyhow::Result<MonitorOptions> {
        self.flags.load_single_cluster().map_err(|error| {
            if error.is::<NoBrokersError>() && !requires_cluster {
                anyhow!(
                    "{error}; or ask a running daemon with --url http://HOST:9408, or KFRESH_URL"
                )
            } else {
                error
            }
        })
    }
}
