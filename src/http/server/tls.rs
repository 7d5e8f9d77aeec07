//! Builds the TLS acceptor from `tls_server_config`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::{Context, bail, ensure};
use openssl::ssl::{
    Ssl, SslAcceptor, SslAcceptorBuilder, SslMethod, SslOptions, SslVerifyMode, SslVersion,
};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{GeneralNameRef, X509};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use crate::support::credentials::{self, FileCache, Identity};
use crate::support::yaml::{Boolean, Field, List, Text, scalar_formats};

const REQUIRE_CERTIFICATE: SslVerifyMode =
    SslVerifyMode::PEER.union(SslVerifyMode::FAIL_IF_NO_PEER_CERT);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TlsServerConfig {
    cert: Option<SecretString>,
    cert_file: Option<PathBuf>,
    key: Option<SecretString>,
    key_file: Option<PathBuf>,
    client_ca: Option<SecretString>,
    client_ca_file: Option<PathBuf>,
    client_auth_type: Field<ClientAuthType>,
    client_allowed_sans: Field<List<Text>>,
    min_version: Field<TlsVersion>,
    max_version: Field<TlsVersion>,
    prefer_server_cipher_suites: Field<Boolean>,
    cipher_suites: Field<List<Text>>,
    curve_preferences: Field<List<Text>>,
}

scalar_formats! {
    ClientAuthType: SslVerifyMode = parse_client_auth_type;
    TlsVersion: SslVersion = parse_tls_version;
}

pub struct TlsAcceptor {
    acceptor: SslAcceptor,
    /// If empty, any subject alternative name is allowed.
    allowed_sans: Vec<String>,
}

impl TlsAcceptor {
    /// Relative paths in `config` are resolved against `directory`.
    pub fn new(
        config: &TlsServerConfig,
        directory: &Path,
        files: &mut FileCache,
    ) -> anyhow::Result<Self> {
        let mut load_pem = |key: &str, inline: &Option<SecretString>, path: &Option<PathBuf>| {
            let pem = match (inline, path) {
                (Some(_), Some(_)) => bail!("set {key} or {key}_file, not both"),
                (Some(text), None) => text.expose_secret().into(),
                (None, Some(path)) => files
                    .read_file(directory.join(path))
                    .context(format!("{key}_file"))?,
                (None, None) => return Ok(None),
            };
            Ok(Some(SecretSlice::<u8>::from(pem)))
        };
        let certificate = load_pem("cert", &config.cert, &config.cert_file)?;
        let key = load_pem("key", &config.key, &config.key_file)?;
        let client_ca = load_pem("client_ca", &config.client_ca, &config.client_ca_file)?;

        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        configure_protocol(&mut acceptor, config)?;
        let certificate = certificate.context("cert_file is missing")?;
        let key = key.context("key_file is missing")?;
        let Identity { chain, key } = Identity::new(
            credentials::parse_certificates(certificate.expose_secret()).context("cert_file")?,
            credentials::parse_private_key(key.expose_secret(), "").context("key_file")?,
        )?;
        acceptor.set_certificate(&chain[0])?;
        acceptor.set_private_key(&key)?;
        for issuer in chain.into_iter().skip(1) {
            acceptor.add_extra_chain_cert(issuer)?;
        }
        let mode = config.client_auth_type.get().unwrap_or(SslVerifyMode::NONE);
        let allowed_sans = config.client_allowed_sans.get().unwrap_or_default();
        match (client_ca, mode == SslVerifyMode::NONE) {
            (None, true) => {}
            (None, false) => bail!("this client_auth_type needs client_ca_file"),
            (Some(_), true) => bail!("client_ca_file has no effect without client_auth_type"),
            (Some(pem), false) => {
                let ca_certificates = credentials::parse_certificates(pem.expose_secret())
                    .context("client_ca_file")?;
                configure_client_verification(&mut acceptor, ca_certificates, mode)?;
            }
        }
        ensure!(
            allowed_sans.is_empty() || mode == REQUIRE_CERTIFICATE,
            "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert"
        );
        Ok(Self {
            acceptor: acceptor.build(),
            allowed_sans,
        })
    }

