//! Freshness: the age of the record at a group's committed offset.

mod cold_start;
mod compression;
mod fairness;
mod log_order;
mod observed_arrivals;
mod slo;
mod undeliverable;

const SECONDS: &str = "kfresh_consumer_lag_seconds";
const MAX_SECONDS: &str = "kfresh_consumer_max_lag_seconds";
const LAG: &str = "kfresh_consumer_lag";
