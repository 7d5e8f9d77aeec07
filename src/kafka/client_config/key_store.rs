//! Loads CA certificates and the client's identity from PEM, DER, PKCS12 and JKS.

use anyhow::{Context, bail, ensure};
use openssl::pkcs12::ParsedPkcs12_2;
use openssl::x509::X509;

use super::jks::JavaKeyStore;
use super::properties::{Properties, Property};
use crate::support::credentials::{self, FileCache, Identity};

/// Takes the CA certificates that are configured under `prefix`, which is `ssl` or `https`.
pub fn take_ca_certificates(
    properties: &mut Properties,
    files: &mut FileCache,
    prefix: &str,
) -> anyhow::Result<Vec<X509>> {
    let mut take = |name| properties.take(&format!("{prefix}.{name}"));
    let password = take("truststore.password");
    let password = password.as_ref().map(Property::expose_value);
    let mut certificates = Vec::new();
    if let Some(inline) = take("ca.pem") {
        certificates =
            inline.parse_value(|text| credentials::parse_certificates(&restore_pem_lines(text)))?;
    }
    if let Some(location) =
        take("ca.location").filter(|location| location.expose_value() != "probe")
    {
        certificates.extend(
            location.parse_value(|path| parse_truststore(&files.read_file(path)?, password))?,
        );
    }
    Ok(certificates)
}

fn parse_truststore(store: &[u8], password: Option<&str>) -> anyhow::Result<Vec<X509>> {
    let certificates = if let Some(store) = JavaKeyStore::parse(store, password)? {
        store.into_trusted_certificates()
    } else if is_pem(store) {
        credentials::parse_certificates(store)?
    } else if let Ok(certificate) = X509::from_der(store) {
        vec![certificate]
    } else {
        take_pkcs12_certificates(&mut credentials::parse_pkcs12(
            store,
            password.unwrap_or(""),
        )?)
    };
    ensure!(
        !certificates.is_empty(),
        "the store contains no certificate"
    );
    Ok(certificates)
}

pub fn take_identity(
    properties: &mut Properties,
    files: &mut FileCache,
) -> anyhow::Result<Option<Identity>> {
    let passwords = ["ssl.keystore.password", "ssl.key.password"].map(|key| properties.take(key));
    let [store_password, key_password] = passwords
        .each_ref()
        .map(|password| password.as_ref().map(Property::expose_value));
    let store = properties.take("ssl.keystore.location");
    let certificate = take_pem(properties, files, "ssl.certificate")?;
    let key = take_pem(properties, files, "ssl.key")?;
    let identity = match (store, certificate, key) {
        (None, None, None) => return Ok(None),
        (Some(store), None, None) => store.parse_value(|path| {
            parse_keystore(&files.read_file(path)?, store_password, key_password)
        })?,
        (None, Some((certificate, chain_pem)), Some((key, key_pem))) => {
            let chain = certificate.parse_value(|_| credentials::parse_certificates(&chain_pem))?;
            let password = key_password.unwrap_or("");
            key.parse_value(|_| {
                Identity::new(chain, credentials::parse_private_key(&key_pem, password)?)
            })?
        }
        (Some(_), Some((other, _)), _) | (Some(_), _, Some((other, _))) => {
            bail!("set ssl.keystore.location or {}, not both", other.name)
        }
        (None, Some((certificate, _)), None) => {
            bail!("{} needs ssl.key.location", certificate.name)
        }
        (None, None, Some((key, _))) => bail!("{} needs ssl.certificate.location", key.name),
    };
    Ok(Some(identity))
}

fn parse_keystore(
    store: &[u8],
    store_password: Option<&str>,
    key_password: Option<&str>,
) -> anyhow::Result<Identity> {
    if let Some(store) = JavaKeyStore::parse(store, store_password)? {
        return store.into_identity(key_password.or(store_password).unwrap_or(""));
    }
    if is_pem(store) {
        let key = credentials::parse_private_key(store, key_password.unwrap_or(""))?;
        return Identity::new(credentials::parse_certificates(store)?, key);
    }
    let mut store =
        credentials::parse_pkcs12(store, store_password.or(key_password).unwrap_or(""))?;
    let chain = take_pkcs12_certificates(&mut store);
    Identity::new(
        chain,
        store.pkey.context("the store contains no private key")?,
    )
}

/// Takes `PREFIX.pem`, or the contents of the file at `PREFIX.location`.
fn take_pem(
    properties: &mut Properties,
    files: &mut FileCache,
    prefix: &str,
) -> anyhow::Result<Option<(Property, Vec<u8>)>> {
    let inline = properties.take(&format!("{prefix}.pem"));
    let (pem, property) = match (inline, properties.take(&format!("{prefix}.location"))) {
        (None, None) => return Ok(None),
        (Some(inline), None) => (restore_pem_lines(inline.expose_value()), inline),
        (None, Some(file)) => (file.parse_value(|path| files.read_file(path))?, file),
        (Some(inline), Some(file)) => bail!("set {} or {}, not both", inline.name, file.name),
    };
    Ok(Some((property, pem)))
}

/// Takes the certificates of `store`, with the leaf certificate, if any, first.
fn take_pkcs12_certificates(store: &mut ParsedPkcs12_2) -> Vec<X509> {
    store
        .cert
        .take()
        .into_iter()
        .chain(store.ca.take().into_iter().flatten())
        .collect()
}

fn is_pem(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, b"-----BEGIN ").is_some()
}

/// Restores the line breaks that a PEM value loses in a properties file.
fn restore_pem_lines(text: &str) -> Vec<u8> {
    let text = text.replace("\\n", "\n");
    let mut pem = String::new();
    for part in text.split("-----").map(str::trim) {
        if part.starts_with("BEGIN ") || part.starts_with("END ") {
            pem += &format!("-----{part}-----\n");
        } else if part.contains(':') {
            // The headers of a traditional encrypted key need their own layout.
            pem += &format!("{part}\n");
        } else {
            let base64: Vec<char> = part.chars().filter(|c| !c.is_whitespace()).collect();
            for line in base64.chunks(64) {
                pem.extend(line.iter().chain(&['\n']));
            }
        }
    }
    pem.into_bytes()
}
