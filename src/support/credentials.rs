//! Loads secrets, certificates and private keys for Kafka clients, HTTP clients and the HTTP
//! server.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Errors omit `path`, which may be a secret that was passed by mistake.
pub fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .context("cannot read the file")?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "the file is over 4 MiB"
    );
    Ok(bytes)
}

/// Reads a UTF-8 file, and strips its byte order mark and trailing newlines.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    decode_text(read_file(path)?)
}

fn decode_text(bytes: Vec<u8>) -> anyhow::Result<String> {
    let text = String::from_utf8(bytes).map_err(|_| anyhow!("the file is not UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

/// Fails unless `pem` contains at least one certificate.
pub fn parse_certificates(pem: &[u8]) -> anyhow::Result<Vec<X509>> {
    let certificates = X509::stack_from_pem(pem).unwrap_or_default();
    ensure!(!certificates.is_empty(), "found no valid PEM certificate");
    Ok(certificates)
}

pub fn parse_private_key(pem: &[u8], password: &str) -> anyhow::Result<PKey<Private>> {
    let mut encrypted = false;
    // Without a callback, OpenSSL prompts for the password on the terminal.
    let key = PKey::private_key_from_pem_callback(pem, |buffer| {
        encrypted = true;
        let length = password.len().min(buffer.len());
        buffer[..length].copy_from_slice(&password.as_bytes()[..length]);
        Ok(length)
    });
    match key {
        Ok(key) => Ok(key),
        Err(_) if !encrypted => bail!("found no valid PEM private key"),
        Err(_) if password.is_empty() => bail!("the private key is encrypted, and has no password"),
        Err(_) => bail!("the password does not decrypt the private key"),
    }
}

pub fn parse_pkcs12(der: &[u8], password: &str) -> anyhow::Result<ParsedPkcs12_2> {
    // Java 8 and OpenSSL 1 encrypt the certificates with RC2.
    let _legacy = Provider::try_load(None, "legacy", true);
    let store = Pkcs12::from_der(der).map_err(|_| anyhow!("the file is neither PKCS12 nor PEM"))?;
    ensure!(!password.contains('\0'), "the password contains a NUL byte");
    let result = store.parse2(password);
    result.map_err(|_| anyhow!("the store's password is missing or wrong"))
}

/// A certificate chain and the private key of its leaf.
pub struct Identity {
    /// The certificate chain, leaf first. Never empty.
    pub chain: Vec<X509>,
    pub key: PKey<Private>,
}

impl Identity {
    pub fn new(chain: Vec<X509>, key: PKey<Private>) -> anyhow::Result<Self> {
        let leaf = chain.first().context("found no certificate")?;
        ensure!(
            leaf.public_key()?.public_eq(&key),
            "the private key does not belong to the certificate"
        );
        Ok(Self { chain, key })
    }
}

/// Caches file contents by path, to detect changes.
#[derive(Default)]
pub struct FileCache(BTreeMap<PathBuf, Result<Vec<u8>, String>>);

impl FileCache {
    /// Returns the contents of `path` cached by the first read or the latest `refresh_files`.
    pub fn read_file(&mut self, path: impl AsRef<Path>) -> anyhow::Result<Vec<u8>> {
        let cached = self.0.entry(path.as_ref().into());
        let contents = cached.or_insert_with_key(|path| Self::try_read_file(path));
        contents.clone().map_err(anyhow::Error::msg)
    }

    pub fn read_text(&mut self, path: impl AsRef<Path>) -> anyhow::Result<String> {
        decode_text(self.read_file(path)?)
    }

    /// Rereads every cached regular file. Returns true if any changed.
    pub fn refresh_files(&mut self) -> bool {
        let mut changed = false;
        // A pipe, such as the shell's `<(...)`, can be read only once.
        for (path, cached) in self.0.iter_mut().filter(|(path, _)| path.is_file()) {
            let contents = Self::try_read_file(path);
            changed |= contents != *cached;
            *cached = contents;
        }
        changed
    }

    fn try_read_file(path: &Path) -> Result<Vec<u8>, String> {
        read_file(path).map_err(|error| format!("{error:#}"))
    }
}
