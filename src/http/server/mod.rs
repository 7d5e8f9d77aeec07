//! The HTTP server: connections, TLS and basic auth.

mod basic_auth;
mod listener;
mod middleware;
mod tls;
mod web_config;

pub use listener::Server;

#[cfg(test)]
mod tests;
