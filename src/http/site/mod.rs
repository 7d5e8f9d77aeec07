//! Routes for the web page and the JSON API.

mod bundle;
mod page;

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use super::render_pool::RenderPool;
use crate::monitor::Monitor;
use crate::report::api::{self, ApiError, BASE_PATH, ErrorResponse, Query, Route};

/// The maximum number of API responses rendered concurrently.
const RENDER_THREADS: usize = 2;

#[derive(Clone)]
struct ApiState {
    monitors: Arc<[Monitor]>,
    pool: RenderPool,
}

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn build_routes(monitors: Arc<[Monitor]>) -> Router {
    let mut router = page::build_routes();
    for route in api::ROUTES.iter() {
        // A wildcard, because a group id may contain `/`.
        let path = format!("{BASE_PATH}/{}", route.path.replace('{', "{*"));
        let handler = move |State(state): State<ApiState>, id: Option<Path<String>>, uri: Uri| {
            handle_request(route, state, id.map(|Path(id)| id), uri)
        };
        router = router.route(&path, get(handler));
    }
    router
        .route(&format!("{BASE_PATH}/openapi.json"), get(get_description))
        .layer(axum::middleware::map_response(add_security_headers))
        .with_state(ApiState {
            monitors,
            pool: RenderPool::new(RENDER_THREADS),
        })
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        // The page's assets have their own `Cache-Control`.
        let entry = response.headers_mut().entry(name);
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn get_description(State(state): State<ApiState>) -> Response {
    let permit = state.pool.acquire_permit().await;
    let render = || Json(api::build_openapi_description()).into_response();
    permit.run_blocking(render).await
}

async fn handle_request(
    route: &'static Route,
    state: ApiState,
    path_id: Option<String>,
    uri: Uri,
) -> Response {
    let query = axum::extract::Query::<Query>::try_from_uri(&uri)
        .map_err(|error| ApiError::BadRequest(error.body_text()))
        .and_then(|query| route.validate_query(query.0, path_id));
    let query = match query {
        Ok(query) => query,
        Err(error) => return build_error_response(error),
    };
    let permit = state.pool.acquire_permit().await;
    let render = move || {
        let snapshots: Vec<_> = state.monitors.iter().map(Monitor::get_snapshot).collect();
        let snapshots: Vec<_> = snapshots.iter().map(Arc::as_ref).collect();
        match route.render_json(&snapshots, &query) {
            Ok(body) => ([(header::CONTENT_TYPE, "application/json")], body).into_response(),
            Err(error) => build_error_response(error),
        }
    };
    permit.run_blocking(render).await
}

fn build_error_response(error: ApiError) -> Response {
    let (status, error) = match error {
        ApiError::BadRequest(message) => (StatusCode::BAD_REQUEST, message),
        ApiError::NotFound(message) => (StatusCode::NOT_FOUND, message),
        ApiError::Unavailable(message) => (StatusCode::SERVICE_UNAVAILABLE, message),
    };
    (status, Json(ErrorResponse { error })).into_response()
}
