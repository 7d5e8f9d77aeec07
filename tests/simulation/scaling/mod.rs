//! The desired member count, with a model of a group of Java consumers.

mod closed_loop;
mod desired_members;
mod group;
#[path = "../../../benches/scaling/shared/mod.rs"]
mod shared;
