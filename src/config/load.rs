//! Merges the layers for each cluster, and loads the files that its options refer to.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use secrecy::ExposeSecret;

use super::file::ConfigFile;
use super::flags::{Flags, get_variable_name};
use super::layer::{Layer, Property};
use super::options::Options;
use super::settings::{Settings, build_monitor_options};
use crate::kafka::Connection;
use crate::model::Name;
use crate::monitor::MonitorOptions;
use crate::policy::Policy;
use crate::report::exposition::ExpositionOptions;
use crate::schema_registry::RegistryOptions;
use crate::support::credentials;
use crate::support::errors::ConfigErrors;
use crate::support::key_hasher::KeyHasher;
use crate::support::text_file::load_text;

/// A cluster as configured, which may have no brokers.
pub struct ClusterPlan {
    pub name: Name,
    pub policy: Arc<Policy>,
    pub policy_path: Option<PathBuf>,
    pub exposition: ExpositionOptions,
    pub cluster: Option<MonitorOptions>,
}

impl ClusterPlan {
    fn into_monitor_options(self) -> anyhow::Result<MonitorOptions> {
        self.cluster.context(NoBrokersError(self.name))
    }
}

/// No brokers are configured for the cluster with this name.
#[derive(Debug)]
pub struct NoBrokersError(Name);

impl fmt::Display for NoBrokersError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            "default" => f.write_str("no brokers: give --brokers HOST:PORT, or set KFRESH_BROKERS"),
            name => write!(
                f,
                "no brokers for cluster {name}: give --brokers, or `brokers` in its config"
            ),
        }
    }
}

/// The merged options of one cluster.
struct ClusterOptions {
    options: Options,
    properties: Vec<Property>,
}

impl Flags {
    /// Returns settings with at least one cluster, each with its policy loaded.
    pub fn load_settings(&self) -> anyhow::Result<Settings> {
        let (mut settings, plans) = self.load_plans()?;
        let clusters = plans.into_iter().map(ClusterPlan::into_monitor_options);
        settings.clusters = clusters.collect::<Result<_, _>>()?;
        Ok(settings)
    }

    /// Returns the single cluster that a one-shot command uses.
    pub fn load_single_cluster(&self) -> anyhow::Result<MonitorOptions> {
        require_one_cluster(self.load_settings()?.clusters, |cluster| {
            &cluster.engine.cluster
        })
    }

    /// Validates like `load`, except that a cluster may have no brokers.
    pub fn load_offline_plans(&self) -> anyhow::Result<Vec<ClusterPlan>> {
        Ok(self.load_plans()?.1)
    }

    /// Reads only the flag and the environment variable, not the config file.
    pub fn get_cluster_name(&self) -> Option<String> {
        let layers = [&self.command_line, &self.environment];
        let name = layers
            .iter()
            .find_map(|layer| layer.get_text("cluster_name"));
        name.map(String::from)
    }

    pub fn has_config(&self) -> bool {
        self.config.is_some()
    }

    /// `None` if no key secret is configured. Needs no brokers.
    pub fn load_configured_hasher(&self) -> anyhow::Result<Option<KeyHasher>> {
        let mut errors = ConfigErrors::default();
        let clusters = self.merge_clusters(&mut errors);
        errors.into_result()?;
        let cluster = require_one_cluster(clusters, |cluster| &cluster.options.cluster_name)?;
        self.load_key_hasher(&cluster.options)
    }

