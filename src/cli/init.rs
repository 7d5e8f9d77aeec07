//! `kfresh init`: generates an initial policy from a live cluster.

use std::sync::Arc;

use anyhow::ensure;

use super::output::{Outcome, print_json, print_text, start_spinner};
use crate::analysis::policy_draft::PolicyDraft;
use crate::config::Flags;
use crate::model::Reason;
use crate::monitor::MonitorOptions;
use crate::monitor::one_shot::draft_policy;
use crate::support::format::{describe_reason, format_count};

#[derive(clap::Args)]
pub struct Args {
    /// Print the policy as JSON, which is also a valid policy file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run_init(args: Args) -> anyhow::Result<Outcome> {
    let cluster = MonitorOptions {
        policy: Arc::default(),
        policy_path: None,
        ..args.flags.load_single_cluster()?
    };
    let draft = build_draft(&cluster)?;
    match args.json {
        true => print_json(&draft.to_json())?,
        false => print_text(&draft.to_yaml()?)?,
    }
    Ok(Outcome::Clean)
}

fn build_draft(cluster: &MonitorOptions) -> anyhow::Result<PolicyDraft> {
    let spinner = start_spinner("Surveying the cluster");
    let (draft, unsampled) = draft_policy(cluster)?;
    ensure!(
        !draft.topics.is_empty(),
        "no topic is visible: the cluster has none, the filters leave all out, or Describe is missing"
    );
    drop(spinner);
    for (reason, topics) in unsampled {
        let explanation = match reason {
            Reason::OverBudget => "--startup-budget ran out; raise it",
            Reason::Pending => "reading took too long; try fewer, with --include-topics",
            _ => describe_reason(reason),
        };
        crate::monitor::logging::write_stderr(&format!(
            "No fields were guessed for {}, because {explanation}.",
            format_count(topics, "topic")
        ));
    }
    Ok(draft)
}
