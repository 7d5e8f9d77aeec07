//! Lists everything that is wrong in a snapshot, with each cause before the problems it explains.
//! It runs for a request, not for each poll, and builds no text.

mod cluster;
mod groups;
mod order;
mod problem;
mod topics;

pub use order::{list_problems, retain_with_explanations};
pub use problem::{Condition, Problem, ProblemId, ProblemKind};
pub use topics::iter_violations;
