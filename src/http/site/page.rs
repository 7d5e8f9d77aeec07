//! The web page's static assets, embedded in the binary. They use relative URLs, so that a reverse
//! proxy can serve them under any path prefix.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::Router;
use axum::body::Bytes;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::Html;
use axum::routing::get;

use super::bundle::bundle_modules;

macro_rules! assets {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("page/", $name))),)+] };
}

/// Later rules override earlier ones.
const STYLES: &[(&str, &str)] = assets!["frame.css", "parts.css", "tables.css", "charts.css"];
const ICON: &str = include_str!("page/icon.svg");
const SCRIPTS: &[(&str, &str)] = assets![
    "app.js",
    "client.js",
    "components/charts.js",
    "components/history.js",
    "components/layout.js",
    "components/measurements.js",
    "components/partitions.js",
    "components/parts.js",
    "components/pipeline.js",
    "components/problems.js",
    "components/skew.js",
    "components/table.js",
    "dom.js",
    "filters.js",
    "format.js",
    "header.js",
    "keyboard.js",
    "position.js",
    "route.js",
    "views/findings.js",
    "views/group.js",
    "views/groups.js",
    "views/pipelines.js",
    "views/problems.js",
    "views/topic.js",
    "views/topics.js",
    "views/violations.js"
];

static STYLE_SHEET: LazyLock<String> =
    LazyLock::new(|| STYLES.iter().map(|&(_, text)| text).collect());
static SCRIPT: LazyLock<String> = LazyLock::new(|| bundle_modules(SCRIPTS, "app.js"));

pub fn build_routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    // The directory's name changes with the content, so a cached asset is never outdated.
    let mut hasher = DefaultHasher::new();
    (STYLES, ICON, SCRIPTS, env!("CARGO_PKG_VERSION")).hash(&mut hasher);
    let directory = format!("assets/{:x}/", hasher.finish());

    let index = include_str!("page/index.html").replace("assets/", &directory);
    let mut router = Router::new().route("/", get(Html(Bytes::from(index))));
    let mut add_asset = |name: &str, content_type: &'static str, get_text: fn() -> &'static str| {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CACHE_CONTROL, "private, max-age=31536000, immutable"),
        ];
        let handler = get(move || std::future::ready((headers, get_text())));
        router = std::mem::take(&mut router).route(&format!("/{directory}{name}"), handler);
    };
    add_asset("app.css", "text/css; charset=utf-8", || &STYLE_SHEET);
    add_asset("app.js", "text/javascript; charset=utf-8", || &SCRIPT);
    add_asset("icon.svg", "image/svg+xml", || ICON);
    router
}
