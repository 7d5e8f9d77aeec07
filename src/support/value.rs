//! Parsers for scalar values in flags, environment variables and YAML files.

use std::fmt::Display;
use std::time::Duration;

use bytesize::ByteSize;

use super::errors::suggest_spelling;

/// Escapes user input for an error message, and truncates it to 80 characters.
pub fn quote_input(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub fn format_mismatch(text: &str, expected: &str) -> String {
    format!("{} is not {expected}", quote_input(text))
}

pub fn parse_boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format_mismatch(text, "true or false")),
    }
}

/// Parses a positive integer, which may contain `_`.
pub fn parse_count<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    match text.replace('_', "").parse::<u64>() {
        Ok(number @ 1..) => T::try_from(number).map_err(|_| format!("{number} is too large")),
        _ => Err(format_mismatch(
            text,
            "a positive integer in decimal digits",
        )),
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // humantime parses 5M as five months.
    let duration = humantime::parse_duration(text).ok();
    duration.filter(|_| !text.contains('M')).ok_or_else(|| {
        format_mismatch(text, "a duration with a unit, such as 30s, 5m, 1h30m or 7d")
    })
}

pub fn parse_positive_duration(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        Duration::ZERO => Err(format_mismatch(text, "a duration above 0")),
        duration => Ok(duration),
    }
}

/// Parses a byte count of at most 1 TiB.
pub fn parse_size(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size > ByteSize::tib(1) => Err(format_mismatch(text, "1TiB or less")),
        Ok(size) => Ok(size.as_u64()),
        Err(_) => Err(format_mismatch(text, "a size such as 512KiB or 256MiB")),
    }
}

/// Returns the choice whose `Display` output equals `text`, ignoring case.
pub fn parse_choice<T: Copy + Display>(text: &str, choices: &[T]) -> Result<T, String> {
    let to_name = |choice: &T| choice.to_string().to_lowercase();
    let names: Vec<_> = choices.iter().map(to_name).collect();
    if let Some(index) = names.iter().position(|n| n.eq_ignore_ascii_case(text)) {
        return Ok(choices[index]);
    }
    let error = format_mismatch(text, &format!("one of {}", names.join(", ")));
    match suggest_spelling(text, names.iter().map(String::as_str)) {
        Some(suggestion) => Err(format!("{error}; did you mean {suggestion}?")),
        None => Err(error),
    }
}

/// Accepts non-empty text without control characters, which is safe as a label value.
pub fn parse_name(text: &str) -> Result<String, String> {
    match text.is_empty() || text.contains(char::is_control) {
        true => Err(format_mismatch(text, "a name on one line")),
        false => Ok(text.into()),
    }
}
