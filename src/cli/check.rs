//! `kfresh check`: validates the config and policy, offline or against a cluster.

use serde::Serialize;

use super::output::{Outcome, print_json, print_text, start_spinner};
use crate::analysis::drift;
use crate::config::{ClusterPlan, Flags};
use crate::model::check::ClusterReport;
use crate::monitor::one_shot::check_cluster;
use crate::report::exposition::count_series;
use crate::support::errors::{ConfigError, ConfigErrors};

#[derive(Serialize)]
struct Report<'a> {
    ok: bool,
    /// The errors that prevented a check.
    errors: Vec<&'a ConfigError>,
    clusters: Vec<ClusterReport>,
}

#[derive(clap::Args)]
pub struct Args {
    /// Do not connect, even if brokers are configured
    #[arg(long)]
    offline: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run_check(args: Args) -> anyhow::Result<Outcome> {
    let mut config_errors = ConfigErrors::default();
    let plans = config_errors
        .record_error(args.flags.load_offline_plans())
        .unwrap_or_default();
    let is_unconfigured = |plan: &ClusterPlan| plan.cluster.is_none() && plan.policy_path.is_none();
    if !args.flags.has_config() && plans.iter().any(is_unconfigured) {
        config_errors.add("nothing to check: give --policy, --config or --brokers");
    }
    let mut clusters = Vec::new();
    for plan in plans
        .iter()
        .filter(|plan| args.flags.has_config() || !is_unconfigured(plan))
    {
        let mut report = ClusterReport {
            name: plan.name.clone(),
            policy: plan.policy_path.clone(),
            topic_entries: plan.policy.iter_topic_entries().count(),
            group_entries: plan.policy.iter_group_entries().count(),
            ..ClusterReport::default()
        };
        match plan.cluster.as_ref().filter(|_| !args.offline) {
            None => drift::check_policy_offline(&plan.policy, &mut report),
            Some(cluster) => {
                let _spinner = start_spinner("Checking the cluster");
                let count = |snapshot: &_| count_series(snapshot, plan.exposition);
                if let Err(error) =
                    check_cluster(cluster, plan.exposition.max_series, count, &mut report)
                {
                    config_errors.add(format_args!("cluster {}: {error:#}", plan.name));
                    continue;
                }
            }
        }
        clusters.push(report);
    }
    let errors: Vec<_> = config_errors.iter().collect();
    let report = Report {
        ok: errors.is_empty() && clusters.iter().all(|cluster| cluster.findings.is_empty()),
        errors,
        clusters,
    };
    match args.json {
        true => print_json(&report)?,
        false => print_text(&String::from_iter(
            report.clusters.iter().map(ToString::to_string),
        ))?,
    }
    let outcome = Outcome::from_findings(!report.ok);
    config_errors.into_result().map(|()| outcome)
}
