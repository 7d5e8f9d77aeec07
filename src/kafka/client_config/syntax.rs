//! The syntax of Java properties files, and predicates on property names.

use anyhow::{Context, bail};

pub struct Entry {
    pub line_number: usize,
    pub name: String,
    /// The value before its escape sequences are decoded.
    pub raw_value: String,
}

/// `prefixes` is separated by whitespace.
pub fn has_prefix(name: &str, prefixes: &str) -> bool {
    prefixes
        .split_whitespace()
        .any(|prefix| name.starts_with(prefix))
}

/// Whether `text` is safe to show as a name. Other text may be a misplaced secret.
pub fn is_name_like(text: &str) -> bool {
    text.len() <= 64
        && text
            .chars()
            .all(|c| c.is_ascii_alphabetic() || ".-_".contains(c))
}

pub fn is_secret(name: &str) -> bool {
    [".password", ".secret", ".key.pem", ".config", ".extensions"]
        .iter()
        .any(|suffix| name.ends_with(suffix))
}

/// Returns the property that `NAME.file` sets. Tokens and assertions are read at each use instead.
pub fn strip_file_suffix(name: &str) -> Option<&str> {
    let is_read_at_use = name == "sasl.oauthbearer.token.file" || name.contains(".assertion.");
    name.strip_suffix(".file").filter(|_| !is_read_at_use)
}

/// Returns the value of `name` in the Java properties file `text`.
pub fn find_value(text: &str, name: &str) -> anyhow::Result<String> {
    match parse_entries(text, true)
        .iter()
        .rfind(|entry| entry.name == name)
    {
        Some(entry) => Ok(unescape(&entry.raw_value)?.trim().to_owned()),
        None => bail!("the file has no key {name}"),
    }
}

pub fn parse_entries(text: &str, has_line_continuations: bool) -> Vec<Entry> {
    let text = text.replace("\r\n", "\n");
    let mut lines = (1..).zip(text.split(['\n', '\r']).map(str::trim_start));
    let mut entries = Vec::new();
    while let Some((line_number, mut part)) = lines.next() {
        if part.is_empty() || part.starts_with(['#', '!']) {
            continue;
        }
        let mut logical_line = String::new();
        while has_line_continuations && (part.len() - part.trim_end_matches('\\').len()) % 2 == 1 {
            logical_line += &part[..part.len() - 1];
            part = lines.next().map_or("", |(_, next)| next);
        }
        logical_line += part;
        let ends_name = |c: char| c == '=' || c == ':' || c.is_whitespace();
        let (name, rest) =
            logical_line.split_at(logical_line.find(ends_name).unwrap_or(logical_line.len()));
        let rest = rest.trim_start();
        let raw_value = rest.strip_prefix(['=', ':']).unwrap_or(rest).to_owned();
        let name = name.to_owned();
        entries.push(Entry {
            line_number,
            name,
            raw_value,
        });
    }
    entries
}

/// Decodes Java's escape sequences, in which `\u` is a UTF-16 code unit.
pub fn unescape(raw: &str) -> anyhow::Result<String> {
    let mut units = Vec::new();
    let mut chars = raw.chars();
    while let Some(mut char) = chars.next() {
        if char == '\\' {
            char = match chars.next() {
                None => break,
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some('f') => '\x0c',
                Some('u') => {
                    let hex: String = chars.by_ref().take(4).collect();
                    let unit = u16::from_str_radix(&hex, 16).ok();
                    let unit = unit.filter(|_| hex.len() == 4);
                    units.push(
                        unit.context("\\u needs four hex digits; write a backslash as \\\\")?,
                    );
                    continue;
                }
                Some(other) => other,
            };
        }
        units.extend_from_slice(char.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).context("a \\u escape is an unpaired surrogate")
}
