//! A plaintext HTTP client that returns `Ok` for every status code.

use std::sync::LazyLock;

use ureq::Agent;
use ureq::http::HeaderMap;

use super::time::WAIT_TIMEOUT;

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .max_idle_connections(0)
        .timeout_global(Some(WAIT_TIMEOUT));
    config.build().into()
});

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    /// The raw body, not decompressed.
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("a UTF-8 body")
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let parsed = serde_json::from_slice(&self.body);
        parsed.unwrap_or_else(|error| panic!("{error}: {} {}", self.status, self.text()))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

pub fn get(url: &str, headers: &[(&str, &str)]) -> Result<Response, ureq::Error> {
    let request = headers
        .iter()
        .fold(AGENT.get(url), |request, (n, v)| request.header(*n, *v));
    read_response(request.call()?)
}

pub fn post_form(url: &str, fields: &[(&str, &str)]) -> Result<Response, ureq::Error> {
    read_response(AGENT.post(url).send_form(fields.iter().copied())?)
}

pub fn post_json(url: &str, body: &serde_json::Value) -> Result<Response, ureq::Error> {
    let request = AGENT.post(url).content_type("application/json");
    read_response(request.send(body.to_string())?)
}

pub fn put_json(url: &str, body: &serde_json::Value) -> Result<Response, ureq::Error> {
    let request = AGENT.put(url).content_type("application/json");
    read_response(request.send(body.to_string())?)
}

pub fn delete(url: &str) -> Result<Response, ureq::Error> {
    read_response(AGENT.delete(url).call()?)
}

/// Returns whether `url` responds with status 200.
pub fn is_ok(url: &str) -> bool {
    get(url, &[]).is_ok_and(|response| response.status == 200)
}

fn read_response(response: ureq::http::Response<ureq::Body>) -> Result<Response, ureq::Error> {
    let (parts, body) = response.into_parts();
    let body = body.into_with_config().read_to_vec()?;
    Ok(Response {
        status: parts.status.as_u16(),
        headers: parts.headers,
        body,
    })
}
