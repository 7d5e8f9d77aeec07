//! Formats numbers, durations and reasons as human-readable text.

use std::time::{Duration, UNIX_EPOCH};

use crate::model::pipeline::StageId;
use crate::model::{Reason, Transaction};

/// Formats `seconds` in at most two units: `0.4s`, `42s`, `3m 20s`, `6h`, `2d 3h`.
pub fn format_duration(seconds: f64) -> String {
    if seconds > 0.0 && seconds < 9.95 {
        return format!("{}s", (seconds * 10.0).round().max(1.0) / 10.0);
    }
    let whole_seconds = seconds.round() as u64;
    let ((major, major_unit), (minor, minor_unit)) = match whole_seconds {
        0..60 => return format!("{whole_seconds}s"),
        60..3600 => ((whole_seconds / 60, 'm'), (whole_seconds % 60, 's')),
        3600..86_400 => ((whole_seconds / 3600, 'h'), (whole_seconds / 60 % 60, 'm')),
        _ => (
            (whole_seconds / 86_400, 'd'),
            (whole_seconds / 3600 % 24, 'h'),
        ),
    };
    match minor {
        0 => format!("{major}{major_unit}"),
        _ => format!("{major}{major_unit} {minor}{minor_unit}"),
    }
}

/// Adds thousands separators: `1,234,567`. Not for offsets, which users paste into commands.
pub fn format_number(number: i64) -> String {
    let digits = number.unsigned_abs().to_string();
    let mut text = String::from(if number < 0 { "-" } else { "" });
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Formats `number` with `noun` pluralized: `1 member`, `12 members`.
pub fn format_count(number: impl TryInto<i64>, noun: &str) -> String {
    match number.try_into().unwrap_or(i64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", format_number(number)),
    }
}

/// Formats `per_second` as `0.25/s`, `3.5/s` or `1,200/s`.
pub fn format_rate(per_second: f64) -> String {
    match per_second {
        ..1.0 => format!("{per_second:.2}/s"),
        ..10.0 => format!("{per_second:.1}/s"),
        _ => format!("{}/s", format_number(per_second.round() as i64)),
    }
}

pub fn format_stage(stage: &StageId) -> String {
    match &stage.topic {
        Some(topic) => format!("{} on {topic}", stage.group),
        None => stage.group.to_string(),
    }
}

pub fn format_percent(ratio: f64) -> String {
    format!("{:.0}%", ratio * 100.0)
}

/// Escapes control characters in `text`, to prevent terminal escape injection.
pub fn escape_controls(text: &str) -> String {
    let escaped = text.escape_debug().to_string();
    escaped.replace("\\'", "'").replace("\\\"", "\"")
}

/// Describes `reason` as a clause that can follow "because".
pub fn describe_reason(reason: Reason) -> &'static str {
    match reason {
        Reason::Denied => "kfresh lacks an ACL on the topic or group",
        Reason::Authentication => "the broker rejected kfresh's credentials",
        Reason::Timeout => "the broker did not respond in time",
        Reason::Unreachable => "the broker cannot be reached",
        Reason::NoLeader => "the partition has no leader",
        Reason::NoCoordinator => "the group's coordinator is loading or moving",
        Reason::NotFound => "the topic or partition does not exist",
        Reason::OutOfRange => "the offset is outside the log",
        Reason::Unsupported => "the broker does not support the request",
        Reason::InvalidCommit => "the committed offset is negative",
        Reason::Uncommitted => "the group has committed nothing here",
        Reason::Pending => "the record has yet to be read",
        Reason::OverBudget => "the fetch is waiting for --read-budget",
        Reason::ReadsOff => "--read-records rules out reading the record",
        Reason::BadTimestamp => "the record's timestamp is absent or implausible",
        Reason::MalformedReply => "the broker sent a malformed or oversized reply",
        Reason::UnreadableBatch => "the record's batch is corrupt or too large to decompress",
        Reason::Other => "the broker returned an error, which is in kfresh's log",
    }
}

/// Formats the known fields of `transaction` as a sentence.
pub fn describe_transaction(transaction: &Transaction) -> String {
    /// `humantime` cannot format a later time.
    const YEAR_10000_MS: i64 = 253_402_300_800_000;
    let mut text = format!(
        "The open transaction starts at offset {}",
        transaction.first_offset
    );
    if let Some(id) = transaction.producer_id {
        text += &format!(", with producer id {id}");
    }
    if let Some(id) = &transaction.transactional_id {
        text += &format!(" and transactional id \"{id}\"");
    }
    if let Some(time) = transaction
        .started_at
        .filter(|time| (0..YEAR_10000_MS).contains(&time.0))
    {
        let time = UNIX_EPOCH + Duration::from_millis(time.0 as u64);
        text += &format!(". It began at {}", humantime::format_rfc3339_seconds(time));
    }
    text + "."
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_control_characters_are_escaped() {
        assert_eq!(
            escape_controls("a\x1b[2J\n\u{202e}"),
            r"a\u{1b}[2J\n\u{202e}"
        );
        assert_eq!(
            escape_controls("it's \"größe\" 注文"),
            "it's \"größe\" 注文"
        );
    }

    #[test]
    fn durations_use_two_units_and_never_round_to_zero() {
        let seconds = [0.0, 0.01, 9.96, 59.6, 200.0, 21_600.0, 183_600.0];
        let expected = ["0s", "0.1s", "10s", "1m", "3m 20s", "6h", "2d 3h"];
        assert_eq!(seconds.map(format_duration), expected);
    }

    #[test]
    fn numbers_have_thousands_separators() {
        let expected = ["0", "999", "1,000", "-123,456"];
        assert_eq!([0, 999, 1000, -123_456].map(format_number), expected);
    }
}
