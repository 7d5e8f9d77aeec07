//! `kfresh audit`: checks per-key order over a range of one topic's history.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use indicatif::ProgressStyle;

use super::output::{Outcome, print_json, print_text, start_spinner};
use crate::config::Flags;
use crate::model::audit::{HistoryReport, Undecodable};
use crate::monitor::one_shot::audit_history;
use crate::policy::{EntityId, FieldPath, TopicPolicy, ValueSource, syntax};
use crate::report::terminal;
use crate::support::clock;
use crate::support::value;

#[derive(clap::Args)]
pub struct Args {
    topic: String,
    /// The duration of history to audit
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = value::parse_positive_duration)]
    since: Duration,
    /// Read the whole log
    #[arg(long, conflicts_with = "since")]
    from_beginning: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    overrides: PolicyOverrides,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policy overrides")]
struct PolicyOverrides {
    /// Dotted payload path of the entity id; repeat it to try several in turn
    #[arg(long, value_name = "PATH", value_delimiter = ',', value_parser = syntax::parse_field_path)]
    key_field: Vec<FieldPath>,
    /// A composite entity id, such as '{tenantId}:{caseId}'
    #[arg(long, value_name = "TEMPLATE", conflicts_with = "key_field")]
    #[arg(value_parser = |text: &str| syntax::parse_template(text).map(EntityId::Template))]
    key_template: Option<EntityId>,
    /// Dotted payload path of the version; repeat it for each part of a log position
    #[arg(long, value_name = "PATH", value_delimiter = ',', value_parser = syntax::parse_field_path)]
    sequence_field: Vec<FieldPath>,
    /// The header that holds the version
    #[arg(long, value_name = "NAME", conflicts_with = "sequence_field", value_parser = value::parse_name)]
    sequence_header: Option<String>,
    /// Whether versions increment by one, or only increase, like log positions [default: contiguous]
    #[arg(long, value_name = "KIND", value_parser = ["contiguous", "increasing"])]
    sequence: Option<String>,
    /// Dotted payload path of the event type [default: eventType]
    #[arg(long, value_name = "PATH", value_parser = syntax::parse_field_path)]
    event_type_field: Option<FieldPath>,
    /// The header that holds the event type
    #[arg(long, value_name = "NAME", conflicts_with = "event_type_field", value_parser = value::parse_name)]
    event_type_header: Option<String>,
}

impl PolicyOverrides {
    fn apply_to_policy(self, policy: TopicPolicy) -> TopicPolicy {
        let to_value_source = |paths: Vec<FieldPath>, header: Option<String>| {
            ValueSource::from_paths(paths).or(header.map(ValueSource::Header))
        };
        let is_sparse = policy.sparse_versions || self.sequence_field.len() > 1;
        let fields = (!self.key_field.is_empty()).then_some(EntityId::Field(self.key_field));
        TopicPolicy {
            entity: fields.or(self.key_template).or(policy.entity),
            version: to_value_source(self.sequence_field, self.sequence_header).or(policy.version),
            sparse_versions: self.sequence.map_or(is_sparse, |kind| kind == "increasing"),
            event_type: to_value_source(
                Vec::from_iter(self.event_type_field),
                self.event_type_header,
            )
            .or(policy.event_type),
            ..policy
        }
    }
}

pub fn run_audit(args: Args) -> anyhow::Result<Outcome> {
    let (settings, topic) = (args.flags.load_single_cluster()?, &args.topic);
    let policy = args.overrides.apply_to_policy(TopicPolicy::clone(
        &settings.policy.resolve_topic_policy(topic),
    ));
    ensure!(
        policy.is_audited(),
        "no ordering check is configured for topic {topic:?}: set --sequence-field, --sequence-header or --key-field, or configure one in --policy"
    );
    ensure!(
        policy.sparse_versions
            || !policy
                .version
                .as_ref()
                .is_some_and(ValueSource::has_several_parts),
        "--sequence contiguous needs a version of one field"
    );
    ensure!(
        settings.engine.read_records.allows(true),
        "an audit reads records, which --read-records none rules out"
    );
    ensure!(
        settings.engine.read_records.allows(policy.routing.declared),
        "the policy does not declare {topic:?}, so --read-records declared rules out reading it"
    );

    let progress_bar = start_spinner("Auditing");
    progress_bar.set_style(ProgressStyle::with_template(
        "{spinner} {msg} {wide_bar} {human_pos}/{human_len} offsets, {eta} left",
    )?);
    let since = (!args.from_beginning).then(|| clock::now() - args.since);
    let mut history = audit_history(
        &settings,
        topic,
        &Arc::new(policy),
        since,
        |position, total| {
            progress_bar.update(|state| {
                state.set_len(total);
                state.set_pos(position);
            });
        },
    )?;
    drop(progress_bar);
    let clock_offset = clock::measure_offset();
    let finding_times = history.findings.iter_mut().map(|finding| &mut finding.at);
    for time in finding_times.chain(&mut history.since) {
        *time = clock_offset.to_wall_time(*time);
    }

    let coverage = check_coverage(&history);
    if args.json {
        print_json(&history)?;
    } else {
        print_text(&terminal::audit::render_report(&history, coverage.is_ok()))?;
    }
    coverage?;
    Ok(Outcome::from_findings(!history.findings.is_empty()))
}

/// Fails if coverage is 0 or the schema registry was unavailable: an empty result is then inconclusive.
fn check_coverage(history: &HistoryReport) -> anyhow::Result<()> {
    let has_reason = |expected: Undecodable| {
        history
            .snapshot
            .undecodable
            .iter()
            .any(|(reason, _)| **reason == *expected.as_str())
    };
    let has_no_coverage = history.snapshot.coverage == Some(0.0);
    if let Some(error) = &history.registry_problem
        && (has_no_coverage || has_reason(Undecodable::RegistryUnavailable))
    {
        bail!("{}", crate::support::format::escape_controls(error));
    }
    ensure!(
        !(has_no_coverage && has_reason(Undecodable::NoRegistry)),
        "the records are in Confluent's wire format: give --schema-registry-url"
    );
    for (reason, framing) in [
        (Undecodable::GlueFraming, "AWS Glue's framing"),
        (
            Undecodable::ApicurioFraming,
            "Apicurio's 8-byte ids or headers",
        ),
    ] {
        ensure!(
            !(has_no_coverage && has_reason(reason)),
            "the records use {framing}, with which kfresh decodes only JSON: use --sequence-header"
        );
    }
    ensure!(
        !(has_no_coverage && has_reason(Undecodable::NoVersion)),
        "no record has a version where --sequence-field, --sequence-header or the policy says"
    );
    ensure!(
        !(has_no_coverage && has_reason(Undecodable::NoKeyField)),
        "no record has an entity id where --key-field, --key-template or the policy says"
    );
    ensure!(
        !(has_no_coverage && has_reason(Undecodable::NoEventType)),
        "no record has an event type, which transitions need: give --event-type-field or --event-type-header"
    );
    ensure!(
        !(has_no_coverage && history.snapshot.undecodable.is_empty()),
        "no record has a key or an entity id: --key-field says where the payload has one"
    );
    ensure!(!has_no_coverage, "no record could be decoded");
    Ok(())
}
