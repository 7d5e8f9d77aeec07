//! Parses Java's JKS and JCEKS stores, as `sun.security.provider.JavaKeyStore` writes them.

use anyhow::{Context, bail, ensure};
use bytes::Buf;
use openssl::pkey::PKey;
use openssl::sha::sha1;
use openssl::x509::X509;
use secrecy::zeroize::Zeroizing;

use crate::support::credentials::Identity;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];
const PRIVATE_KEY_TAG: u32 = 1;
const TRUSTED_CERTIFICATE_TAG: u32 = 2;
const DIGEST_SIZE: usize = 20;
/// A constant that the format mixes into the store's digest.
const DIGEST_SALT: &[u8] = b"Mighty Aphrodite";
/// The DER AlgorithmIdentifier of JKS key protection (1.3.6.1.4.1.42.2.17.1.1), without parameters.
const KEY_PROTECTOR_OID: &[u8] = b"\x06\x0a\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01";
const CONVERSION_ADVICE: &str = "convert the store with: keytool -importkeystore -srckeystore \
    STORE.jks -destkeystore STORE.p12 -deststoretype PKCS12";

#[derive(Default)]
pub struct JavaKeyStore<'a> {
    trusted_certificates: Vec<X509>,
    /// Each EncryptedPrivateKeyInfo with its certificate chain.
    private_keys: Vec<(&'a [u8], Vec<X509>)>,
}

impl<'a> JavaKeyStore<'a> {
    /// Returns `None` for another format. As in Java, integrity is checked only with a `password`.
    pub fn parse(bytes: &'a [u8], password: Option<&str>) -> anyhow::Result<Option<Self>> {
        if !bytes.starts_with(&JKS_MAGIC) && !bytes.starts_with(&JCEKS_MAGIC) {
            return Ok(None);
        }
        let (content, digest) = bytes
            .split_last_chunk::<DIGEST_SIZE>()
            .context("the JKS store is truncated")?;
        ensure!(
            password.is_none_or(
                |password| hash_with_password(password, &[DIGEST_SALT, content]) == *digest
            ),
            "the store's password is wrong, or the store is corrupt"
        );
        let store = Self::parse_entries(content).with_context(|| {
            format!("the JKS store is corrupt or has a secret key; {CONVERSION_ADVICE}")
        })?;
        Ok(Some(store))
    }

    fn parse_entries(mut content: &'a [u8]) -> Option<Self> {
        let input = &mut content;
        let (_magic, version) = (input.try_get_u32().ok()?, input.try_get_u32().ok()?);
        let read_certificate = |input: &mut &'a [u8]| {
            if version >= 2 {
                let _certificate_type = read_field(input, 2)?;
            }
            X509::from_der(read_field(input, 4)?).ok()
        };
        let mut store = Self::default();
        for _ in 0..input.try_get_u32().ok()? {
            let tag = input.try_get_u32().ok()?;
            let (_alias, _created_at) = (read_field(input, 2)?, input.try_get_u64().ok()?);
            match tag {
                TRUSTED_CERTIFICATE_TAG => {
                    store.trusted_certificates.push(read_certificate(input)?)
                }
                PRIVATE_KEY_TAG => {
                    let key = read_field(input, 4)?;
                    let chain = (0..input.try_get_u32().ok()?).map(|_| read_certificate(input));
                    store
                        .private_keys
                        .push((key, chain.collect::<Option<_>>()?));
                }
                _ => return None,
            }
        }
        Some(store)
    }

    /// As in Java, this includes the first certificate of each key's chain.
    pub fn into_trusted_certificates(mut self) -> Vec<X509> {
        let leaves = self
            .private_keys
            .into_iter()
            .filter_map(|(_, chain)| chain.into_iter().next());
        self.trusted_certificates.extend(leaves);
        self.trusted_certificates
    }

    pub fn into_identity(mut self, key_password: &str) -> anyhow::Result<Identity> {
        let key_count = self.private_keys.len();
        ensure!(
            key_count == 1,
            "the store has {key_count} private keys (expected 1)"
        );
        let (key_info, chain) = self.private_keys.remove(0);
        let Some(protected_key) = parse_key_info(key_info) else {
            bail!("the private key is not in JKS format; {CONVERSION_ADVICE}");
        };
        let key = decrypt_key(protected_key, key_password)
            .context("the password does not decrypt the private key")?;
        Identity::new(chain, PKey::private_key_from_pkcs8(&key)?)
    }
}

/// Reads a field that has a big-endian length prefix of `prefix_size` bytes.
fn read_field<'a>(input: &mut &'a [u8], prefix_size: usize) -> Option<&'a [u8]> {
    let length = input.try_get_uint(prefix_size).ok()?;
    input.split_off(..usize::try_from(length).ok()?)
}

/// Returns the contents of the next DER value.
fn read_der_value<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let _tag = input.try_get_u8().ok()?;
    match *input.first()? {
        ..=0x7f => read_field(input, 1),
        0x81..=0x84 => {
            let prefix_size = input.get_u8() & 0x7f;
            read_field(input, prefix_size.into())
        }
        _ => None,
    }
}

/// Returns the encrypted data of an EncryptedPrivateKeyInfo that uses JKS key protection.
fn parse_key_info(mut key_info: &[u8]) -> Option<&[u8]> {
    let mut fields = read_der_value(&mut key_info)?;
    read_der_value(&mut fields)?.strip_prefix(KEY_PROTECTOR_OID)?;
    read_der_value(&mut fields)
}

/// `protected_key` is a salt, the key XORed with a chain of SHA-1 digests, and a checksum.
fn decrypt_key(protected_key: &[u8], password: &str) -> Option<Zeroizing<Vec<u8>>> {
    let (&(mut key_stream), rest) = protected_key.split_first_chunk::<DIGEST_SIZE>()?;
    let (encrypted, checksum) = rest.split_last_chunk::<DIGEST_SIZE>()?;
    let mut key = Zeroizing::new(Vec::with_capacity(encrypted.len()));
    for block in encrypted.chunks(DIGEST_SIZE) {
        key_stream = hash_with_password(password, &[&key_stream]);
        key.extend(block.iter().zip(key_stream).map(|(byte, mask)| byte ^ mask));
    }
    (hash_with_password(password, &[&key]) == *checksum).then_some(key)
}

fn hash_with_password(password: &str, parts: &[&[u8]]) -> [u8; DIGEST_SIZE] {
    let password = password.encode_utf16().flat_map(u16::to_be_bytes);
    sha1(&Zeroizing::new(Vec::from_iter(
        password.chain(parts.iter().copied().flatten().copied()),
    )))
}
