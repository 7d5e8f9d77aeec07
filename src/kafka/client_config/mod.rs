//! Parses Kafka client properties once, into the settings of the admin client and of librdkafka.

mod connection;
mod java;
mod jks;
mod key_store;
mod librdkafka;
mod names;
mod network;
mod oauth;
#[cfg(test)]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../../../tests/harness/pki.rs"]
pub(crate) mod pki;
mod properties;
mod properties_file;
mod sasl;
mod syntax;
#[cfg(test)]
mod tests;
mod tls;

pub use connection::{ClientConfig, Connection};
pub use network::BrokerAddress;
