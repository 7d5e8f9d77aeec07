//! `kfresh status`: lists groups by descending severity, once or until interrupted.

use std::io::{IsTerminal, Write, stdout};
use std::time::Duration;

use serde::Serialize;

use super::output::{Outcome, print_json, print_text};
use super::source::{ReportContext, Source, SourceArgs};
use crate::report::api::{GroupSummary, Query};
use crate::report::terminal::status::render_groups;

const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const DEFAULT_WATCH_LIMIT: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// List only groups with all these words in their id, topic, owner, status or cause
    #[arg(value_name = "WORD")]
    search: Vec<String>,
    /// List only late groups
    #[arg(long)]
    late: bool,
    /// List only the worst N [default: all, or 20 with --watch]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Refresh the list until interrupted
    #[arg(long)]
    watch: bool,
    /// Print JSON; with --watch, one document per line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    context: ReportContext,
    total: usize,
    groups: Vec<GroupSummary>,
}

impl Report {
    fn from_source(source: &Source, query: &Query) -> anyhow::Result<Self> {
        let (context, page) = (source.get_context()?, source.list_groups(query)?);
        Ok(Self {
            context,
            total: page.total,
            groups: page.items,
        })
    }

    fn render_text(&self, source: &Source) -> String {
        let cluster = &self.context.cluster;
        render_groups(cluster, &self.groups, self.total)
            + &source.format_short_observation_note(cluster)
    }
}

pub fn run_status(args: Args) -> anyhow::Result<Outcome> {
    let default_limit = if args.watch && !args.json {
        DEFAULT_WATCH_LIMIT
    } else {
        u32::MAX as usize
    };
    let query = Query {
        q: args.search.join(" "),
        late: args.late.then_some(true),
        limit: Some(args.limit.map_or(default_limit, |limit| limit as usize)),
        ..Query::default()
    };
    query.check_search_limits()?;
    let source = args.source.open_source(None, args.watch)?;
    if args.watch {
        return watch_status(source, &query, args.json);
    }
    let report = Report::from_source(&source, &query)?;
    if args.json {
        print_json(&report)?;
    } else {
        print_text(&report.render_text(&source))?;
    }
    Ok(Outcome::from_findings(
        report.groups.iter().any(GroupSummary::is_late_or_unknown),
    ))
}

/// Prints errors and retries while `source` is unreachable. Returns when a write to stdout fails.
fn watch_status(mut source: Source, query: &Query, json: bool) -> anyhow::Result<Outcome> {
    loop {
        let text = match (Report::from_source(&source, query), json) {
            (Ok(report), true) => serde_json::to_string(&report)?,
            (Ok(report), false) => report.render_text(&source),
            (Err(error), true) => serde_json::json!({ "error": format!("{error:#}") }).to_string(),
            (Err(error), false) => format!("error: {error:#}\n"),
        };
        let clear_screen = if stdout().is_terminal() && !json {
            "\x1b[H\x1b[2J"
        } else {
            ""
        };
        if writeln!(stdout(), "{clear_screen}{text}").is_err() {
            return Ok(Outcome::Clean);
        }
        std::thread::sleep(REFRESH_INTERVAL);
        source.refresh_snapshot();
    }
}
