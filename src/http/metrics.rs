//! The scrape and health endpoints.

use std::io::{Cursor, Read};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use bytes::Bytes;
use flate2::bufread::GzDecoder;

use super::render_pool::RenderPool;
use crate::model::Snapshot;
use crate::monitor::Monitor;
use crate::report::exposition::{CompatMode, ExpositionOptions};
use crate::report::text::TextWriter;
use crate::report::{compat, exposition};
use crate::support::heartbeat::HANG_TIMEOUT;

const CHUNK_BYTES: usize = 64 << 10;

pub fn build_routes(monitors: Arc<[Monitor]>, options: ExpositionOptions) -> Router {
    let compat = move |snapshots: &[Arc<Snapshot>], out: &mut TextWriter| {
        compat::write_compat_metrics(snapshots, options.shard, out)
    };
    let write_all_metrics = move |snapshots: &[Arc<Snapshot>], out: &mut TextWriter| {
        exposition::write_metrics(snapshots, &options, out);
        if options.compat == CompatMode::KafkaExporter {
            compat(snapshots, out);
        }
        let self_metrics = prometheus::TextEncoder::new().encode_to_string(&prometheus::gather());
        out.append_text(&self_metrics.expect("gathered families have samples"));
    };
    let mut router = Router::new().route(
        "/metrics",
        build_scrape_handler(monitors.clone(), write_all_metrics),
    );
    if options.compat == CompatMode::KafkaExporterSeparate {
        router = router.route(
            "/metrics/compat",
            build_scrape_handler(monitors.clone(), compat),
        );
    }
    let checked_monitors = monitors.clone();
    let check_health = async move || {
        if checked_monitors.iter().any(Monitor::is_hung) {
            let seconds = HANG_TIMEOUT.as_secs();
            let message = format!("a poll loop has made no progress for {seconds} s\n");
            (StatusCode::SERVICE_UNAVAILABLE, message).into_response()
        } else {
            "ok\n".into_response()
        }
    };
    let check_readiness = async move || {
        if monitors.iter().all(Monitor::has_polled) {
            (StatusCode::OK, "ready\n")
        } else {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "the first poll has not ended\n",
            )
        }
    };
    router
        .route("/healthz", get(check_health))
        .route("/readyz", get(check_readiness))
}

/// A gzipped scrape response and the snapshots that it was rendered from.
#[derive(Default)]
struct ScrapeCache {
    snapshots: Vec<Weak<Snapshot>>,
    gzip: Bytes,
}

impl ScrapeCache {
    fn get_or_render_scrape(
        &mut self,
        snapshots: &[Arc<Snapshot>],
        render: impl Fn(&[Arc<Snapshot>], &mut TextWriter),
    ) -> Bytes {
        if !self
            .snapshots
            .iter()
            .map(Weak::as_ptr)
            .eq(snapshots.iter().map(Arc::as_ptr))
        {
            // The previous response is freed first, and its size prevents reallocations.
            let previous_size = std::mem::take(&mut self.gzip).len();
            let mut out = TextWriter::with_gzip(previous_size + previous_size / 8);
            render(snapshots, &mut out);
            self.snapshots = snapshots.iter().map(Arc::downgrade).collect();
            self.gzip = out.into_bytes().into();
        }
        self.gzip.clone()
    }
}

/// Decompresses one chunk at a time, so that a slow or disconnected client uses little memory.
fn stream_decompressed_body(gzip: Bytes, pool: RenderPool) -> Body {
    let inflate_chunk = |mut decoder: Box<GzDecoder<Cursor<Bytes>>>| {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let byte_count = (&mut decoder)
            .take(CHUNK_BYTES as u64)
            .read_to_end(&mut chunk)?;
        std::io::Result::Ok((byte_count > 0).then_some((chunk, decoder)))
    };
    let decoder = Box::new(GzDecoder::new(Cursor::new(gzip)));
    Body::from_stream(futures_util::stream::try_unfold(decoder, move |decoder| {
        let pool = pool.clone();
        async move {
            let permit = pool.acquire_permit().await;
            permit.run_blocking(move || inflate_chunk(decoder)).await
        }
    }))
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let codings = headers
        .get_all(header::ACCEPT_ENCODING)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    codings
        .flat_map(|codings| codings.split(','))
        .any(|coding| {
            let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
            let is_rejected = weight
                .trim()
                .strip_prefix("q=")
                .is_some_and(|weight| weight.parse() == Ok(0.0));
            name.trim().eq_ignore_ascii_case("gzip") && !is_rejected
        })
}

/// Renders each set of snapshots once, regardless of the number of scrapers.
fn build_scrape_handler(
    monitors: Arc<[Monitor]>,
    render: impl Fn(&[Arc<Snapshot>], &mut TextWriter) + Clone + Send + Sync + 'static,
) -> MethodRouter {
    let cache = Arc::new(Mutex::new(ScrapeCache::default()));
    let (render_pool, inflate_pool) = (RenderPool::new(1), RenderPool::new(1));
    get(async move |headers: HeaderMap| -> Response {
        let permit = render_pool.acquire_permit().await;
        let render_gzip = move || {
            let snapshots: Vec<_> = monitors.iter().map(Monitor::get_snapshot).collect();
            let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
            cache.get_or_render_scrape(&snapshots, render)
        };
        let gzip = permit.run_blocking(render_gzip).await;
        let common_headers = [
            (
                header::CONTENT_TYPE,
                "text/plain; version=0.0.4; charset=utf-8",
            ),
            (header::VARY, "Accept-Encoding"),
        ];
        if accepts_gzip(&headers) {
            (common_headers, [(header::CONTENT_ENCODING, "gzip")], gzip).into_response()
        } else {
            (common_headers, stream_decompressed_body(gzip, inflate_pool)).into_response()
        }
    })
}
