//! Parses name patterns and shard specifications.

use regex_lite::Regex;
use wildmatch::WildMatch;

use crate::model::{Pattern, Shard};
use crate::support::value::quote_input;

impl Pattern {
    /// Patterns are split at line ends and commas, except that a regex extends to its closing
    /// slash.
    pub(super) fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let mut patterns = Vec::new();
        for line in text.lines() {
            let mut pieces = line.split(',');
            while let Some(piece) = pieces.next() {
                let mut piece = piece.trim().to_owned();
                while piece.starts_with('/') && !piece[1..].trim_end().ends_with('/') {
                    let unclosed = || format!("{} lacks its closing /", quote_input(&piece));
                    piece = format!("{piece},{}", pieces.next().ok_or_else(unclosed)?);
                }
                if !piece.is_empty() {
                    patterns.push(Self::parse(piece.trim_end())?);
                }
            }
        }
        Ok(patterns)
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text
            .strip_prefix('/')
            .and_then(|text| text.strip_suffix('/'))
        {
            Some(regex) => Regex::new(regex)
                .map(Self::Regex)
                .map_err(|error| format!("{} is not a regex: {error}", quote_input(text))),
            // Parsed as globs, these regex patterns would match nothing and report no error.
            None if text == ".*" || text.contains(['^', '[', '(', '|', '\\']) => Err(format!(
                "{} looks like a regex; write it between slashes, as a glob has only * and ?",
                quote_input(text)
            )),
            None => Ok(Self::Glob(WildMatch::new(text))),
        }
    }
}

impl Shard {
    /// Parses `I/N`, where `I` may be the name of a StatefulSet's pod.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| {
            let ordinal = index.rsplit_once('-').filter(|(set, _)| !set.is_empty());
            let index = ordinal.map_or(index, |(_, ordinal)| ordinal);
            Some((index.parse().ok()?, count.parse().ok()?))
        });
        match numbers {
            Some((index, count)) if index < count => Ok(Self { index, count }),
            _ => Err(format!(
                "{} is not I/N with I from 0 to N-1, such as 0/4 or kfresh-3/4",
                quote_input(text)
            )),
        }
    }
}
