//! Real Kafka, kfresh, Prometheus and Alertmanager on loopback, for tests and benchmarks.
//!
//! ```text
//! let scenario = Scenario::new();
//! let orders = scenario.create_topic("orders", 1);
//! orders.append_records(0, 100);
//! let billing = scenario.register_group("billing");
//! billing.commit(&orders, 0, 58);
//! let kfresh = scenario.configure_kfresh().start();
//! kfresh.wait_for_value(&billing.select_metric("kfresh_consumer_lag"), 42.0);
//! ```
//!
//! Helpers panic on failure. Processes and background tasks stop on drop.

// Each program that includes the harness uses a different part of it.
#![allow(dead_code)]

pub mod admin;
pub mod alertmanager;
pub mod browser;
pub mod clock;
pub mod consumer;
pub mod forwarder;
pub mod http;
pub mod java;
pub mod kafka;
pub mod kfresh;
pub mod load_check;
pub mod member;
pub mod monitor;
pub mod openapi;
pub mod pki;
pub mod poller;
pub mod process;
pub mod producer;
pub mod prometheus;
pub mod proxy;
pub mod remedies;
pub mod scenario;
pub mod scrape;
pub mod streams;
pub mod time;
pub mod truncation;
pub mod wire;
