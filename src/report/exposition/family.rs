//! Writes one metric family across clusters.

use std::sync::Arc;

use crate::metrics::catalog::Metric;
use crate::model::{AlertRouting, Partition, Snapshot};
use crate::report::text::{SampleValue, TextWriter};

/// Writes families across clusters, and counts each cluster's series.
pub struct ScrapeWriter<'a> {
    pub out: &'a mut TextWriter,
    pub snapshots: &'a [Arc<Snapshot>],
    pub series_counts: Vec<usize>,
}

/// Writes one cluster's samples of one metric family.
pub struct FamilyWriter<'a> {
    pub out: &'a mut TextWriter,
    metric: &'static Metric,
    cluster: &'a str,
    /// The cluster's index in `ScrapeWriter::snapshots`.
    pub cluster_index: usize,
}

impl ScrapeWriter<'_> {
    pub fn write_family(
        &mut self,
        metric: &'static Metric,
        mut write: impl FnMut(&mut FamilyWriter, &Snapshot),
    ) {
        self.out.begin_metric(metric);
        for (index, snapshot) in self.snapshots.iter().enumerate() {
            let initial_count = self.out.get_series_count();
            write(
                &mut FamilyWriter {
                    out: self.out,
                    metric,
                    cluster: &snapshot.cluster,
                    cluster_index: index,
                },
                snapshot,
            );
            self.series_counts[index] += self.out.get_series_count() - initial_count;
        }
    }

    pub fn write_cluster_samples<N: SampleValue>(
        &mut self,
        metric: &'static Metric,
        value: impl Fn(&Snapshot) -> Option<N>,
    ) {
        self.write_family(metric, |out, snapshot| {
            out.write_optional_sample(&[], value(snapshot))
        });
    }
}

impl FamilyWriter<'_> {
    /// Sets the label `values`, in catalog order, excluding `kafka_cluster` and `partition`.
    pub fn set_labels(&mut self, values: &[&str]) -> &mut Self {
        let names = self
            .metric
            .labels
            .iter()
            .copied()
            .filter(|&name| name != "partition");
        debug_assert_eq!(
            names.clone().count(),
            values.len() + 1,
            "{}",
            self.metric.name
        );
        self.out
            .set_labels(names.zip([self.cluster].into_iter().chain(values.iter().copied())));
        self
    }

    pub fn write_value(&mut self, value: impl SampleValue) {
        self.out.write_value(None, value);
    }

    pub fn write_partition_value(&mut self, partition: Partition, value: impl SampleValue) {
        self.out.write_value(Some(partition.0), value);
    }

    /// Writes no sample if `value` is `None`.
    pub fn write_optional_sample(&mut self, labels: &[&str], value: Option<impl SampleValue>) {
        if let Some(value) = value {
            self.set_labels(labels).write_value(value);
        }
    }

    pub fn write_info(&mut self, labels: &[&str], routing: &AlertRouting) {
        self.set_labels(labels).out.add_policy_labels(routing);
        self.write_value(1);
    }
}
