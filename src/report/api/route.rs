//! One route of the API: its parameters, its response schema and its renderer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::schema::{AllOfBuilder, Schema};
use utoipa::openapi::{Ref, RefOr};

use super::clusters::{Clusters, list_clusters};
use super::query::{MAX_LIMIT, Page, Query, Sort, matches_filter};
use crate::model::{Name, Snapshot, Time};

pub const BASE_PATH: &str = "/api/v1";

#[derive(Debug, PartialEq)]
pub enum ApiError {
    BadRequest(String),
    NotFound(String),
    /// The item is unknown because the cluster is unreachable.
    Unavailable(String),
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorResponse {
    pub error: String,
}

/// The fields of every response about one cluster.
#[derive(Serialize, ToSchema)]
struct Envelope {
    #[schema(value_type = String)]
    cluster: Name,
    /// The time when the snapshot was built.
    at: Time,
    /// False if the latest poll did not reach the cluster. An empty list then proves nothing.
    up: bool,
}

#[derive(Serialize)]
struct Response<T> {
    #[serde(flatten)]
    envelope: Envelope,
    #[serde(flatten)]
    document: T,
}

/// Named schemas, for the `components` of the OpenAPI document.
pub(super) type Components = Vec<(String, RefOr<Schema>)>;

/// Adds `T` and the types of its fields to `components`, and returns a reference to it.
pub(super) fn register_schema<T: ToSchema>(components: &mut Components) -> RefOr<Schema> {
    components.push((T::name().into(), T::schema()));
    T::schemas(components);
    Ref::from_schema_name(T::name()).into()
}

fn add_envelope(document: RefOr<Schema>, components: &mut Components) -> RefOr<Schema> {
    let envelope = register_schema::<Envelope>(components);
    Schema::AllOf(AllOfBuilder::new().item(envelope).item(document).build()).into()
}

/// Takes the snapshots that match the `cluster` parameter, of which there is at least one.
type Renderer = dyn Fn(&[&Snapshot], &Query) -> Result<Vec<u8>, ApiError> + Send + Sync;

pub struct Route {
    /// Relative to `BASE_PATH`. The value of a `{parameter}` becomes `Query::id`.
    pub path: &'static str,
    pub(super) summary: &'static str,
    /// The query parameters that apply, other than `cluster`.
    pub(super) parameters: &'static [&'static str],
    pub(super) required_parameter: Option<&'static str>,
    pub(super) sort_orders: &'static [Sort],
    pub(super) build_schema: fn(&mut Components) -> RefOr<Schema>,
    render: Box<Renderer>,
}

fn encode_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every map in a response has string keys")
}

impl Route {
    fn new(
        path: &'static str,
        summary: &'static str,
        build_schema: fn(&mut Components) -> RefOr<Schema>,
        render: Box<Renderer>,
    ) -> Self {
        Self {
            path,
            summary,
            parameters: &[],
            required_parameter: None,
            sort_orders: Sort::ALL,
            build_schema,
            render,
        }
    }

    pub(super) fn for_clusters(path: &'static str, summary: &'static str) -> Self {
        let render = |snapshots: &[&Snapshot], _: &Query| {
            Ok(encode_json(&list_clusters(snapshots.iter().copied())))
        };
        Self::new(path, summary, register_schema::<Clusters>, Box::new(render))
    }

