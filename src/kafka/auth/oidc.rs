//! Fetches tokens from an OAuth 2 token endpoint. Errors omit the endpoint's URL and response.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use ureq::http::Uri;

use super::token::Token;
use crate::support::clock;
use crate::support::credentials;

/// The error codes of RFC 6749, section 5.2.
const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

pub struct OidcClient {
    pub agent: ureq::Agent,
    pub url: Uri,
    /// The value of the Authorization header.
    pub authorization: Option<SecretString>,
    pub form: Vec<(&'static str, String)>,
    /// The form field for a JWT, and the file from which it is read at each request.
    pub assertion: Option<(&'static str, PathBuf)>,
}

impl OidcClient {
    pub fn build_form(&self) -> anyhow::Result<Vec<(&'static str, String)>> {
        let mut form = self.form.clone();
        if let Some((field, path)) = &self.assertion {
            let jwt = credentials::read_text(path).context("sasl.oauthbearer.assertion.file")?;
            form.push((field, jwt));
        }
        Ok(form)
    }

    pub fn fetch_token(&self) -> anyhow::Result<Token> {
        let requested_at = clock::read_wall_clock();
        let mut request = self
            .agent
            .post(&self.url)
            .header("Accept", "application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization.expose_secret());
        }
        let mut reply = request.send_form(self.build_form()?).map_err(redact_url)?;
        let status = reply.status();
        let body = reply.body_mut().with_config().limit(1 << 20).read_to_vec();
        let body: Value = serde_json::from_slice(&body.map_err(redact_url)?).unwrap_or_default();
        if !status.is_success() {
            match ERROR_CODES.iter().find(|code| body["error"] == **code) {
                Some(code) => bail!("returned {status}, {code}"),
                None => bail!("returned {status}"),
            }
        }
        let value = body["access_token"].as_str();
        let value = value.context("the reply has no access_token")?;
        // Version 1 of Entra ID sends `expires_in` as a string.
        let seconds = &body["expires_in"];
        let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
        let lifetime = seconds
            .filter(|seconds| *seconds > 0)
            .map(Duration::from_secs);
        Token::parse(value, lifetime.map(|lifetime| requested_at + lifetime))
    }
}

/// By default, Java and librdkafka omit the form encoding that RFC 6749 requires.
pub fn encode_basic_auth(
    client_id: &str,
    client_secret: &str,
    is_form_encoded: bool,
) -> SecretString {
    let parts = [client_id, client_secret].map(|part| match is_form_encoded {
        true => form_urlencoded::byte_serialize(part.as_bytes()).collect(),
        false => part.to_owned(),
    });
    format!("Basic {}", STANDARD.encode(parts.join(":"))).into()
}

fn redact_url(error: ureq::Error) -> anyhow::Error {
    match error {
        ureq::Error::BadUri(_) => anyhow!("the URL is not valid"),
        other => anyhow!("{other}"),
    }
}