    pub fn requires_certificate(&self) -> bool {
        self.acceptor.context().verify_mode() == REQUIRE_CERTIFICATE
    }

    pub async fn accept(&self, stream: TcpStream) -> anyhow::Result<SslStream<TcpStream>> {
        let mut stream = SslStream::new(Ssl::new(self.acceptor.context())?, stream)?;
        Pin::new(&mut stream).accept().await?;
        let names = stream
            .ssl()
            .peer_certificate()
            .and_then(|peer| peer.subject_alt_names());
        let mut names = names.iter().flatten().filter_map(format_san);
        ensure!(
            self.allowed_sans.is_empty() || names.any(|name| self.allowed_sans.contains(&name)),
            "the client certificate has no name in client_allowed_sans"
        );
        Ok(stream)
    }
}

fn configure_client_verification(
    acceptor: &mut SslAcceptorBuilder,
    ca_certificates: Vec<X509>,
    mode: SslVerifyMode,
) -> anyhow::Result<()> {
    let mut store = X509StoreBuilder::new()?;
    for certificate in ca_certificates {
        acceptor.add_client_ca(&certificate)?;
        store.add_cert(certificate)?;
    }
    acceptor.set_verify_cert_store(store.build())?;
    acceptor.set_verify(mode);
    // Without a session id context, OpenSSL rejects every session resumption.
    Ok(acceptor.set_session_id_context(b"kfresh")?)
}

fn configure_protocol(
    acceptor: &mut SslAcceptorBuilder,
    config: &TlsServerConfig,
) -> anyhow::Result<()> {
    let (min, max) = (config.min_version.get(), config.max_version.get());
    let join = |list: &Field<List<Text>>| list.get().unwrap_or_default().join(":");
    let ciphers = join(&config.cipher_suites);
    let curves = join(&config.curve_preferences).replace("CurveP", "P-");
    ensure!(
        (min, max) != (Some(SslVersion::TLS1_3), Some(SslVersion::TLS1_2)),
        "min_version is above max_version"
    );
    acceptor.set_min_proto_version(min.or(Some(SslVersion::TLS1_2)))?;
    acceptor.set_max_proto_version(max)?;
    if config.prefer_server_cipher_suites.get() != Some(false) {
        acceptor.set_options(SslOptions::CIPHER_SERVER_PREFERENCE);
    }
    // As in Go, cipher_suites applies only to TLS 1.2.
    if !ciphers.is_empty() && min != Some(SslVersion::TLS1_3) {
        let is_valid = !ciphers.contains('\0') && acceptor.set_cipher_list(&ciphers).is_ok();
        ensure!(is_valid, "cipher_suites names no suite of TLS 1.2");
    }
    if !curves.is_empty() {
        let is_valid = !curves.contains('\0') && acceptor.set_groups_list(&curves).is_ok();
        ensure!(is_valid, "curve_preferences names an unknown curve");
    }
    Ok(())
}

fn parse_tls_version(name: &str) -> Result<SslVersion, String> {
    match name {
        "TLS12" => Ok(SslVersion::TLS1_2),
        "TLS13" => Ok(SslVersion::TLS1_3),
        _ => Err("expected TLS12 or TLS13".into()),
    }
}

/// Rejects Go's `RequestClientCert` and `RequireAnyClientCert`, which do not verify certificates.
fn parse_client_auth_type(name: &str) -> Result<SslVerifyMode, String> {
    match name {
        "" | "NoClientCert" => Ok(SslVerifyMode::NONE),
        "VerifyClientCertIfGiven" => Ok(SslVerifyMode::PEER),
        "RequireAndVerifyClientCert" => Ok(REQUIRE_CERTIFICATE),
        _ => Err(
            "expected RequireAndVerifyClientCert, VerifyClientCertIfGiven or NoClientCert".into(),
        ),
    }
}

fn format_san(name: &GeneralNameRef) -> Option<String> {
    let Some(octets) = name.ipaddress() else {
        return name
            .dnsname()
            .or(name.uri())
            .or(name.email())
            .map(String::from);
    };
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    let address = v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from));
    address.ok().map(|address| address.to_string())
}
