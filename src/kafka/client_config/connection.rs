//! A cluster's client configuration, which is reloaded when a certificate or secret file changes.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};

use super::network::{NetworkConfig, parse_network_config, parse_security_protocol};
use super::properties::Properties;
use super::{librdkafka, properties_file, sasl, tls};
use crate::kafka::auth::{SaslMechanism, TlsConfig, Token, TokenCache};
use crate::kafka::rate_limiter::RateLimiter;
use crate::support::credentials::{self, FileCache};

/// A shorter secret may occur in a host or topic name, where redacting it would reveal it.
const MIN_REDACTED_LENGTH: usize = 8;

/// One validated version of the configuration, for both clients.
pub struct ClientConfig {
    pub network: NetworkConfig,
    pub tls: Option<TlsConfig>,
    pub sasl: Option<SaslMechanism>,
    /// Holds secrets and certificates as text, so librdkafka never reads a half-replaced file.
    librdkafka_properties: Properties,
}

impl ClientConfig {
    /// Returns the parsed configuration and the secrets that it contains.
    fn parse(
        pairs: &[(String, SecretString)],
        files: &mut FileCache,
    ) -> anyhow::Result<(Self, Vec<SecretString>)> {
        let mut properties = Properties::parse(pairs, files)?;
        let secrets = properties.get_secrets();
        librdkafka::reject_unsupported_properties(&mut properties)?;
        let protocol = parse_security_protocol(&properties)?;
        let network = parse_network_config(&mut properties, &protocol)?;
        let sasl = sasl::parse_sasl_config(&mut properties, files, protocol.starts_with("sasl"))?;
        let tls = tls::parse_tls_config(&mut properties, files, protocol.ends_with("ssl"))?;
        librdkafka::validate_properties(&properties)
            .map_err(|error| anyhow::anyhow!(redact_secrets(&error.to_string(), &secrets)))?;
        let config = Self {
            network,
            tls,
            sasl,
            librdkafka_properties: properties,
        };
        Ok((config, secrets))
    }

    pub fn get_librdkafka_properties(&self) -> Vec<(String, String)> {
        let pairs = self.librdkafka_properties.iter();
        pairs
            .map(|(key, property)| (key.to_owned(), property.expose_value().to_owned()))
            .collect()
    }

    fn get_token_cache(&self) -> Option<&TokenCache> {
        match &self.sasl {
            Some(SaslMechanism::OAuthBearer(cache)) => Some(cache),
            _ => None,
        }
    }
}

pub struct Connection {
    pairs: Vec<(String, SecretString)>,
    /// The files that `pairs` refer to. Locked separately from `state`, so logging never blocks on
    /// disk I/O.
    files: Mutex<FileCache>,
    state: Mutex<State>,
    /// The rate limiter shared by every client of this cluster.
    pub rate_limiter: RateLimiter,
}

struct State {
    config: Arc<ClientConfig>,
    revision: u64,
    /// The secrets of every revision, because a client that is being replaced still holds old
    /// secrets.
    secrets: Vec<SecretString>,
}

impl Connection {
    /// `properties` are those of `-F` and then `-X`, and a later one overrides an earlier one.
    /// `brokers` may be empty if `properties` sets `bootstrap.servers`.
    pub fn new(brokers: &str, mut properties: Vec<(String, String)>) -> anyhow::Result<Self> {
        if !brokers.is_empty() {
            properties.push(("bootstrap.servers".into(), brokers.into()));
        }
        let pairs = Vec::from_iter(
            properties
                .into_iter()
                .map(|(name, value)| (name, value.into())),
        );
        let mut files = FileCache::default();
        let (config, secrets) = ClientConfig::parse(&pairs, &mut files)?;
        Ok(Self {
            pairs,
            files: Mutex::new(files),
            state: Mutex::new(State {
                config: Arc::new(config),
                revision: 0,
                secrets,
            }),
            rate_limiter: RateLimiter::default(),
        })
    }

    /// Loads a `-F` file.
    pub fn load_properties(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
        let result =
            credentials::read_text(path).and_then(|text| properties_file::parse_file(&text));
        result.with_context(|| path.display().to_string())
    }

    pub(in crate::kafka) fn get_config(&self) -> Arc<ClientConfig> {
        self.lock_state().config.clone()
    }

    #[cfg(test)]
    pub fn get_properties(&self) -> Vec<(String, String)> {
        self.get_config().get_librdkafka_properties()
    }

    /// Whether the mechanism is OAUTHBEARER, whose tokens kfresh supplies.
    pub fn uses_oauthbearer(&self) -> bool {
        self.get_config().get_token_cache().is_some()
    }

    /// Blocks while the token is renewed.
    pub fn get_token(&self) -> anyhow::Result<Token> {
        let config = self.get_config();
        config
            .get_token_cache()
            .context("no token source is configured")?
            .get_token()
    }

    /// Reloads changed files, and returns a number that increases with each successful reload.
    pub fn refresh_revision(&self) -> u64 {
        if let Ok(mut files) = self.files.try_lock()
            && files.refresh_files()
        {
            match ClientConfig::parse(&self.pairs, &mut files) {
                Ok((config, mut secrets)) => {
                    tracing::info!("reloaded the Kafka credentials");
                    let mut state = self.lock_state();
                    state.secrets.append(&mut secrets);
                    state
                        .secrets
                        .sort_by(|a, b| a.expose_secret().cmp(b.expose_secret()));
                    state
                        .secrets
                        .dedup_by(|a, b| a.expose_secret() == b.expose_secret());
                    state.config = Arc::new(config);
                    state.revision += 1;
                }
                Err(error) => tracing::warn!("keeping the old Kafka credentials: {error:#}"),
            }
        }
        self.lock_state().revision
    }

    /// Returns `text`, which comes from librdkafka or a broker, with every secret replaced.
    pub fn redact_line(&self, text: &str) -> String {
        let state = self.lock_state();
        let tokens = state
            .config
            .get_token_cache()
            .map(TokenCache::get_recent_tokens);
        let tokens = tokens.iter().flatten().map(|token| &token.value);
        redact_secrets(text, tokens.chain(&state.secrets))
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic under the lock")
    }
}

fn redact_secrets<'a>(text: &str, secrets: impl IntoIterator<Item = &'a SecretString>) -> String {
    let mut matches: Vec<&str> = (secrets.into_iter().map(ExposeSecret::expose_secret))
        .filter(|secret| secret.len() >= MIN_REDACTED_LENGTH && text.contains(secret))
        .collect();
    // One secret may be a prefix of another.
    matches.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    matches.into_iter().fold(text.to_owned(), |text, secret| {
        text.replace(secret, "[redacted]")
    })
}
