//! `kfresh explain`: the diagnosis of one group.

use std::sync::Arc;

use serde::Serialize;

use super::output::{Outcome, print_json, print_text};
use super::source::{ReportContext, Source, SourceArgs};
use crate::model::Finding;
use crate::report::api::{Group, HistoryEvent, MAX_LIMIT, Query};
use crate::report::terminal::explain::{render_overview, render_partitions};
use crate::report::terminal::timeline::render_timeline;

const DEFAULT_PARTITION_LIMIT: usize = 24;
const FINDING_LIMIT: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The group's id
    group: String,
    /// Report only this topic of the group
    #[arg(long)]
    topic: Option<String>,
    /// List only the worst N partitions [default: 24, or 1000 with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=MAX_LIMIT as i64))]
    limit: Option<u16>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    context: ReportContext,
    group: Group,
    findings: Vec<Arc<Finding>>,
    timeline: Vec<HistoryEvent>,
}

impl Report {
    fn from_source(source: &Source, args: &Args) -> anyhow::Result<Self> {
        let default_limit = if args.json {
            MAX_LIMIT
        } else {
            DEFAULT_PARTITION_LIMIT
        };
        let partitions = Query {
            topic: args.topic.clone(),
            limit: Some(args.limit.map_or(default_limit, usize::from)),
            ..Query::default()
        };
        let findings = Query {
            group: Some(args.group.clone()),
            limit: Some(FINDING_LIMIT),
            ..partitions.clone()
        };
        Ok(Self {
            context: source.get_context()?,
            group: source.get_group(&args.group, &partitions)?,
            findings: source.list_findings(&findings)?.items,
            timeline: source.get_history(&args.group, partitions.topic)?.events,
        })
    }
}

pub fn run_explain(args: Args) -> anyhow::Result<Outcome> {
    let mut source = args.source.open_source(Some(&args.group), false)?;
    let mut report = Report::from_source(&source, &args)?;
    let is_cause_pending =
        !args.source.has_fixed_duration() && source.is_cause_pending(&args.group);
    if !args.json {
        print_text(&(render_overview(&report.group) + &render_partitions(&report.group)))?;
    }
    if is_cause_pending {
        source.wait_for_cause(&args.group);
        report = Report::from_source(&source, &args)?;
    }
    if args.json {
        print_json(&report)?;
    } else {
        let cluster = &report.context.cluster;
        let update = is_cause_pending.then(|| {
            format!(
                "\nAfter watching its commits:\n{}",
                render_overview(&report.group)
            )
        });
        print_text(
            &(update.unwrap_or_default()
                + &render_timeline(&report.timeline, &report.findings, cluster.at)
                + &source.format_short_observation_note(cluster)),
        )?;
    }
    let overview = &report.group.overview;
    Ok(Outcome::from_findings(
        overview.is_late_or_unknown() || overview.abandoned,
    ))
}
