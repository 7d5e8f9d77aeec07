//! `kfresh keys`: reports a topic's traffic distribution over partitions and keys.

use std::time::Duration;

use anyhow::{bail, ensure};

use super::output::{Outcome, print_json, print_text, start_spinner};
use super::source::{DaemonArgs, ensure_cluster_is_up};
use crate::model::Reason;
use crate::model::keys::KeysReport;
use crate::monitor::one_shot::{KeyRange, analyze_keys};
use crate::report::api::Query;
use crate::report::terminal;
use crate::support::format::describe_reason;
use crate::support::value;

#[derive(clap::Args)]
pub struct Args {
    topic: String,
    /// Predict the busiest partition's share, and the keys that would move, for this partition
    /// count
    #[arg(long, value_name = "N", conflicts_with = "url", value_parser = value::parse_count::<u32>)]
    partitions: Option<u32>,
    /// The duration of history to analyze [default: the window, or the whole log if that has few
    /// records]
    #[arg(long, value_name = "DURATION", conflicts_with = "url", value_parser = value::parse_positive_duration)]
    since: Option<Duration>,
    /// Analyze the whole log
    #[arg(long, conflicts_with_all = ["since", "url"])]
    from_beginning: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: DaemonArgs,
}

fn fetch_report(args: &Args) -> anyhow::Result<KeysReport> {
    let range = match args.since {
        _ if args.from_beginning => KeyRange::WholeLog,
        Some(duration) => KeyRange::Last(duration),
        None => KeyRange::Automatic,
    };
    let requires_cluster = range != KeyRange::Automatic || args.partitions.is_some();
    if let Some(client) = args.source.create_client(requires_cluster)? {
        ensure_cluster_is_up(&client.fetch_cluster()?)?;
        let query = Query {
            topic: Some(args.topic.clone()),
            ..Query::default()
        };
        return client.fetch_json("keys", &query);
    }
    let options = args.source.load_cluster_options(requires_cluster)?;
    let _spinner = start_spinner("Sampling keys");
    analyze_keys(&options, &args.topic, range, args.partitions)
}

pub fn run_keys(args: Args) -> anyhow::Result<Outcome> {
    let report = fetch_report(&args)?;
    if args.json {
        print_json(&report)?;
    } else {
        print_text(&terminal::keys::render_report(&report))?;
    }

    let traffic = &report.traffic;
    if traffic.sampled_records == 0 {
        match (traffic.sample_problem, args.partitions) {
            (None | Some(Reason::Denied | Reason::ReadsOff), None) => {}
            (None, Some(_)) => bail!("there are no records to predict from"),
            (Some(reason), _) => {
                bail!("no keys could be read, because {}", describe_reason(reason))
            }
        }
    }
    ensure!(
        args.partitions.is_none() || report.prediction.is_some(),
        "a resize cannot be predicted, because no known hash puts the keys where they are"
    );
    Ok(Outcome::from_findings(
        traffic.has_findings(Some(report.needs_keys)),
    ))
}
