//! Per-test X.509 certificates. The library's unit tests also include this file.

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

pub struct CertifiedKey {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl CertifiedKey {
    pub fn create_ca(name: &str) -> Self {
        create_certificate(name, None, None).unwrap()
    }

    /// Issues a leaf certificate valid for `name` and 127.0.0.1.
    pub fn issue_certificate(&self, name: &str) -> Self {
        self.issue_ip_certificate(name, "127.0.0.1")
    }

    pub fn issue_ip_certificate(&self, name: &str, ip: &str) -> Self {
        create_certificate(name, Some(self), Some(ip)).unwrap()
    }

    pub fn issue_intermediate_certificate(&self, name: &str) -> Self {
        create_certificate(name, Some(self), None).unwrap()
    }

    pub fn to_pem(&self) -> String {
        String::from_utf8(self.certificate.to_pem().unwrap()).unwrap()
    }

    pub fn to_key_pem(&self) -> String {
        String::from_utf8(self.key.private_key_to_pem_pkcs8().unwrap()).unwrap()
    }

    pub fn to_pkcs12(&self, password: &str) -> Vec<u8> {
        let mut store = Pkcs12::builder();
        store.name("client").cert(&self.certificate).pkey(&self.key);
        store.build2(password).unwrap().to_der().unwrap()
    }
}

/// Without `ip`, the result is a CA certificate.
fn create_certificate(
    name: &str,
    issuer: Option<&CertifiedKey>,
    ip: Option<&str>,
) -> anyhow::Result<CertifiedKey> {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    let key = PKey::from_ec_key(EcKey::generate(&curve)?)?;
    let mut subject = X509Name::builder()?;
    subject.append_entry_by_text("CN", name)?;
    let subject = subject.build();
    let mut builder = X509::builder()?;
    builder.set_version(2)?;
    builder.set_serial_number(&*BigNum::from_u32(fastrand::u32(1..))?.to_asn1_integer()?)?;
    builder.set_subject_name(&subject)?;
    builder.set_issuer_name(issuer.map_or(&subject, |issuer| issuer.certificate.subject_name()))?;
    builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
    builder.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    builder.set_pubkey(&key)?;
    let extension = match ip {
        None => BasicConstraints::new().critical().ca().build()?,
        Some(ip) => {
            let context = builder.x509v3_context(None, None);
            SubjectAlternativeName::new()
                .dns(name)
                .ip(ip)
                .build(&context)?
        }
    };
    builder.append_extension(extension)?;
    builder.sign(
        issuer.map_or(&key, |issuer| &issuer.key),
        MessageDigest::sha256(),
    )?;
    let certificate = builder.build();
    Ok(CertifiedKey { certificate, key })
}
