//! Removes URL credentials from errors that quote the command line.

use std::env;

use clap::Parser;

const MASK: &str = "***";

/// Like `T::parse`, but a usage error quotes the redacted arguments.
pub fn parse_arguments<T: Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        let original = read_arguments();
        let redacted = redact_arguments(&original);
        if redacted == original {
            error.exit()
        }
        let fallback = || clap::Error::new(error.kind());
        let error = T::try_parse_from(redacted).err().unwrap_or_else(fallback);
        error.exit()
    })
}

/// Masks in `message` the userinfo of any URL argument, such as one passed as a group id or path.
pub fn redact_message(message: String) -> String {
    let arguments = read_arguments();
    let userinfos = arguments.iter().filter_map(|argument| {
        let (userinfo, _) = argument.split_once("://")?.1.rsplit_once('@')?;
        Some([userinfo.to_owned(), userinfo.escape_debug().to_string()])
    });
    userinfos.flatten().fold(message, |message, userinfo| {
        message.replace(&format!("://{userinfo}@"), &format!("://{MASK}@"))
    })
}

fn read_arguments() -> Vec<String> {
    let arguments = env::args_os();
    arguments
        .map(|text| text.to_string_lossy().into())
        .collect()
}

/// Masks the text that precedes an `@`. The shell splits an unquoted URL at the spaces in its
/// password, so the userinfo may start in an earlier argument.
fn redact_arguments(arguments: &[String]) -> Vec<String> {
    let mut redacted = arguments.to_vec();
    for (index, argument) in arguments.iter().enumerate().skip(1) {
        let Some((prefix, host)) = argument.rsplit_once('@') else {
            continue;
        };
        let flag = prefix.split_once('=').filter(|_| prefix.starts_with("--"));
        let flag = flag.map_or_else(String::new, |(name, _)| format!("{name}="));
        redacted[index] = format!("{flag}{MASK}@{host}");
        let earlier = (1..index).rev();
        let start = earlier
            .take_while(|&next| !arguments[next + 1].starts_with("--"))
            .find(|&start| arguments[start].contains("://"));
        if let Some(start) = start {
            let (scheme, _) = arguments[start].split_once("://").unwrap_or_default();
            redacted[start] = format!("{scheme}://{MASK}");
            redacted[start + 1..index].fill(MASK.into());
        }
    }
    redacted
}
