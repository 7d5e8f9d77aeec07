//! The HTTP server and its endpoints. This module makes no Kafka requests.

pub mod metrics;
mod render_pool;
pub mod server;
pub mod site;
