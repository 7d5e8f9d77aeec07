//! Parsers for the values of individual options.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use tracing::Level;

use crate::support::value::{format_mismatch, parse_choice, parse_duration, parse_size};

/// Parses a duration between `min` and one day.
fn parse_bounded_duration(text: &str, min: Duration) -> Result<Duration, String> {
    let (duration, max) = (parse_duration(text)?, Duration::from_hours(24));
    if (min..=max).contains(&duration) {
        return Ok(duration);
    }
    let [min, max] = [min, max].map(humantime::format_duration);
    Err(format_mismatch(text, &format!("between {min} and {max}")))
}

pub fn parse_interval(text: &str) -> Result<Duration, String> {
    parse_bounded_duration(text, Duration::from_millis(200))
}

pub fn parse_window(text: &str) -> Result<Duration, String> {
    parse_bounded_duration(text, Duration::from_secs(1))
}

pub fn parse_positive_size(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        0 => Err(format_mismatch(text, "a size above 0")),
        size => Ok(size),
    }
}

/// Parses bytes per second. The suffix `/s` is optional.
pub fn parse_byte_rate(text: &str) -> Result<u64, String> {
    parse_positive_size(text.strip_suffix("/s").unwrap_or(text))
}

pub fn parse_log_level(text: &str) -> Result<Level, String> {
    use Level as L;
    parse_choice(text, &[L::ERROR, L::WARN, L::INFO, L::DEBUG, L::TRACE])
}

/// `:9408` means every interface, as in other exporters.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    let addresses = format!("{host}{text}").to_socket_addrs().ok();
    addresses
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6))
        .ok_or_else(|| format_mismatch(text, "a HOST:PORT such as 127.0.0.1:9408"))
}

/// Errors omit `text`, because a URL can contain a password.
pub fn parse_registry_url(text: &str) -> Result<String, String> {
    if text.contains('@') {
        return Err("put credentials in --schema-registry-basic-auth-file, not the URL".into());
    }
    let uri = text.parse::<ureq::http::Uri>().ok();
    match uri.as_ref().and_then(|uri| uri.scheme_str()) {
        Some("http" | "https") => Ok(text.trim_end_matches('/').into()),
        _ => Err("expected one URL that starts with http:// or https://".into()),
    }
}
