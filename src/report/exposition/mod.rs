//! Renders snapshots as the Prometheus metrics defined in `metrics::catalog`.

mod consumers;
mod family;
mod options;
mod outages;
mod partitions;
mod pipelines;
mod topics;

use std::sync::Arc;

pub use options::{CompatMode, ExpositionOptions};

use super::text::TextWriter;
use crate::metrics::catalog as metric;
use crate::model::Snapshot;
use family::ScrapeWriter;

pub fn write_metrics(
    snapshots: &[Arc<Snapshot>],
    options: &ExpositionOptions,
    out: &mut TextWriter,
) {
    out.begin_metric(&metric::BUILD_INFO);
    out.write_sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);

    let mut scrape = ScrapeWriter {
        out,
        snapshots,
        series_counts: vec![0; snapshots.len()],
    };
    consumers::write_consumer_metrics(&mut scrape);
    pipelines::write_pipeline_metrics(&mut scrape);
    topics::write_topic_metrics(&mut scrape);
    outages::write_outage_metrics(&mut scrape);
    let dropped = partitions::write_partition_metrics(&mut scrape, options);
    let series = scrape.series_counts.clone();
    scrape.write_family(&metric::SERIES, |out, _| {
        out.write_optional_sample(&[], Some(series[out.cluster_index]))
    });
    scrape.write_family(&metric::DROPPED_SERIES, |out, _| {
        out.write_optional_sample(&[], Some(dropped[out.cluster_index]))
    });

    let shard = options.shard.index.to_string();
    scrape.write_family(&metric::SHARDS, |out, _| {
        out.set_labels(&[&shard]).write_value(options.shard.count)
    });
    scrape.write_cluster_samples(&metric::UP, |cluster| Some(cluster.up));
    scrape.write_cluster_samples(&metric::LAST_POLL, |cluster| {
        cluster
            .last_poll
            .map(|time| cluster.clock_offset.to_wall_time(time).as_seconds())
    });
    scrape.write_cluster_samples(&metric::POLL_INTERVAL, |cluster| {
        Some(cluster.interval_seconds)
    });
    scrape.write_cluster_samples(&metric::WINDOW, |cluster| Some(cluster.window_seconds));
    scrape.write_cluster_samples(&metric::POLL_DURATION, |cluster| {
        (cluster.poll_count > 0).then_some(cluster.poll_seconds)
    });
    scrape.write_cluster_samples(&metric::POLICY_RELOAD, |cluster| {
        Some(cluster.policy_error.is_none())
    });
    scrape.write_cluster_samples(&metric::UNAVAILABLE, |cluster| {
        cluster.unavailable_partitions.as_deref().map(<[_]>::len)
    });
    scrape.write_cluster_samples(&metric::BROKERS, |cluster| {
        cluster.last_poll.map(|_| cluster.brokers.len())
    });
    scrape.write_cluster_samples(&metric::BROKERS_UNREACHABLE, |cluster| {
        cluster.last_poll.map(|_| {
            cluster
                .brokers
                .iter()
                .filter(|broker| !broker.reachable)
                .count()
        })
    });
}

/// Returns the number of series that `snapshot` has before `max_series` is applied.
pub fn count_series(snapshot: &Arc<Snapshot>, options: ExpositionOptions) -> usize {
    let mut writer = TextWriter::default();
    write_metrics(
        std::slice::from_ref(snapshot),
        &ExpositionOptions {
            max_series: usize::MAX,
            ..options
        },
        &mut writer,
    );
    writer.get_series_count()
}
