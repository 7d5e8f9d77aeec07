//! Verifies basic auth passwords against bcrypt hashes, without blocking other requests.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use headers::Authorization;
use headers::authorization::Basic;
use openssl::{memcmp, sha::sha256};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use tokio::sync::Semaphore;

use crate::support::yaml::deserialize_scalar;

/// One bcrypt verification at a time, so that wrong passwords use at most one core.
static BCRYPT_PERMITS: Semaphore = Semaphore::const_new(1);

/// `basic_auth_users`. If it is empty, every request is authorized.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Users(BTreeMap<String, User>);

struct User {
    bcrypt_hash: SecretString,
    /// The SHA-256 digest of the password, cached after bcrypt has verified it.
    verified_digest: OnceLock<[u8; 32]>,
}

impl<'de> Deserialize<'de> for User {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hash = deserialize_scalar(deserializer, |text| {
            match text.parse::<bcrypt::HashParts>() {
                Ok(_) => Ok(text.into()),
                Err(_) => Err("expected a bcrypt hash, as from `htpasswd -nBC 10 NAME`".into()),
            }
        });
        Ok(Self {
            // The error is already recorded and fails the load. Continue to report any others.
            bcrypt_hash: hash.unwrap_or_default(),
            verified_digest: OnceLock::new(),
        })
    }
}

impl Users {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub async fn is_authorized(&self, credentials: Option<Authorization<Basic>>) -> bool {
        let Some(first_user) = self.0.values().next() else {
            return true;
        };
        let Some(credentials) = credentials else {
            return false;
        };
        let user = self.0.get(credentials.username());
        let digest = sha256(credentials.password().as_bytes());
        let is_cached = || {
            let verified = user.and_then(|user| user.verified_digest.get());
            verified.is_some_and(|verified| memcmp::eq(verified, &digest))
        };
        if is_cached() {
            return true;
        }
        let permit = BCRYPT_PERMITS.acquire().await;
        if is_cached() {
            return true;
        }
        // Rejecting an unknown user takes as long as rejecting a wrong password.
        let hash = user.unwrap_or(first_user).bcrypt_hash.clone();
        let verification = tokio::task::spawn_blocking(move || {
            // The task owns the permit, because it keeps running if the client disconnects.
            let _permit = permit;
            bcrypt::verify(credentials.password(), hash.expose_secret())
        });
        let (Ok(Ok(true)), Some(user)) = (verification.await, user) else {
            return false;
        };
        user.verified_digest.get_or_init(|| digest);
        true
    }
}
