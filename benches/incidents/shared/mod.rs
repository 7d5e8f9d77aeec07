//! The ground truth, the recording format and the scores that the replay in `tests/incidents/` shares.

// The benchmark and the replay each use a subset of this module.
#![allow(dead_code)]

pub mod recording;
pub mod sample;
pub mod scores;
pub mod table;
pub mod truth;
