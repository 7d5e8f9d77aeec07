//! The options that select the series of a scrape.

use crate::model::{Shard, labelled};

#[derive(Debug, Clone, Copy)]
pub struct ExpositionOptions {
    /// The limit on series for each cluster.
    pub max_series: usize,
    pub rollup_only: bool,
    pub owner_info: bool,
    pub compat: CompatMode,
    pub shard: Shard,
}

impl Default for ExpositionOptions {
    fn default() -> Self {
        Self {
            max_series: 500_000,
            rollup_only: false,
            owner_info: false,
            compat: CompatMode::Off,
            shard: Shard::default(),
        }
    }
}

labelled! {
    /// Whether and where kafka_exporter's metrics are served.
    pub enum CompatMode {
        Off = "off",
        /// The metrics are served on `/metrics`.
        KafkaExporter = "kafka-exporter",
        /// The metrics are served on `/metrics/compat`.
        KafkaExporterSeparate = "kafka-exporter-apart",
    }
}
