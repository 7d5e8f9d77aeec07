//! Selects the proxy of every request, and again for every redirect.

use std::env;
use std::time::Duration;

use anyhow::Context;
use hyper_util::client::proxy::matcher::Matcher;
use ureq::http::header::{ACCEPT, LOCATION};
use ureq::http::{Method, Request, Response, Uri};
use ureq::middleware::{Middleware, MiddlewareNext};
use ureq::{Agent, AsSendBody, Body, Error, Proxy, SendBody};

use super::Url;
use crate::model::Time;
use crate::support::clock;

const MAX_REDIRECTS: usize = 10;

/// A request extension: connect directly, regardless of the proxy environment variables.
#[derive(Clone)]
pub struct BypassProxy;

pub struct ProxySelector {
    /// The agent that sends the requests, with proxies and redirects disabled.
    pub agent: Agent,
    /// The timeout for a request, including all its redirects.
    pub timeout: Duration,
}

impl Middleware for ProxySelector {
    /// Follows redirects of GET requests only, and without their credentials.
    fn handle(
        &self,
        request: Request<SendBody>,
        _next: MiddlewareNext,
    ) -> Result<Response<Body>, Error> {
        let deadline = clock::now() + self.timeout;
        let bypasses_proxy = request.extensions().get::<BypassProxy>().is_some();
        let is_get = request.method() == Method::GET;
        let accept = request.headers().get(ACCEPT).cloned();
        let mut uri = request.uri().clone();
        let mut response = self.send_request(request, bypasses_proxy, deadline)?;
        for _ in 0..MAX_REDIRECTS {
            let location = response.headers().get(LOCATION);
            let Some(location) = location.filter(|_| is_get && response.status().is_redirection())
            else {
                return Ok(response);
            };
            let target = (location.to_str().ok()).and_then(|text| resolve_location(&uri, text));
            uri = target.ok_or(Error::RedirectFailed)?;
            let mut request = Request::get(&uri).body(())?;
            (request.headers_mut()).extend(accept.clone().map(|value| (ACCEPT, value)));
            response = self.send_request(request, bypasses_proxy, deadline)?;
        }
        Err(Error::TooManyRedirects)
    }
}

impl ProxySelector {
    fn send_request(
        &self,
        request: Request<impl AsSendBody>,
        bypasses_proxy: bool,
        deadline: Time,
    ) -> Result<Response<Body>, Error> {
        let proxy = match bypasses_proxy {
            true => None,
            false => select_proxy(request.uri())?,
        };
        let config = (self.agent.configure_request(request))
            .proxy(proxy)
            .timeout_global(Some(deadline - clock::now()));
        self.agent.run(config.build())
    }
}

/// Resolves `location` against `base` (RFC 3986, section 5.2), without removing dot segments.
fn resolve_location(base: &Uri, location: &str) -> Option<Uri> {
    let (scheme, address, path) = (base.scheme_str()?, base.authority()?, base.path());
    let first_segment = location.split(['/', '?', '#']).next()?;
    let absolute = match location.as_bytes() {
        _ if first_segment.contains(':') => location.to_owned(),
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{scheme}://{address}{location}"),
        [b'?', ..] => format!("{scheme}://{address}{path}{location}"),
        _ => format!(
            "{scheme}://{address}{}/{location}",
            path.rsplit_once('/')?.0
        ),
    };
    absolute.parse().ok()
}

/// The name and value of `name` in upper case, or else in lower case. Empty counts as unset.
fn read_variable(name: &str) -> Option<(String, String)> {
    let names = [name.to_uppercase(), name.to_lowercase()];
    names.into_iter().find_map(|name| {
        let value = env::var(&name).ok().filter(|value| !value.is_empty())?;
        Some((name, value))
    })
}

fn select_proxy(target: &Uri) -> Result<Option<Proxy>, Error> {
    let scheme = target.scheme_str().unwrap_or_default();
    let variable = read_variable(&format!("{scheme}_proxy")).or_else(|| read_variable("all_proxy"));
    let Some((name, value)) = variable.filter(|_| !matches_no_proxy(target)) else {
        return Ok(None);
    };
    let proxy = parse_proxy(&value).map_err(|error| format!("{name}: {error}"));
    Ok(Some(proxy.map_err(std::io::Error::other)?))
}

fn matches_no_proxy(target: &Uri) -> bool {
    let (_, list) = read_variable("no_proxy").unwrap_or_default();
    let is_https = target.scheme_str() == Some("https");
    let port = (target.port_u16()).unwrap_or(if is_https { 443 } else { 80 });
    // Go also accepts `*.domain` and `host:port`, which `Matcher` does not.
    let suffix = format!(":{port}");
    let hosts = list.split(',').map(|entry| {
        let entry = entry.trim().trim_start_matches("*.");
        let host = entry.strip_suffix(&suffix).unwrap_or(entry);
        host.trim_matches(['[', ']'])
    });
    let matcher = Matcher::builder()
        // A placeholder: `Matcher` misparses a password that contains an @.
        .all("proxy.invalid")
        .no(hosts.collect::<Vec<_>>().join(","));
    matcher.build_lossy().intercept(target).is_none()
}

fn parse_proxy(text: &str) -> anyhow::Result<Proxy> {
    let url = Url::parse(text)?;
    let protocol = url.uri.scheme_str().unwrap_or_default().try_into().ok();
    let protocol = protocol.context("the scheme must be http, https, socks4 or socks5")?;
    let mut proxy = Proxy::builder(protocol).host(url.uri.host().unwrap_or_default());
    if let Some(port) = url.uri.port_u16() {
        proxy = proxy.port(port);
    }
    if let Some([user, password]) = url.decode_credentials() {
        proxy = proxy
            .username(&String::from_utf8_lossy(&user))
            .password(&String::from_utf8_lossy(&password));
    }
    Ok(proxy.build()?)
}
