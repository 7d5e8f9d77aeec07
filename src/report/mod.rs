//! Renders snapshots as Prometheus metrics, JSON API responses and terminal text.

pub mod api;

pub mod compat;
pub mod exposition;
pub mod terminal;
pub mod text;
