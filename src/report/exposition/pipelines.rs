//! The metrics of pipeline stages.

use super::family::{FamilyWriter, ScrapeWriter};
use crate::metrics::catalog::{self as metric, Metric};
use crate::model::pipeline::{PipelineSet, StageId, StageSnapshot};

fn list_labels(id: &StageId) -> [&str; 2] {
    [&id.group, id.topic.as_deref().unwrap_or_default()]
}

fn write_stage_samples(
    scrape: &mut ScrapeWriter,
    metric: &'static Metric,
    write: impl Fn(&mut FamilyWriter, &PipelineSet, &StageSnapshot),
) {
    scrape.write_family(metric, |out, snapshot| {
        let stages = snapshot.pipelines.stages.iter();
        for stage in stages.filter(|stage| stage.is_local) {
            write(out, &snapshot.pipelines, stage);
        }
    });
}

pub fn write_pipeline_metrics(scrape: &mut ScrapeWriter) {
    write_stage_samples(scrape, &metric::END_TO_END_LAG, |out, _, stage| {
        let seconds = stage
            .age
            .get_measured_seconds()
            .filter(|_| stage.has_upstream);
        out.write_optional_sample(&list_labels(&stage.id), seconds);
    });
    write_stage_samples(scrape, &metric::END_TO_END_MIN_LAG, |out, _, stage| {
        let seconds = stage.age.get_lower_bound().filter(|_| stage.has_upstream);
        out.write_optional_sample(&list_labels(&stage.id), seconds);
    });
    write_stage_samples(scrape, &metric::END_TO_END_OBJECTIVE, |out, _, stage| {
        out.write_optional_sample(&list_labels(&stage.id), stage.objective_seconds);
    });
    write_stage_samples(scrape, &metric::END_TO_END_BLAME, |out, set, stage| {
        if let Some(blame) = &stage.blame {
            let [group, topic] = list_labels(&stage.id);
            out.set_labels(&[group, topic, blame.severity.as_str()])
                .write_value(set.stages[blame.delayed_stage].age.seconds);
        }
    });
    write_stage_samples(scrape, &metric::LATE_STAGE_INFO, |out, set, stage| {
        if let Some(late_stage) = set.find_late_stage(stage) {
            let labels = [list_labels(&stage.id), list_labels(&late_stage.id)];
            out.set_labels(labels.as_flattened()).write_value(1);
        }
    });
}
