//! Fault tolerance: broker failures, broken connections and invalid data.

pub mod cluster;
mod outages;

const LAG: &str = "kfresh_consumer_lag";
const UNMEASURED: &str = "kfresh_consumer_unmeasured_partitions";
