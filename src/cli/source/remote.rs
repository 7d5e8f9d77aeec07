//! A client for a running daemon's JSON API.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::de::DeserializeOwned;

use crate::report::api::{
    Cluster, Clusters, ErrorResponse, GroupSummary, MAX_LIMIT, Page, Query, Sort,
};
use crate::support::web_client::{TlsFiles, Url, build_agent};

const TIMEOUT: Duration = Duration::from_secs(15);

pub struct ApiClient {
    agent: ureq::Agent,
    base_url: String,
    authorization: Option<String>,
    host: String,
    cluster: Option<String>,
}

impl ApiClient {
    pub fn new(url: &str, tls: TlsFiles, cluster: Option<String>) -> anyhow::Result<Self> {
        let url = Url::parse_http_url(url)
            .context("--url or KFRESH_URL is not an address such as http://127.0.0.1:9408")?;
        let host = url.get_address().to_owned();
        let scheme = url.uri.scheme_str().unwrap_or_default();
        Ok(Self {
            agent: build_agent(tls, TIMEOUT)?,
            // Drops the query and fragment, which a URL copied from the web page contains.
            base_url: format!("{scheme}://{host}{}", url.uri.path().trim_end_matches('/')),
            authorization: url.encode_basic_auth(),
            host,
            cluster,
        })
    }

    pub fn fetch_cluster(&self) -> anyhow::Result<Cluster> {
        let mut clusters = self
            .send_request::<Clusters>("clusters", &Query::default())?
            .items;
        let names = clusters
            .iter()
            .map(|cluster| &*cluster.name)
            .collect::<Vec<_>>()
            .join(", ");
        clusters.retain(|cluster| {
            self.cluster
                .as_ref()
                .is_none_or(|name| **name == *cluster.name)
        });
        ensure!(
            clusters.len() == 1,
            "the daemon watches {}; pick one with --cluster-name",
            names.escape_debug()
        );
        Ok(clusters.remove(0))
    }

    pub fn fetch_groups(&self, query: &Query) -> anyhow::Result<Page<GroupSummary>> {
        let limit = query.limit.unwrap_or(MAX_LIMIT);
        if limit <= MAX_LIMIT {
            return self.fetch_json("groups", query);
        }
        // Paginate by name, the only sort order that is stable across polls.
        let mut query = Query {
            sort: Some(Sort::Name),
            limit: Some(MAX_LIMIT),
            ..query.clone()
        };
        let mut items = Vec::new();
        while query.offset == items.len() {
            items.extend(
                self.fetch_json::<Page<GroupSummary>>("groups", &query)?
                    .items,
            );
            query.offset += MAX_LIMIT;
        }
        items.dedup_by(|a, b| a.id == b.id);
        items.sort_by_key(|group| Reverse(group.get_severity_key()));
        let total = items.len();
        items.truncate(limit);
        Ok(Page {
            total,
            offset: 0,
            limit,
            items,
        })
    }

    pub fn fetch_json<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        query: &Query,
    ) -> anyhow::Result<T> {
        let query = Query {
            cluster: self.cluster.clone(),
            ..query.clone()
        };
        self.send_request(endpoint, &query)
    }

    fn send_request<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        query: &Query,
    ) -> anyhow::Result<T> {
        let host = &self.host;
        let mut request = self
            .agent
            .get(format!("{}/api/v1/{endpoint}", self.base_url))
            .query_pairs(query.to_url_pairs());
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let format_connection_error = || format!("no answer from kfresh at {host}");
        let mut response = request.call().with_context(format_connection_error)?;
        let body = response
            .body_mut()
            .read_to_vec()
            .with_context(format_connection_error)?;
        match (
            response.status().as_u16(),
            serde_json::from_slice::<ErrorResponse>(&body),
        ) {
            (200, _) => serde_json::from_slice(&body).with_context(|| {
                format!("the response from {host} is not a valid kfresh API response")
            }),
            (401, _) => bail!(
                "{host} requires a user and password; set them in KFRESH_URL as https://USER:PASSWORD@{host}"
            ),
            (_, Ok(error_response)) => bail!(
                "{}",
                crate::support::format::escape_controls(&error_response.error)
            ),
            _ => bail!(
                "{host} answered {}; --url should be the address of kfresh's page, scheme included",
                response.status()
            ),
        }
    }
}
