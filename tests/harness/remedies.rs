//! Detects remedy text that can cause data loss.

use regex_lite::Regex;

/// Returns the first instruction in `text` that would cause data loss.
pub fn find_destructive_advice(text: &str) -> Option<&str> {
    let regex = Regex::new(concat!(
        r"(?i)--(delete|execute|reset-offsets|shift-by|to-latest)|delete-records|commit past|",
        r"\b(skip|park|discard|drop|delete|remove|reset|abort|purge|truncate|recreate) ",
        r"(it|its|the|that|this|those|these|a|an|all)\b",
    ));
    // Ignore a match after this runbook reference, whose procedure backs up the offsets first.
    let mut matches = regex.as_ref().unwrap().find_iter(text);
    matches
        .find(|matched| {
            !text[..matched.start()]
                .ends_with("in the runbook, which saves the offsets and then runs ")
        })
        .map(|matched| matched.as_str())
}
