//! Loads and reloads `--web-config-file`, which has the format of Prometheus's exporter-toolkit.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::http::{HeaderMap, HeaderValue, header};
use serde::Deserialize;
use tokio::sync::watch;

use super::basic_auth::Users;
use super::tls::{TlsAcceptor, TlsServerConfig};
use crate::support::credentials::FileCache;
use crate::support::yaml::{Boolean, Document, Field, scalar_formats};

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default)]
struct WebConfigFile {
    tls_server_config: Option<TlsServerConfig>,
    basic_auth_users: Users,
    http_server_config: HttpServerConfig,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HttpServerConfig {
    /// Validated and ignored: clients fall back to HTTP/1.1.
    #[serde(rename = "http2")]
    _http2: Field<Boolean>,
    headers: ResponseHeaders,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseHeaders {
    #[serde(rename = "Content-Security-Policy")]
    security_policy: Field<HeaderText>,
    #[serde(rename = "Strict-Transport-Security")]
    transport_security: Field<HeaderText>,
    #[serde(rename = "X-Content-Type-Options")]
    content_type_options: Field<HeaderText>,
    #[serde(rename = "X-Frame-Options")]
    frame_options: Field<HeaderText>,
    #[serde(rename = "X-XSS-Protection")]
    xss_protection: Field<HeaderText>,
}

scalar_formats! {
    HeaderText: HeaderValue = |text| HeaderValue::from_str(text).map_err(|error| error.to_string());
}

impl ResponseHeaders {
    fn into_header_map(self) -> HeaderMap {
        [
            (header::CONTENT_SECURITY_POLICY, self.security_policy),
            (header::STRICT_TRANSPORT_SECURITY, self.transport_security),
            (header::X_CONTENT_TYPE_OPTIONS, self.content_type_options),
            (header::X_FRAME_OPTIONS, self.frame_options),
            (header::X_XSS_PROTECTION, self.xss_protection),
        ]
        .into_iter()
        .filter_map(|(name, field)| Some((name, field.get().filter(|value| !value.is_empty())?)))
        .collect()
    }
}

#[derive(Default)]
pub struct WebConfig {
    pub tls: Option<TlsAcceptor>,
    pub users: Users,
    pub headers: HeaderMap,
}

impl WebConfig {
    /// Whether TLS, client certificates and passwords are required, in that order.
    fn get_security_requirements(&self) -> [bool; 3] {
        let is_mutual = self
            .tls
            .as_ref()
            .is_some_and(TlsAcceptor::requires_certificate);
        [self.tls.is_some(), is_mutual, !self.users.is_empty()]
    }
}

pub struct WebConfigLoader {
    path: PathBuf,
    /// The contents of `path` and of the files that it refers to.
    files: FileCache,
}

impl WebConfigLoader {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.into(),
            files: FileCache::default(),
        }
    }

    pub fn load(&mut self) -> anyhow::Result<WebConfig> {
        let text = self.files.read_text(&self.path);
        let text = text.with_context(|| self.path.display().to_string())?;
        let document = Document::parse(&self.path, text)?;
        let file: WebConfigFile = document.get_root().deserialize();
        let directory = self.path.parent().unwrap_or(Path::new(""));
        let tls = file.tls_server_config.and_then(|config| {
            let mut sections = document.get_root().get_entries().into_iter();
            let section = sections.find(|section| section.key == "tls_server_config");
            let section = section.unwrap_or(document.get_root());
            let acceptor = TlsAcceptor::new(&config, directory, &mut self.files);
            acceptor
                .map_err(|error| section.add_error(format!("{error:#}")))
                .ok()
        });
        document.into_errors().into_result()?;
        Ok(WebConfig {
            tls,
            users: file.basic_auth_users,
            headers: file.http_server_config.headers.into_header_map(),
        })
    }

    /// Sends each valid change to `sender`, until the future is dropped.
    pub async fn watch_changes(mut self, sender: watch::Sender<Arc<WebConfig>>) {
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let sender = sender.clone();
            let task = tokio::task::spawn_blocking(move || {
                if let Err(error) = self.reload(&sender) {
                    tracing::warn!("keeping the old web config: {error:#}");
                }
                self
            });
            let Ok(loader) = task.await else { return };
            self = loader;
        }
    }

    fn reload(&mut self, sender: &watch::Sender<Arc<WebConfig>>) -> anyhow::Result<()> {
        if !self.files.refresh_files() {
            return Ok(());
        }
        let config = self.load()?;
        // A partially written file can be valid, and must not disable authentication.
        let old_protections = sender.borrow().get_security_requirements();
        ensure!(
            std::iter::zip(old_protections, config.get_security_requirements())
                .all(|(old, new)| new || !old),
            "disabling TLS, client certificates or passwords requires a restart"
        );
        sender.send_replace(Arc::new(config));
        tracing::info!("reloaded the web config");
        Ok(())
    }
}
