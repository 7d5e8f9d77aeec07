//! `kfresh hash-key`: hashes a candidate key for comparison with a reported key hash.

use std::io::{IsTerminal, Read};

use anyhow::{Context, ensure};

use super::output::{Outcome, print_json, print_text};
use crate::config::Flags;
use crate::model::is_blank;
use crate::monitor::logging;

const MAX_KEY_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Keep the trailing newline as part of the key
    #[arg(long)]
    exact: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run_hash_key(args: Args) -> anyhow::Result<Outcome> {
    let hasher = args.flags.load_configured_hasher()?.context(
        "no key secret is set, so no hash would match the daemon's; \
         give both the same --key-secret-file or KFRESH_KEY_SECRET",
    )?;
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        logging::write_stderr("Type the key, then Enter and Ctrl-D.");
    }
    let mut input = Vec::new();
    let result = stdin.take(MAX_KEY_BYTES + 1).read_to_end(&mut input);
    result.context("cannot read standard input")?;
    ensure!(
        input.len() as u64 <= MAX_KEY_BYTES,
        "the key on standard input is over 16 MiB"
    );
    let key = if args.exact {
        &input
    } else {
        strip_line_ending(&input)
    };
    ensure!(
        !is_blank(key),
        "standard input has no key; null and blank keys are counted, not hashed"
    );

    let hash = hasher.compute_hmac(key);
    if args.json {
        print_json(&serde_json::json!({"key_hash": hash, "key_bytes": key.len()}))?;
    } else {
        print_text(&format!("{hash}\n"))?;
    }
    Ok(Outcome::Clean)
}

/// Strips the trailing newline that `echo` and editors add, unless `input` is binary.
fn strip_line_ending(input: &[u8]) -> &[u8] {
    let line = input.strip_suffix(b"\r\n").or(input.strip_suffix(b"\n"));
    let is_text = |line: &&[u8]| {
        str::from_utf8(line).is_ok_and(|text| !text.contains(|c: char| c.is_control() && c != '\t'))
    };
    line.filter(is_text).unwrap_or(input)
}
