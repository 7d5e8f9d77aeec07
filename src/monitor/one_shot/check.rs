//! Compares the policy and the ACLs with a live cluster, for `kfresh check`.

use std::sync::Arc;

use anyhow::Context;

use super::snapshot::{CommandMonitor, MAX_INTERVAL};
use super::{acls, cost};
use crate::analysis::drift;
use crate::kafka::Admin;
use crate::model::Snapshot;
use crate::model::check::ClusterReport;
use crate::monitor::options::MonitorOptions;

/// The number of polls that give usable rates.
const POLL_COUNT: u64 = 3;
/// The number of polls whose probes and samples the series count and the violations need.
const FETCHED_POLL_COUNT: u64 = 2;

/// Adds missing ACLs, violations, drift and the cost estimate to `report`.
pub fn check_cluster(
    options: &MonitorOptions,
    max_series: usize,
    count_series: impl FnOnce(&Arc<Snapshot>) -> usize,
    report: &mut ClusterReport,
) -> anyhow::Result<()> {
    let mut monitor_options = options.clone();
    monitor_options.engine.timing.interval = options.engine.timing.interval.min(MAX_INTERVAL);
    let monitor = CommandMonitor::start_for_all_shards(monitor_options)?;
    let collect_snapshot = |poll_count, fetched_poll_count| {
        (monitor.collect_snapshot(poll_count, fetched_poll_count)).context("cannot reach Kafka")
    };
    let admin = Admin::connect(&options.client)?;
    admin.open_connections();
    // The ACLs are tested while the later polls run.
    let snapshot = collect_snapshot(1, 0)?;
    let topics = acls::check_acls(&admin, options, &snapshot, report)?;
    let snapshot = collect_snapshot(POLL_COUNT, FETCHED_POLL_COUNT)?;
    drop(monitor);
    drift::find_cluster_drift(
        &options.policy,
        options.engine.read_records,
        &snapshot,
        &topics,
        report,
    );
    let topics: Vec<_> = topics.into_values().flatten().collect();
    report.cost = Some(cost::estimate_cost(
        &admin,
        options,
        &snapshot,
        &topics,
        count_series(&snapshot),
        max_series,
    )?);
    Ok(())
}
