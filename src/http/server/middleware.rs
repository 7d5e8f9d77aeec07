//! Applies the web config to each request: HTTPS, basic auth and response headers.

use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use headers::HeaderMapExt;

use super::web_config::WebConfig;

/// Paths that are served without TLS or a password, because a kubelet has neither. They reveal only
/// a status.
const PROBE_PATHS: [&str; 2] = ["/healthz", "/readyz"];

#[derive(Clone)]
pub struct ConnectionContext {
    pub config: Arc<WebConfig>,
    /// True for plain HTTP on a TLS port.
    pub probes_only: bool,
}

pub async fn authorize_request(
    Extension(context): Extension<ConnectionContext>,
    request: Request,
    next: Next,
) -> Response {
    let is_probe = PROBE_PATHS.contains(&request.uri().path());
    let credentials = request.headers().typed_get();
    let mut response = if !is_probe && context.probes_only {
        (StatusCode::BAD_REQUEST, "This port needs HTTPS.\n").into_response()
    } else if !is_probe && !context.config.users.is_authorized(credentials).await {
        let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"kfresh\"")];
        (StatusCode::UNAUTHORIZED, challenge, "Unauthorized\n").into_response()
    } else {
        next.run(request).await
    };
    response
        .headers_mut()
        .extend(context.config.headers.clone());
    response
}
