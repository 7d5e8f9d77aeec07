//! Computes the number of members that a group needs.

mod capacity;
mod demand;
mod drain;
mod load;
mod planner;
mod stabilizer;

pub use demand::count_consumers_needed;
pub use load::AssignedPartitions;
pub use planner::{PlannerInputs, ScalingPlanner};
