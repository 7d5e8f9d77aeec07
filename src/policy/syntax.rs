//! Parsers for the policy's field paths, templates, names and labels.

use super::resolved::{FieldPath, TemplatePart};
use crate::model::Name;
use crate::support::value::{format_mismatch, parse_name, quote_input};

/// Labels that kfresh, its rules or Prometheus put on the same series and alerts.
const RESERVED_LABELS: &str = "alertname alertstate category cause check consumer_group declared \
    event_type kafka_cluster key_hash kfresh_shard kind le max_lag owner partition preceded_by quantile \
    reason rule runbook_url severity status topic";
/// Labels of a scrape target. The rules join on `namespace` and drop the others by aggregation.
const TARGET_LABELS: &str = "container endpoint instance job namespace node pod service";

pub fn is_glob(name: &str) -> bool {
    name.contains(['*', '?'])
}

pub fn parse_field_path(text: &str) -> Result<FieldPath, String> {
    let path = text.strip_prefix("$.").unwrap_or(text);
    let keys: FieldPath = path.split('.').map(String::from).collect();
    let is_invalid = |key: &String| key.is_empty() || key.contains(['[', '{', '*', ',']);
    match keys.iter().any(is_invalid) || path.starts_with('/') {
        true => Err(format_mismatch(text, "a dotted path such as after.id")),
        false => Ok(keys),
    }
}

pub fn parse_template(text: &str) -> Result<Vec<TemplatePart>, String> {
    let build_error = || format_mismatch(text, "a template such as \"{tenantId}:{caseId}\"");
    if !text.contains('{') || text.contains("${") {
        return Err(build_error());
    }
    let mut parts = Vec::new();
    for (index, piece) in text.split('{').enumerate() {
        let mut literal = piece;
        if index > 0 {
            let (path, rest) = piece.split_once('}').ok_or_else(build_error)?;
            parts.push(TemplatePart::Field(parse_field_path(path.trim())?));
            literal = rest;
        }
        if literal.contains('}') {
            return Err(build_error());
        }
        if !literal.is_empty() {
            parts.push(TemplatePart::Text(literal.into()));
        }
    }
    Ok(parts)
}

/// Returns the ratio. A value of at most 1 is rejected, since it is probably a ratio already.
pub fn parse_percentage(text: &str) -> Result<f64, String> {
    // Parsing with an exponent gives 0.999, whereas a division gives 0.9990000000000001.
    let ratio = format!("{}e-2", text.strip_suffix('%').unwrap_or(text).trim()).parse();
    (ratio.ok().filter(|&ratio| 0.01 < ratio && ratio < 1.0))
        .ok_or_else(|| format_mismatch(text, "a percentage above 1 and below 100, such as 99.9"))
}

pub fn parse_topic_pattern(text: &str) -> Result<Name, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-*?".contains(c);
    match (1..=249).contains(&text.len()) && text.chars().all(is_allowed) {
        true => Ok(text.into()),
        false => Err(format!(
            "{} is not a topic: a name has up to 249 of a-z A-Z 0-9 . _ - and a glob adds * and ?",
            quote_input(text)
        )),
    }
}

pub fn parse_topic_name(text: &str) -> Result<Name, String> {
    match is_glob(text) {
        true => Err(format!("{} is a glob; name each topic", quote_input(text))),
        false => parse_topic_pattern(text),
    }
}

pub fn parse_group_pattern(text: &str) -> Result<Name, String> {
    match text {
        "" => Err("a group id cannot be empty".into()),
        _ => Ok(text.into()),
    }
}

pub fn parse_group_id(text: &str) -> Result<Name, String> {
    match is_glob(text) {
        true => Err(format!(
            "{} is a glob, which belongs under the top-level groups",
            quote_input(text)
        )),
        false => parse_group_pattern(text),
    }
}

pub fn parse_label_name(text: &str) -> Result<Name, String> {
    let valid = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !valid {
        Err("a label's name has letters, digits and _, and starts with no digit".into())
    } else if text.starts_with("__") || RESERVED_LABELS.split(' ').any(|name| name == text) {
        Err(format!(
            "{text} is reserved: kfresh or Prometheus sets this label itself; choose another name"
        ))
    } else if TARGET_LABELS.split(' ').any(|name| name == text) {
        Err(format!(
            "{text} is reserved: the alert rules read it as a label of kfresh's scrape target; \
             choose another name, such as app_{text}"
        ))
    } else {
        Ok(text.into())
    }
}

/// The value is published as a label. Errors omit it, since it may contain a password.
pub fn parse_url(text: &str) -> Result<String, String> {
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"));
    let Some(rest) = rest.filter(|_| !text.contains(char::is_control)) else {
        return Err("the value is not an http:// or https:// URL".into());
    };
    // An @ in the path is common, but after a colon it may end a password that has a delimiter.
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    match authority.contains('@') || (authority.contains(':') && rest.contains('@')) {
        true => Err(
            "the URL is published and may not contain credentials; write any other @ as %40".into(),
        ),
        false => Ok(text.into()),
    }
}

pub fn parse_event_type(text: &str) -> Result<String, String> {
    match text.contains(',') {
        true => Err("put several event types in a list, as in [Paid, Cancelled]".into()),
        false => parse_name(text),
    }
}

/// Returns the keyword that equals `text`, ignoring case and word separators, or else `text`.
pub fn normalize_keyword(text: &str) -> &str {
    let normalize = |text: &str| text.replace(['-', '_', ' '], "").to_ascii_lowercase();
    let mut keywords = ["accept", "alert", "delayed-retry-topic"].into_iter();
    let keyword = keywords.find(|keyword| normalize(keyword) == normalize(text));
    keyword.unwrap_or(text)
}