    /// Returns an empty list only after adding an error.
    fn merge_clusters(&self, errors: &mut ConfigErrors) -> Vec<ClusterOptions> {
        self.errors.iter().for_each(|message| errors.add(message));
        let file = self.config.as_deref();
        let file = file.map_or_else(ConfigFile::default, |path| ConfigFile::load(path, errors));
        let overrides = self.environment.clone().with_overrides(&self.command_line);
        let merge_layers = |cluster_layer: &Layer| {
            let layer = file
                .top_level
                .clone()
                .with_overrides(cluster_layer)
                .with_overrides(&overrides);
            ClusterOptions {
                options: layer.parse_options(),
                properties: layer.properties,
            }
        };
        if file.clusters.is_empty() {
            return vec![merge_layers(&Layer::default())];
        }
        let selected = overrides
            .get_text("cluster_name")
            .or(file.top_level.get_text("cluster_name"));
        let mut clusters = Vec::new();
        for (name, cluster_layer) in &file.clusters {
            if selected.is_none_or(|selected| selected == name) {
                let mut cluster = merge_layers(cluster_layer);
                cluster.options.cluster_name = name.clone();
                clusters.push(cluster);
            }
        }
        if let (Some(selected), []) = (selected, &*clusters) {
            let names: Vec<_> = file.clusters.iter().map(|(name, _)| &**name).collect();
            let names = names.join(", ");
            errors.add(format!(
                "--cluster-name: the config file has {names}, but no {selected}"
            ));
        }
        if clusters.len() > 1 && overrides.contains("brokers") {
            errors.add(
                "--brokers or KFRESH_BROKERS would replace the brokers of every cluster in the \
                 config file; pick one with --cluster-name",
            );
        }
        clusters
    }

    fn load_plans(&self) -> anyhow::Result<(Settings, Vec<ClusterPlan>)> {
        let mut errors = ConfigErrors::default();
        let clusters = self.merge_clusters(&mut errors);
        // Process options are the same for every cluster.
        let settings = clusters
            .first()
            .map(|cluster| Settings::from_options(&cluster.options));
        let plans = clusters
            .into_iter()
            .map(|cluster| self.load_plan(cluster, &mut errors));
        let plans = plans.collect();
        errors.into_result()?;
        Ok((settings.unwrap_or_default(), plans))
    }

    fn load_plan(
        &self,
        ClusterOptions {
            options,
            properties,
        }: ClusterOptions,
        errors: &mut ConfigErrors,
    ) -> ClusterPlan {
        if options.window < options.interval {
            let [window, interval] =
                [options.window, options.interval].map(humantime::format_duration);
            errors.add(format!(
                "--window ({window}) must be at least --interval ({interval})"
            ));
        }
        let policy = options.policy.as_deref().map(Policy::load);
        let policy = Arc::new(
            policy
                .and_then(|policy| errors.record_error(policy))
                .unwrap_or_default(),
        );
        let hasher = errors
            .record_error(self.load_key_hasher(&options))
            .flatten();
        let registry = errors
            .record_error(self.load_registry_settings(&options))
            .flatten();
        let connection = errors
            .record_error(build_connection(&options, properties))
            .flatten();
        ClusterPlan {
            name: options.cluster_name.as_str().into(),
            policy: policy.clone(),
            policy_path: options.policy.clone(),
            exposition: Settings::from_options(&options).exposition,
            cluster: connection.map(|connection| MonitorOptions {
                policy,
                registry,
                ..build_monitor_options(
                    options,
                    connection,
                    hasher.unwrap_or_else(KeyHasher::with_random_secret),
                )
            }),
        }
    }

    fn load_key_hasher(&self, options: &Options) -> anyhow::Result<Option<KeyHasher>> {
        let secret = self.load_secret("key_secret", &options.key_secret_file)?;
        Ok(secret.map(|secret| KeyHasher::new(&secret)))
    }

