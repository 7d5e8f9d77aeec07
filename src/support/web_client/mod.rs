//! The HTTP client for OAuth tokens, schemas and the API of another kfresh process.

mod proxy;
mod url;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use openssl::x509::X509;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsProvider};

use crate::support::credentials::{self, Identity};
pub use proxy::BypassProxy;
pub use url::Url;

/// Paths of PEM files. The default uses the system trust store and no client certificate.
#[derive(Debug, Clone, Copy, Default)]
pub struct TlsFiles<'a> {
    /// CA certificates that replace the system trust store.
    pub ca_file: Option<&'a Path>,
    pub cert_file: Option<&'a Path>,
    /// The private key file. Defaults to `cert_file`.
    pub key_file: Option<&'a Path>,
}

/// `timeout` covers each request including its body. A 4xx or 5xx response is `Ok`.
pub fn build_agent(tls: TlsFiles, timeout: Duration) -> anyhow::Result<ureq::Agent> {
    let ca_certificates = tls
        .ca_file
        .map(|path| load_file(path, credentials::parse_certificates));
    let identity = match (tls.cert_file, tls.key_file) {
        (None, None) => None,
        (None, Some(key)) => bail!("{}: a client key needs its certificate", key.display()),
        (Some(cert), key) => {
            let chain = load_file(cert, credentials::parse_certificates)?;
            Some(load_file(key.unwrap_or(cert), |pem| {
                Identity::new(chain, credentials::parse_private_key(pem, "")?)
            })?)
        }
    };
    build_agent_with_certificates(ca_certificates.transpose()?, identity, timeout)
}

/// Like [`build_agent`], with `ca_certificates` and `identity` already loaded.
pub fn build_agent_with_certificates(
    ca_certificates: Option<Vec<X509>>,
    identity: Option<Identity>,
    timeout: Duration,
) -> anyhow::Result<ureq::Agent> {
    let roots = match ca_certificates {
        Some(ca_certificates) => {
            RootCerts::new_with_certs(&convert_certificates(&ca_certificates)?)
        }
        None => RootCerts::PlatformVerifier,
    };
    let mut tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(roots);
    if let Some(Identity { chain, key }) = identity {
        let key = PrivateKey::from_pem(&key.private_key_to_pem_pkcs8()?)?;
        tls = tls.client_cert(Some(ClientCert::new_with_certs(
            &convert_certificates(&chain)?,
            key,
        )));
    }
    let tls = tls.build();
    let configure = || {
        ureq::Agent::config_builder()
            .tls_config(tls.clone())
            .http_status_as_error(false)
            .user_agent(concat!("kfresh/", env!("CARGO_PKG_VERSION")))
            // `ProxySelector` handles proxies and redirects, since ureq ignores the scheme when it
            // selects a proxy.
            .proxy(None)
            .max_redirects(0)
    };
    let selector = proxy::ProxySelector {
        agent: configure().build().into(),
        timeout,
    };
    Ok(configure().middleware(selector).build().into())
}

fn load_file<T>(path: &Path, parse: impl FnOnce(&[u8]) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let parsed = credentials::read_file(path).and_then(|pem| parse(&pem));
    parsed.with_context(|| path.display().to_string())
}

fn convert_certificates(certificates: &[X509]) -> anyhow::Result<Vec<Certificate<'static>>> {
    let convert = |cert: &X509| Ok(Certificate::from_der(&cert.to_der()?).to_owned());
    certificates.iter().map(convert).collect()
}