    /// `find_document` returns an error message if the document does not exist.
    pub(super) fn for_document<T: Serialize + ToSchema + 'static>(
        path: &'static str,
        summary: &'static str,
        find_document: fn(&Snapshot, &Query) -> Result<T, String>,
    ) -> Self {
        let build_schema = |components: &mut Components| {
            add_envelope(register_schema::<T>(components), components)
        };
        Self::new(path, summary, build_schema, build_renderer(find_document))
    }

    pub(super) fn for_page<T: Serialize + ToSchema + 'static>(
        path: &'static str,
        summary: &'static str,
        list_items: fn(&Snapshot, &Query) -> Page<T>,
    ) -> Self
    where
        Page<T>: utoipa::PartialSchema,
    {
        let build_schema = |components: &mut Components| {
            register_schema::<T>(components);
            add_envelope(<Page<T> as utoipa::PartialSchema>::schema(), components)
        };
        let render = build_renderer(move |snapshot, query| Ok(list_items(snapshot, query)));
        Self::new(path, summary, build_schema, render)
    }

    pub(super) fn with_parameters(self, parameters: &'static [&'static str]) -> Self {
        Self { parameters, ..self }
    }

    pub(super) fn with_required_parameter(mut self, name: &'static str) -> Self {
        self.required_parameter = Some(name);
        self
    }

    pub(super) fn with_sort_orders(mut self, sort_orders: &'static [Sort]) -> Self {
        self.sort_orders = sort_orders;
        self
    }

    pub(super) fn list_parameters(&self) -> Vec<&'static str> {
        let optional = self.parameters.iter().copied().chain(["cluster"]);
        self.required_parameter
            .into_iter()
            .chain(optional)
            .collect()
    }

    /// Rejects a parameter that the route would ignore, or that exceeds a limit. Returns `query`
    /// with the path's parameter, if any, as its `id`.
    pub fn validate_query(&self, query: Query, path_id: Option<String>) -> Result<Query, ApiError> {
        let reject = |message: String| Err(ApiError::BadRequest(message));
        let (path, accepted, pairs) = (self.path, self.list_parameters(), query.to_url_pairs());
        if let Some((name, _)) = pairs.iter().find(|(name, _)| !accepted.contains(&&**name)) {
            let accepted = accepted.join(", ");
            return reject(format!(
                "the parameter {name} does not apply to {path}, which accepts {accepted}"
            ));
        }
        if let Some(required) = self.required_parameter
            && pairs.iter().all(|(name, _)| name != required)
        {
            return reject(format!("{path} requires ?{required}="));
        }
        if let Some(sort) = query.sort.filter(|sort| !self.sort_orders.contains(sort)) {
            let accepted = Vec::from_iter(self.sort_orders.iter().map(|sort| sort.as_str()));
            let accepted = accepted.join(", ");
            return reject(format!(
                "sort={sort} does not apply to {path}, which accepts {accepted}"
            ));
        }
        if query.limit > Some(MAX_LIMIT) {
            return reject(format!(
                "limit is at most {MAX_LIMIT}; use offset for the rest"
            ));
        }
        if let Err(error) = query.check_search_limits() {
            return reject(error.to_string());
        }
        Ok(Query {
            id: path_id.or(query.id),
            ..query
        })
    }

    /// `snapshots` has one snapshot for each cluster, and `query` is from `validate_query`.
    pub fn render_json(&self, snapshots: &[&Snapshot], query: &Query) -> Result<Vec<u8>, ApiError> {
        let cluster = query.cluster.as_deref();
        let matching: Vec<_> = (snapshots.iter().copied())
            .filter(|snapshot| matches_filter(cluster, &snapshot.cluster))
            .collect();
        if matching.is_empty() {
            let message = format!("no cluster is named {:?}", cluster.unwrap_or_default());
            return Err(ApiError::NotFound(message));
        }
        (self.render)(&matching, query)
    }
}

fn build_renderer<T: Serialize>(
    find_document: impl Fn(&Snapshot, &Query) -> Result<T, String> + Send + Sync + 'static,
) -> Box<Renderer> {
    Box::new(move |snapshots: &[&Snapshot], query: &Query| {
        let snapshot = snapshots[0];
        let envelope = Envelope {
            cluster: snapshot.cluster.clone(),
            at: snapshot.clock_offset.to_wall_time(snapshot.at),
            up: snapshot.up,
        };
        match find_document(snapshot, query) {
            Ok(document) => Ok(encode_json(&Response { envelope, document })),
            Err(message) if snapshot.up => Err(ApiError::NotFound(message)),
            Err(message) => Err(ApiError::Unavailable(format!(
                "{message}, but has no reading of the cluster"
            ))),
        }
    })
}
