//! Parses the TLS properties for the admin client, and rewrites them as PEM text for librdkafka.

use std::path::{Path, PathBuf};

use anyhow::Context;
use openssl::x509::X509;

use super::key_store::{take_ca_certificates, take_identity};
use super::properties::Properties;
use crate::kafka::auth::{TlsConfig, TlsOptions};
use crate::support::credentials::{FileCache, Identity};

pub fn parse_tls_config(
    properties: &mut Properties,
    files: &mut FileCache,
    is_enabled: bool,
) -> anyhow::Result<Option<TlsConfig>> {
    if !is_enabled {
        properties.remove_prefix("ssl.");
        return Ok(None);
    }
    let location = properties.get("ssl.ca.location");
    let probes_system = location == Some("probe");
    let mut ca_path = location.map(PathBuf::from).filter(|path| path.is_dir());
    if ca_path.is_some() {
        properties.take("ssl.ca.location");
    }
    let ca_certificates = take_ca_certificates(properties, files, "ssl")?;
    if probes_system || ca_path.is_none() && ca_certificates.is_empty() {
        // The linked OpenSSL is not configured with this system's CA certificate path.
        let system = openssl_probe::probe();
        let path = system.cert_file.or(system.cert_dir.into_iter().next());
        ca_path = Some(path.context("this system has no CA certificates; set ssl.ca.location")?);
    }
    let get_string = |properties: &Properties, key| properties.get(key).map(str::to_owned);
    let options = TlsOptions {
        ca_certificates,
        ca_path,
        crl_path: properties.get("ssl.crl.location").map(PathBuf::from),
        identity: take_identity(properties, files)?,
        verifies_certificate: properties.get_bool("enable.ssl.certificate.verification")
            != Some(false),
        verifies_host_name: !properties.has_value("ssl.endpoint.identification.algorithm", "none"),
        cipher_list: properties
            .take_string("ssl.cipher.suites")
            .and_then(translate_cipher_suites),
        curve_list: get_string(properties, "ssl.curves.list"),
        signature_algorithm_list: get_string(properties, "ssl.sigalgs.list"),
    };
    if let Some(path) = &options.crl_path {
        files.read_file(path).context("ssl.crl.location")?;
    }
    set_librdkafka_properties(properties, &options)?;
    TlsConfig::new(&options).map(Some)
}

fn set_librdkafka_properties(
    properties: &mut Properties,
    options: &TlsOptions,
) -> anyhow::Result<()> {
    if !options.ca_certificates.is_empty() {
        properties.set("ssl.ca.pem", encode_pem(&options.ca_certificates)?);
    }
    if let Some(path) = options.ca_path.as_deref().map(Path::to_string_lossy) {
        properties.set("ssl.ca.location", &*path);
    }
    if let Some(Identity { chain, key }) = &options.identity {
        properties.set("ssl.certificate.pem", encode_pem(chain)?);
        properties.set(
            "ssl.key.pem",
            String::from_utf8(key.private_key_to_pem_pkcs8()?)?,
        );
    }
    if let Some(list) = &options.cipher_list {
        properties.set("ssl.cipher.suites", list.as_str());
    }
    Ok(())
}

/// Translates Java's IANA names to OpenSSL's. librdkafka cannot restrict TLS 1.3 suites, so their
/// names are dropped, and a list of only those gives `None`.
fn translate_cipher_suites(list: String) -> Option<String> {
    let names = list.split([',', ':', ' ']).filter_map(|name| match name {
        "" | "TLS_EMPTY_RENEGOTIATION_INFO_SCSV" => None,
        _ if name.starts_with("TLS_") && name.contains("_WITH_") => {
            Some(openssl::ssl::cipher_name(name))
        }
        _ if name.starts_with("TLS_") => None,
        _ => Some(name),
    });
    Some(Vec::from_iter(names).join(":")).filter(|list| !list.is_empty())
}

fn encode_pem(certificates: &[X509]) -> anyhow::Result<String> {
    let encode = |certificate: &X509| Ok(String::from_utf8(certificate.to_pem()?)?);
    certificates.iter().map(encode).collect()
}
