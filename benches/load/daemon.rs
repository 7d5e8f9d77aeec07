//! A kfresh daemon with a policy and a finding, so that every route and view has content.

use serde_json::{Map, Value, json};

use crate::Options;
use crate::harness::http;
use crate::harness::monitor::{ExporterKind, Monitor};
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::time::{BackgroundTask, wait_for};
use crate::shape::Shape;
use crate::workload::Workload;

const OWNER_COUNT: usize = 20;
const DEFAULT_PIPELINE_LENGTH: usize = 3;
/// The minimum number of topics that form pipelines and have a violation each.
const PIPELINE_TOPIC_COUNT: usize = 60;

/// Returns a policy with owners, violations, and pipelines of `pipeline_length` topics.
pub fn build_policy(shape: Shape, pipeline_length: usize) -> Value {
    let topics = (0..shape.topics).map(|index| {
        let mut topic = json!({ "owner": format!("team-{}", index % OWNER_COUNT) });
        if index < PIPELINE_TOPIC_COUNT.max(pipeline_length) {
            topic["partitions"] = json!({ "count": shape.partitions + 1 });
            let consumer = match (index + 1) % pipeline_length != 0 && index + 1 < shape.topics {
                true => json!({ "outputTopics": [shape.get_topic_name(index + 1)] }),
                false => json!({ "endToEndFreshness": "5m" }),
            };
            topic["consumers"] = json!({ shape.get_group_name(index): consumer });
        }
        (shape.get_topic_name(index), topic)
    });
    json!({ "topics": Map::from_iter(topics) })
}

pub struct Daemon {
    pub monitor: Monitor,
    pub finding_id: String,
    pub violation_id: String,
    _traffic: BackgroundTask,
    _proxy: Option<Proxy>,
    _scenario: Scenario,
}

impl Daemon {
    pub fn start(options: &Options, workload: &Workload) -> Self {
        // A rewind of this group is the finding.
        let scenario = Scenario::on(&workload.get_kafka());
        let topic = scenario.create_topic("replayed", 1);
        let group = scenario.register_group("replay");
        topic.append_records(0, 10);
        group.commit(&topic, 0, 10);

        let (broker, _proxy) = options.connect_broker(workload);
        let program = options.get_program(ExporterKind::Kfresh, workload);
        let mut program = program.expect("kfresh's default path");
        if options.pipeline_length.is_none() {
            let policy = build_policy(workload.shape, DEFAULT_PIPELINE_LENGTH);
            let path = scenario.write_file("policy.yaml", policy.to_string());
            program.args.extend(["--policy".into(), path]);
        }
        let _traffic = workload.start_traffic();
        let monitor = program.start(&broker, options.interval);
        monitor.wait_for_readiness();
        group.commit(&topic, 0, 0);
        let [finding_id, violation_id] = ["findings", "violations"].map(|list| {
            wait_for(list, || {
                let page = http::get(&monitor.get_url(&format!("/api/v1/{list}")), &[]).ok()?;
                Some(page.json()["items"][0]["id"].as_str()?.to_owned())
            })
        });
        Self {
            monitor,
            finding_id,
            violation_id,
            _traffic,
            _proxy,
            _scenario: scenario,
        }
    }
}
