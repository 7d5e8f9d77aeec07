//! An HTTP client for the Confluent Schema Registry API.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::{StatusCode, header};

use crate::model::audit::Undecodable::{self, RegistryUnavailable, UnknownSchema};
use crate::support::credentials;
use crate::support::web_client::{TlsFiles, build_agent};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
const MAX_RESPONSE_BYTES: u64 = 32 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Connection options for the schema registry. Not `Debug`, because it contains credentials.
#[derive(Clone, Default)]
pub struct RegistryOptions {
    pub url: String,
    /// The basic auth credentials, as `user:password`.
    pub basic_auth: Option<String>,
    pub bearer_token: Option<String>,
    /// The file that `basic_auth` or `bearer_token` was read from, if it can be read again.
    pub credential_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Failure {
    pub kind: FailureKind,
    /// Never contains the schema id, which may be four bytes of a key or payload.
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// A retry may succeed, but not before `retry_after` has elapsed.
    Transient { retry_after: Duration },
    /// A retry succeeds only after credentials or certificates are replaced.
    Misconfigured,
    /// The schema's records are undecodable for this reason.
    Permanent(Undecodable),
}

impl FailureKind {
    const TRANSIENT: Self = Self::Transient {
        retry_after: Duration::ZERO,
    };

    pub fn with_message(self, message: impl Display) -> Failure {
        Failure {
            kind: self,
            message: format!("{message:#}"),
        }
    }
}

impl Failure {
    pub fn from_unusable_schema(message: impl Display) -> Self {
        FailureKind::Permanent(UnknownSchema).with_message(message)
    }

    pub fn is_permanent(&self) -> bool {
        matches!(self.kind, FailureKind::Permanent(_))
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The schema id. Absent from the response to a request by id.
    pub id: Option<u32>,
    pub subject: Option<String>,
    pub schema: String,
    pub schema_type: Option<String>,
    pub references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize)]
pub struct Reference {
    pub subject: String,
    pub version: i64,
}

pub struct Client {
    url: String,
    authorization: Option<String>,
    agent: ureq::Agent,
}

/// Escapes `text` for a path segment or a query parameter.
pub fn escape_component(text: &str) -> impl Display {
    utf8_percent_encode(text, ESCAPED)
}

/// Splits `:.context:name` into the context prefix `:.context:`, which may be empty, and `name`.
pub fn split_context(subject: &str) -> (&str, &str) {
    let name_index = (subject.strip_prefix(":.").and_then(|rest| rest.find(':')))
        .map_or(0, |context_length| context_length + ":.:".len());
    match subject.split_at(name_index) {
        (":.:", name) => ("", name),
        parts => parts,
    }
}

impl RegistryOptions {
    /// Creates a client for each lookup, so that rotated credentials and certificates are loaded.
    pub(super) fn create_client(&self) -> Result<Client, Failure> {
        let tls = TlsFiles {
            ca_file: self.ca_file.as_deref(),
            cert_file: self.cert_file.as_deref(),
            key_file: self.key_file.as_deref(),
        };
        let convert_error = |error| FailureKind::Misconfigured.with_message(error);
        let current = self.credential_file.as_deref().map(credentials::read_text);
        let current = (current.transpose())
            .map_err(|error| convert_error(error.context("the registry's credentials")))?;
        let authorization = match (&self.bearer_token, &self.basic_auth) {
            (Some(token), _) => Some(format!("Bearer {}", current.as_ref().unwrap_or(token))),
            (_, Some(pair)) => {
                let pair = BASE64_STANDARD.encode(current.as_ref().unwrap_or(pair));
                Some(format!("Basic {pair}"))
            }
            _ => None,
        };
        Ok(Client {
            url: self.url.trim_end_matches('/').into(),
            authorization,
            agent: build_agent(tls, TIMEOUT).map_err(convert_error)?,
        })
    }

    /// Returns the prefix of the context that `url` selects with `/contexts/NAME`, else "".
    pub(super) fn format_url_context(&self) -> String {
        let context = self.url.trim_end_matches('/').rsplit_once("/contexts/");
        match context.map_or("", |(_, name)| name.trim_matches([':', '.'])) {
            "" => String::new(),
            name => format!(":.{name}:"),
        }
    }
}

impl Client {
    pub fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let mut request = self.agent.get(format!("{}/{path}", self.url)).header(
            header::ACCEPT,
            "application/vnd.schemaregistry.v1+json, application/json",
        );
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let mut response = request.call().map_err(classify_error)?;
        let status = response.status();
        if !status.is_success() {
            let retry_after = response.headers().get(header::RETRY_AFTER);
            let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
            let kind = classify_status(status, Duration::from_secs(seconds.unwrap_or(0)));
            return Err(kind.with_message(format_args!("the registry answered {status}")));
        }
        let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES);
        serde_json::from_slice(&body.read_to_vec().map_err(classify_error)?).map_err(|_| {
            FailureKind::Permanent(RegistryUnavailable)
                .with_message("the response is not that of a schema registry")
        })
    }

    /// Includes a soft-deleted version, which records and references may still use.
    pub fn fetch_version(&self, subject: &str, version: i64) -> Result<Entry, Failure> {
        let subject = escape_component(subject);
        self.get_json(&format!(
            "subjects/{subject}/versions/{version}?deleted=true"
        ))
    }
}

fn classify_status(status: StatusCode, retry_after: Duration) -> FailureKind {
    match status.as_u16() {
        401 | 407 => FailureKind::Misconfigured,
        404 => FailureKind::Permanent(UnknownSchema),
        408 | 429 | 500 | 502.. => FailureKind::Transient {
            retry_after: retry_after.min(MAX_RETRY_AFTER),
        },
        _ => FailureKind::Permanent(RegistryUnavailable),
    }
}

fn classify_error(error: ureq::Error) -> Failure {
    use ureq::Error::*;
    let kind = match error {
        // These errors include the URL, which may contain a password.
        BadUri(_) | Http(_) => {
            return FailureKind::Misconfigured
                .with_message("the registry's URL or token is not valid");
        }
        BodyExceedsLimit(_) => return Failure::from_unusable_schema("the response is over 32 MiB"),
        Tls(_) | NativeTls(_) | TooManyRedirects | RedirectFailed => FailureKind::Misconfigured,
        _ => FailureKind::TRANSIENT,
    };
    kind.with_message(format_args!("cannot reach the registry: {error}"))
}
