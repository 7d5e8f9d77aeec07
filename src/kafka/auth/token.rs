//! An OAUTHBEARER token.

use std::time::Duration;

use anyhow::ensure;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::SecretString;

use crate::model::Timestamp;
use crate::support::clock;

pub const TOKEN_FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The lifetime of a token that has no expiry time.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);
/// The token lifetime limit. A larger value could overflow librdkafka's microsecond timestamps.
const MAX_LIFETIME: Duration = Duration::from_secs(86_400);

#[derive(Clone)]
pub struct Token {
    pub value: SecretString,
    pub principal: String,
    pub expires: Timestamp,
    pub extensions: Vec<(String, SecretString)>,
}

impl Token {
    /// Parses a JWT or an opaque token. Only the broker verifies it.
    pub(super) fn parse(value: &str, expires: Option<Timestamp>) -> anyhow::Result<Self> {
        ensure!(
            !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_graphic()),
            "the token must be printable ASCII without whitespace"
        );
        let claims: Option<serde_json::Value> = value.split('.').nth(1).and_then(|payload| {
            let json = URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?;
            serde_json::from_slice(&json).ok()
        });
        let claims = claims.unwrap_or_default();
        let claimed_expiry = claims["exp"]
            .as_f64()
            .map(|seconds| Timestamp((seconds * 1000.0) as i64));
        let now = clock::read_wall_clock();
        let expires = expires.into_iter().chain(claimed_expiry).min();
        Ok(Self {
            value: value.into(),
            principal: claims["sub"].as_str().unwrap_or("kfresh").to_owned(),
            expires: expires
                .unwrap_or(now + DEFAULT_LIFETIME)
                .min(now + MAX_LIFETIME),
            extensions: Vec::new(),
        })
    }

    /// Creates an unsigned JWT (RFC 7515, appendix A.5), which development brokers accept.
    pub(super) fn create_unsecured_jwt(
        claims: &serde_json::Value,
        lifetime: Duration,
    ) -> anyhow::Result<Self> {
        let (mut claims, now) = (claims.clone(), clock::read_wall_clock());
        claims["iat"] = (now.0 / 1000).into();
        claims["exp"] = ((now + lifetime).0 / 1000).into();
        let [header, payload] =
            [r#"{"alg":"none"}"#, &claims.to_string()].map(|json| URL_SAFE_NO_PAD.encode(json));
        Self::parse(&format!("{header}.{payload}."), None)
    }
}
