//! The shipped rules, routing and dashboards, on real Prometheus and Alertmanager.

mod catalog;
mod dashboards;
mod inhibition;
mod labels;
mod notifications;
pub mod shipped;
