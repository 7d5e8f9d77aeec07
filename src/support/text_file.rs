//! Loads config and policy files as text.

use std::path::Path;

use anyhow::{Context, anyhow};

use crate::support::credentials;

/// Returns UTF-8 text of at most 4 MiB, without its byte order mark.
pub fn load_text(path: &Path) -> anyhow::Result<String> {
    let bytes = credentials::read_file(path).with_context(|| path.display().to_string())?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid_prefix = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid_prefix).count() + 1;
        anyhow!("{}:{line}: not UTF-8; save it as UTF-8", path.display())
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
