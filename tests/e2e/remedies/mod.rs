//! Remedies, alert annotations and runbook steps are safe to follow.

mod healthy_consumers;
mod texts;

use crate::harness::remedies::find_destructive_advice;
