//! Collects configuration errors, so that one run reports all of them.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

const MAX_LISTED_ERRORS: usize = 100;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ConfigError {
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub message: String,
}

/// Sorted by file and line, and deduplicated: aliases and clusters can repeat an error.
#[derive(Debug, Default)]
pub struct ConfigErrors {
    listed: BTreeSet<ConfigError>,
    omitted_count: usize,
}

impl ConfigErrors {
    pub fn add(&mut self, message: impl fmt::Display) {
        self.insert(None, None, message);
    }

    pub fn add_error_at_line(&mut self, file: &Path, line: usize, message: impl fmt::Display) {
        self.insert(Some(file.into()), Some(line), message);
    }

    /// Beyond `MAX_LISTED_ERRORS`, counts the error without formatting `message`.
    fn insert(&mut self, file: Option<PathBuf>, line: Option<usize>, message: impl fmt::Display) {
        if self.listed.len() >= MAX_LISTED_ERRORS {
            self.omitted_count += 1;
            return;
        }
        let message = message.to_string().replace(char::is_control, " ");
        self.listed.insert(ConfigError {
            file,
            line,
            message,
        });
    }

    pub fn merge(&mut self, other: Self) {
        self.omitted_count += other.omitted_count;
        for error in other.listed {
            self.insert(error.file, error.line, error.message);
        }
    }

    /// Returns the value of `result`, or records its error and returns `None`.
    pub fn record_error<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        let record = |error: anyhow::Error| match error.downcast() {
            Ok(errors) => self.merge(errors),
            Err(error) => self.add(format_args!("{error:#}")),
        };
        result.map_err(record).ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = &ConfigError> {
        self.listed.iter()
    }

    pub fn into_result(self) -> anyhow::Result<()> {
        match self.listed.is_empty() {
            true => Ok(()),
            false => Err(self.into()),
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            write!(f, "{}:{line}: ", file.display())?;
        }
        f.write_str(&self.message)
    }
}

impl fmt::Display for ConfigErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (1, Some(error)) = (self.listed.len(), self.listed.first()) {
            return error.fmt(f);
        }
        write!(f, "{} errors", self.listed.len() + self.omitted_count)?;
        for error in &self.listed {
            write!(f, "\n  {error}")?;
        }
        match self.omitted_count {
            0 => Ok(()),
            count => write!(f, "\n  and {count} more"),
        }
    }
}

impl std::error::Error for ConfigErrors {}

/// Returns the candidate that `word` most likely misspells, ignoring case, `-` and `_`.
pub fn suggest_spelling<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let normalize = |word: &str| -> String {
        let letters = word.chars().take(100).filter(|c| !matches!(c, '-' | '_'));
        letters.map(|c| c.to_ascii_lowercase()).collect()
    };
    let word = normalize(word);
    let (similarity, closest) = candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&word, &normalize(name)), name))
        .max_by(|(a, _), (b, _)| a.total_cmp(b))?;
    (similarity > 0.82).then_some(closest)
}
