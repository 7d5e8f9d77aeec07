//! Parses the SASL properties, and retains only those that librdkafka uses.

use std::sync::Arc;

use anyhow::{Context, bail};

use super::java::USES_IAM_KEY;
use super::oauth::{parse_msk_config, parse_oauth_config};
use super::properties::Properties;
use crate::kafka::auth::SaslMechanism;
use crate::support::credentials::FileCache;

const MECHANISMS: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM or GSSAPI";

pub fn parse_sasl_config(
    properties: &mut Properties,
    files: &mut FileCache,
    is_enabled: bool,
) -> anyhow::Result<Option<SaslMechanism>> {
    let mechanism = is_enabled
        .then(|| parse_mechanism(properties, files))
        .transpose()?;
    match &mechanism {
        Some(mechanism) => properties.set("sasl.mechanism", mechanism.get_name()),
        None => properties.remove_prefix("sasl."),
    }
    for prefix in [
        "sasl.oauthbearer.",
        "enable.sasl.oauthbearer.",
        "https.",
        "aws.",
    ] {
        properties.remove_prefix(prefix);
    }
    Ok(mechanism)
}

fn parse_mechanism(
    properties: &mut Properties,
    files: &mut FileCache,
) -> anyhow::Result<SaslMechanism> {
    let has_kerberos_keys = properties
        .iter()
        .any(|(key, _)| key.starts_with("sasl.kerberos."));
    let name = properties
        .get("sasl.mechanism")
        .or(has_kerberos_keys.then_some("GSSAPI"));
    let name = name
        .with_context(|| format!("set sasl.mechanism to {MECHANISMS}"))?
        .to_uppercase();
    let token_cache = match name.as_str() {
        "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512" => {
            let require = |key| {
                properties
                    .get(key)
                    .with_context(|| format!("{name} needs {key}"))
            };
            return Ok(SaslMechanism::Password {
                username: require("sasl.username")?.into(),
                password: require("sasl.password")?.into(),
                name,
            });
        }
        "GSSAPI" => return parse_kerberos_config(properties),
        "OAUTHBEARER" if properties.get(USES_IAM_KEY).is_none() => {
            parse_oauth_config(properties, files)?
        }
        "OAUTHBEARER" | "AWS_MSK_IAM" => parse_msk_config(properties)?,
        _ => bail!("sasl.mechanism must be {MECHANISMS}"),
    };
    Ok(SaslMechanism::OAuthBearer(Arc::new(token_cache)))
}

#[cfg(not(feature = "kerberos"))]
fn parse_kerberos_config(_: &mut Properties) -> anyhow::Result<SaslMechanism> {
    bail!("GSSAPI needs a kfresh built with Kerberos: cargo install --features kerberos")
}

/// Both clients use the default ticket cache, and run the same command to populate it.
#[cfg(feature = "kerberos")]
fn parse_kerberos_config(properties: &mut Properties) -> anyhow::Result<SaslMechanism> {
    const INTERVAL_KEY: &str = "sasl.kerberos.min.time.before.relogin";
    let interval = properties.get(INTERVAL_KEY).map_or(Ok(60_000), str::parse);
    let interval = std::time::Duration::from_millis(interval.context(INTERVAL_KEY)?);
    let command = build_kinit_command(properties)?.filter(|_| !interval.is_zero());
    match &command {
        Some(command) => properties.set("sasl.kerberos.kinit.cmd", command.as_str()),
        None => properties.set(INTERVAL_KEY, "0"),
    }
    let service_name = properties
        .get("sasl.kerberos.service.name")
        .unwrap_or("kafka");
    let kinit = command.map(|command| (command, interval));
    let config = crate::kafka::auth::KerberosConfig::new(service_name.into(), kinit);
    Ok(SaslMechanism::Gssapi(Arc::new(config)))
}

/// Returns `None` if another process maintains the ticket cache.
#[cfg(feature = "kerberos")]
fn build_kinit_command(properties: &Properties) -> anyhow::Result<Option<String>> {
    if let Some(template) = properties.get("sasl.kerberos.kinit.cmd") {
        let command = properties
            .iter()
            .fold(template.to_owned(), |command, (key, property)| {
                command.replace(&format!("%{{{key}}}"), property.expose_value())
            });
        anyhow::ensure!(
            !command.contains("%{"),
            "sasl.kerberos.kinit.cmd refers to a property that is not set"
        );
        return Ok(Some(command));
    }
    let Some(keytab) = properties.get("sasl.kerberos.keytab") else {
        return Ok(None);
    };
    crate::support::credentials::read_file(keytab.as_ref()).context("sasl.kerberos.keytab")?;
    let principal = properties.get("sasl.kerberos.principal");
    let principal = principal.context("sasl.kerberos.keytab needs sasl.kerberos.principal")?;
    // librdkafka's default command passes `keytab` and `principal` unquoted, and machine accounts
    // end in `$`.
    let [keytab, principal] = [keytab, principal].map(|argument| argument.replace('\'', r"'\''"));
    Ok(Some(format!("kinit -k -t '{keytab}' -- '{principal}'")))
}
