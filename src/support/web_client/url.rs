//! Parses URLs that may contain credentials. No error quotes the input.

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

/// A parsed URL. It does not implement `Debug`, since it contains credentials.
pub struct Url {
    /// The URI, with a scheme and a host, and without userinfo.
    pub uri: Uri,
    /// `user:password`, still percent-encoded.
    userinfo: Option<String>,
}

impl Url {
    /// Parses `text`. The scheme defaults to `http`.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric());
        let (scheme, rest) = (text.split_once("://"))
            .filter(|(scheme, _)| is_scheme(scheme))
            .unwrap_or(("http", text));
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // The delimiter may be in the password or the path. Misparsing it would disclose the
        // password.
        ensure!(
            !path.contains('@'),
            "the URL has an @ after a /, ? or #; percent-encode those in a password \
             (%2F, %3F, %23), and an @ in a path (%40)"
        );
        let (userinfo, address) = match authority.rsplit_once('@') {
            Some((userinfo, address)) => (Some(userinfo.to_owned()), address),
            None => (None, authority),
        };
        // `Uri` accepts any text as a port, such as the password of a truncated URL.
        let has_valid_address = |uri: &Uri| {
            uri.host().is_some_and(|host| !host.is_empty())
                && (uri.port().is_some() || uri.host() == Some(address))
        };
        let uri = (format!("{scheme}://{address}{path}").parse().ok())
            .filter(has_valid_address)
            .context("expected a URL such as https://HOST:PORT")?;
        Ok(Self { uri, userinfo })
    }

    pub fn parse_http_url(text: &str) -> anyhow::Result<Self> {
        let url = Self::parse(text)?;
        ensure!(
            matches!(url.uri.scheme_str(), Some("http" | "https")),
            "expected a URL that starts with https:// or http://"
        );
        Ok(url)
    }

    /// Returns `host` or `host:port`.
    pub fn get_address(&self) -> &str {
        self.uri.authority().map_or("", |address| address.as_str())
    }

    /// The user name and the password, percent-decoded.
    pub fn decode_credentials(&self) -> Option<[Vec<u8>; 2]> {
        let userinfo = self.userinfo.as_deref()?;
        let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        Some([user, password].map(|part| percent_decode_str(part).collect()))
    }

    /// The value of an `Authorization` header.
    pub fn encode_basic_auth(&self) -> Option<String> {
        let pair = self.decode_credentials()?.join(&b':');
        Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
    }
}
