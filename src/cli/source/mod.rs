//! The data source of `status`, `explain` and `keys`: a Kafka cluster or a running daemon.

mod daemon_args;
mod remote;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::output::start_spinner;
use crate::model::{Finding, NameFilter};
use crate::monitor::one_shot::Observer;
use crate::report::api::{self, Cluster, Group, GroupSummary, History, Page, Query};
use crate::support::format::escape_controls;
use crate::support::format::format_duration;
use crate::support::value;
pub use daemon_args::DaemonArgs;
use remote::ApiClient;

#[derive(clap::Args)]
pub struct SourceArgs {
    /// The duration to observe the cluster before reporting [default: status, until the ages are
    /// known; explain, until the cause is, at most 12s]
    #[arg(long, value_name = "DURATION", conflicts_with = "url", value_parser = value::parse_duration)]
    observe: Option<Duration>,
    #[command(flatten)]
    daemon: DaemonArgs,
}

pub enum Source {
    Cluster(Observer),
    Daemon(ApiClient),
}

impl SourceArgs {
    /// For a cluster, blocks until the ages are known or `--observe` has passed. If `group` is `Some`,
    /// only that group is observed, unless it may depend on the other stages of a pipeline.
    pub fn open_source(&self, group: Option<&str>, is_watching: bool) -> anyhow::Result<Source> {
        if let Some(client) = self.daemon.create_client(self.observe.is_some())? {
            return Ok(Source::Daemon(client));
        }
        let mut options = self.daemon.load_cluster_options(false)?;
        // Hot keys and diversions take a window to show.
        let is_brief = self.observe.is_none() && !is_watching;
        options.command.skips_key_samples = is_brief;
        let group_filter = &mut options.engine.scope.groups;
        if let Some(group) = group
            && !(options.policy.has_pipelines() && group_filter.allows(group))
        {
            *group_filter = NameFilter::from_exact_name(group);
            options.command.skips_unconsumed_topics = is_brief;
        }
        let _spinner = start_spinner("Watching the cluster");
        Observer::start(options, self.observe).map(Source::Cluster)
    }

    pub fn has_fixed_duration(&self) -> bool {
        self.observe.is_some()
    }
}

impl Source {
    pub fn refresh_snapshot(&mut self) {
        if let Self::Cluster(observer) = self {
            observer.refresh_snapshot();
        }
    }

    /// True if `wait_for_cause` would block.
    pub fn is_cause_pending(&self, group: &str) -> bool {
        matches!(self, Self::Cluster(observer) if observer.is_cause_pending(group))
    }

    pub fn wait_for_cause(&mut self, group: &str) {
        if let Self::Cluster(observer) = self {
            let _spinner = start_spinner("Watching its commits");
            observer.wait_for_cause(group);
        }
    }

    /// Fails unless the latest poll reached the cluster.
    pub fn get_context(&self) -> anyhow::Result<ReportContext> {
        Ok(ReportContext {
            cluster: self.get_cluster()?,
            watched_seconds: self.get_observed_seconds(),
        })
    }

    fn get_cluster(&self) -> anyhow::Result<Cluster> {
        let cluster = match self {
            Self::Cluster(Observer { snapshot, .. }) => api::get_cluster(snapshot),
            Self::Daemon(client) => client.fetch_cluster()?,
        };
        ensure_cluster_is_up(&cluster)?;
        Ok(cluster)
    }

    pub fn list_groups(&self, query: &Query) -> anyhow::Result<Page<GroupSummary>> {
        match self {
            Self::Cluster(Observer { snapshot, .. }) => Ok(api::list_groups(snapshot, query)),
            Self::Daemon(client) => client.fetch_groups(query),
        }
    }

    pub fn get_group(&self, id: &str, query: &Query) -> anyhow::Result<Group> {
        match self {
            Self::Cluster(Observer { snapshot, .. }) => api::get_group(snapshot, id, query)
                .with_context(|| api::format_group_not_found(id, query)),
            Self::Daemon(client) => client.fetch_json(
                "group",
                &Query {
                    id: Some(id.into()),
                    ..query.clone()
                },
            ),
        }
    }

    pub fn get_history(&self, id: &str, topic: Option<String>) -> anyhow::Result<History> {
        let query = Query {
            group: Some(id.into()),
            topic,
            ..Query::default()
        };
        match self {
            Self::Cluster(Observer { snapshot, .. }) => api::get_history(snapshot, id, &query)
                .with_context(|| api::format_group_not_found(id, &query)),
            Self::Daemon(client) => client.fetch_json("history", &query),
        }
    }

    pub fn list_findings(&self, query: &Query) -> anyhow::Result<Page<Arc<Finding>>> {
        match self {
            Self::Cluster(Observer { snapshot, .. }) => {
                Ok(api::list_findings(snapshot, query).page)
            }
            Self::Daemon(client) => client.fetch_json("findings", query),
        }
    }

    /// The observation time in seconds, or `None` for a daemon.
    fn get_observed_seconds(&self) -> Option<f64> {
        match self {
            Self::Cluster(it) => Some(it.snapshot.at.seconds_since(it.started_at)),
            Self::Daemon(_) => None,
        }
    }

    /// Returns a note if the observation was shorter than `window_seconds`, else an empty string.
    pub fn format_short_observation_note(&self, cluster: &Cluster) -> String {
        let short_duration = self
            .get_observed_seconds()
            .filter(|seconds| *seconds < cluster.window_seconds);
        short_duration.map_or_else(String::new, |seconds| {
            format!(
                "\nWatched for {}. Stalls and hot partitions take {} to show: use --observe, or ask a daemon with --url.\n",
                format_duration(seconds),
                format_duration(cluster.window_seconds)
            )
        })
    }
}

pub fn ensure_cluster_is_up(cluster: &Cluster) -> anyhow::Result<()> {
    let error = cluster
        .problem
        .as_deref()
        .unwrap_or("no poll has ended yet");
    ensure!(
        cluster.up,
        "no reading of cluster {}: {}",
        escape_controls(&cluster.name),
        escape_controls(error)
    );
    Ok(())
}

/// The cluster status and observation time included in a report.
#[derive(serde::Serialize)]
pub struct ReportContext {
    pub cluster: Cluster,
    watched_seconds: Option<f64>,
}
