//! Seeded simulation tests of the skew analysis.

mod bytes;
mod detection;
mod key_analysis;
mod placement;
mod sampling;
mod simulation;
mod trials;
mod windowed_keys;