    fn load_registry_settings(&self, options: &Options) -> anyhow::Result<Option<RegistryOptions>> {
        let Some(url) = options.schema_registry_url.clone() else {
            return Ok(None);
        };
        let load_credential = |field, file| {
            let secret = self
                .load_secret(field, file)?
                .map(String::from_utf8)
                .transpose();
            secret.map_err(|_| anyhow!("the schema registry's credentials are not UTF-8"))
        };
        let registry = RegistryOptions {
            url,
            basic_auth: load_credential(
                "schema_registry_basic_auth",
                &options.schema_registry_basic_auth_file,
            )?,
            bearer_token: load_credential(
                "schema_registry_token",
                &options.schema_registry_token_file,
            )?,
            credential_file: [
                (
                    "schema_registry_basic_auth",
                    &options.schema_registry_basic_auth_file,
                ),
                ("schema_registry_token", &options.schema_registry_token_file),
            ]
            .into_iter()
            .filter(|(field, _)| !self.is_secret_inline(field))
            // A pipe can be read only once.
            .find_map(|(_, file)| file.clone().filter(|path| path.is_file())),
            ca_file: options.schema_registry_ca_file.clone(),
            cert_file: options.schema_registry_cert_file.clone(),
            key_file: options.schema_registry_key_file.clone(),
        };
        if let Some(pair) = &registry.basic_auth {
            ensure!(
                pair.contains(':'),
                "the schema registry's basic auth must be USER:PASSWORD"
            );
            ensure!(
                registry.bearer_token.is_none(),
                "the schema registry takes basic auth or a token, not both"
            );
        }
        ensure!(
            registry.cert_file.is_some() == registry.key_file.is_some(),
            "--schema-registry-cert-file and --schema-registry-key-file must be set together"
        );
        for file in [&registry.ca_file, &registry.cert_file, &registry.key_file] {
            file.as_deref().map(load_text).transpose()?;
        }
        Ok(Some(registry))
    }

    fn is_secret_inline(&self, field: &str) -> bool {
        self.variables.contains_key(&get_variable_name(field))
            && !self.command_line.contains(&format!("{field}_file"))
    }

    /// Precedence: the `--*-file` flag, then the environment, then the config file.
    fn load_secret(&self, field: &str, file: &Option<PathBuf>) -> anyhow::Result<Option<Vec<u8>>> {
        let (name, file_field) = (get_variable_name(field), format!("{field}_file"));
        let inline = self.variables.get(&name);
        let (source, mut secret) = match (inline.filter(|_| self.is_secret_inline(field)), file) {
            (Some(_), _) if self.environment.contains(&file_field) => {
                bail!("{name} and {name}_FILE are both set; keep one")
            }
            (Some(secret), _) => (name, secret.expose_secret().to_vec()),
            // Errors name the flag and not the path, in case a secret was passed as the path.
            (None, Some(path)) => {
                let flag = format!("--{}", file_field.replace('_', "-"));
                (flag.clone(), credentials::read_file(path).context(flag)?)
            }
            (None, None) => return Ok(None),
        };
        while secret
            .pop_if(|last| matches!(last, b'\n' | b'\r'))
            .is_some()
        {}
        ensure!(!secret.is_empty(), "the secret in {source} is empty");
        Ok(Some(secret))
    }
}

/// Returns `None` if neither `--brokers` nor a property sets a broker.
fn build_connection(
    options: &Options,
    overrides: Vec<Property>,
) -> anyhow::Result<Option<Connection>> {
    let file = options.properties_file.as_deref();
    let mut properties = file.map_or(Ok(Vec::new()), Connection::load_properties)?;
    let overrides = overrides.into_iter();
    properties.extend(overrides.map(|(name, value)| (name, value.expose_secret().into())));
    let brokers = options
        .brokers
        .iter()
        .flat_map(|list| list.split([',', ' ', '\n']));
    let brokers: Vec<_> = brokers.filter(|broker| !broker.is_empty()).collect();
    let is_broker_property = |name: &str| {
        matches!(
            name,
            "bootstrap.servers" | "bootstrap.servers.file" | "metadata.broker.list"
        )
    };
    if brokers.is_empty() && !properties.iter().any(|(name, _)| is_broker_property(name)) {
        return Ok(None);
    }
    Connection::new(&brokers.join(","), properties).map(Some)
}

fn require_one_cluster<T>(mut clusters: Vec<T>, name: impl Fn(&T) -> &str) -> anyhow::Result<T> {
    if clusters.len() != 1 {
        let names: Vec<_> = clusters.iter().map(name).collect();
        bail!("pick a cluster with --cluster-name: {}", names.join(", "));
    }
    Ok(clusters.remove(0))
}
