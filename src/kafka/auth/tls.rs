//! The admin client's TLS context.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslMode, SslOptions, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::verify::X509VerifyFlags;

use crate::support::credentials::Identity;

/// The TLS settings shared by the admin client and librdkafka.
pub struct TlsOptions {
    pub ca_certificates: Vec<X509>,
    /// A file or hashed directory of further CA certificates, which OpenSSL loads itself.
    pub ca_path: Option<PathBuf>,
    pub crl_path: Option<PathBuf>,
    pub identity: Option<Identity>,
    pub verifies_certificate: bool,
    pub verifies_host_name: bool,
    /// `cipher_list`, `curve_list` and `signature_algorithm_list` use OpenSSL's syntax.
    pub cipher_list: Option<String>,
    pub curve_list: Option<String>,
    pub signature_algorithm_list: Option<String>,
}

pub struct TlsConfig {
    context: SslContext,
    verifies_host_name: bool,
    /// DER certificates that are trusted even if they are not roots, as in a Java truststore. Empty
    /// if `ca_path` is set.
    pub trust_anchors: Arc<[Vec<u8>]>,
}

impl TlsConfig {
    pub fn new(options: &TlsOptions) -> anyhow::Result<Self> {
        // Unlike `SslConnector`, this does not trust the system's CA certificates.
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        context.set_options(SslOptions::NO_COMPRESSION | SslOptions::NO_SSLV3);
        context.set_mode(
            SslMode::ACCEPT_MOVING_WRITE_BUFFER
                | SslMode::ENABLE_PARTIAL_WRITE
                | SslMode::RELEASE_BUFFERS,
        );
        context.set_verify(match options.verifies_certificate {
            true => SslVerifyMode::PEER,
            false => SslVerifyMode::NONE,
        });
        for certificate in &options.ca_certificates {
            context.cert_store_mut().add_cert(certificate.clone())?;
        }
        let mut trust_anchors = Vec::new();
        match options.ca_path.as_deref() {
            Some(path) if path.is_dir() => context.load_verify_locations(None, Some(path)),
            Some(path) => context.load_verify_locations(Some(path), None),
            None => {
                let certificates = options.ca_certificates.iter();
                trust_anchors = certificates
                    .map(|certificate| certificate.to_der())
                    .collect::<Result<_, _>>()?;
                context
                    .verify_param_mut()
                    .set_flags(X509VerifyFlags::PARTIAL_CHAIN)
            }
        }
        .context("ssl.ca.location")?;
        if let Some(path) = &options.crl_path {
            context
                .load_verify_locations(Some(path), None)
                .context("ssl.crl.location")?;
            context
                .verify_param_mut()
                .set_flags(X509VerifyFlags::CRL_CHECK)?;
        }
        if let Some(Identity { chain, key }) = &options.identity {
            context.set_certificate(&chain[0])?;
            for certificate in &chain[1..] {
                context.add_extra_chain_cert(certificate.clone())?;
            }
            context.set_private_key(key)?;
        }
        // OpenSSL's errors can quote the value.
        if let Some(list) = &options.cipher_list {
            (context.set_cipher_list(list).ok())
                .context("ssl.cipher.suites: no cipher is supported")?;
        }
        if let Some(list) = &options.curve_list {
            (context.set_groups_list(list).ok())
                .context("ssl.curves.list: a curve is not supported")?;
        }
        if let Some(list) = &options.signature_algorithm_list {
            (context.set_sigalgs_list(list).ok())
                .context("ssl.sigalgs.list: an algorithm is not supported")?;
        }
        Ok(Self {
            context: context.build(),
            verifies_host_name: options.verifies_host_name,
            trust_anchors: trust_anchors.into(),
        })
    }

    pub fn create_session(&self, host: &str) -> Result<Ssl, ErrorStack> {
        let mut session = Ssl::new(&self.context)?;
        // A certificate names a fully qualified host without its trailing dot.
        let host = host.strip_suffix('.').unwrap_or(host);
        let ip_address = host.parse::<IpAddr>().ok();
        if ip_address.is_none() {
            session.set_hostname(host)?;
        }
        match ip_address {
            _ if !self.verifies_host_name => {}
            Some(ip_address) => session.param_mut().set_ip(ip_address)?,
            None => session.param_mut().set_host(host)?,
        }
        Ok(session)
    }
}
