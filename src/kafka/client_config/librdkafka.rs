//! Validates at start-up the properties that librdkafka receives. Errors omit property values.

use anyhow::bail;
use rdkafka::ClientConfig;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;

use super::properties::Properties;

/// Properties that affect trust, identity or addressing in librdkafka, and that the admin client
/// cannot apply.
const UNSUPPORTED_PROPERTIES: &[(&str, &str)] = &[
    ("plugin.library.paths", "kfresh loads no plugins"),
    ("ssl.ca.certificate.stores", "set ssl.ca.location"),
    ("ssl.engine.id", "kfresh loads no OpenSSL engine"),
    ("ssl.engine.location", "kfresh loads no OpenSSL engine"),
    (
        "ssl.providers",
        "kfresh has only OpenSSL's default and legacy providers",
    ),
    ("topic.blacklist", "use --exclude-topics"),
];

pub fn reject_unsupported_properties(properties: &mut Properties) -> anyhow::Result<()> {
    let is_built_in = |provider: &str| matches!(provider.trim(), "default" | "legacy");
    if properties
        .get("ssl.providers")
        .is_some_and(|list| list.split(',').all(is_built_in))
    {
        properties.take("ssl.providers");
    }
    match UNSUPPORTED_PROPERTIES
        .iter()
        .find(|(key, _)| properties.get(key).is_some())
    {
        Some((key, advice)) => bail!("{key} is not supported: {advice}"),
        None => Ok(()),
    }
}

/// Validates each of `properties`, and then all of them on a handle without brokers. That handle's
/// error may contain a secret.
pub fn validate_properties(properties: &Properties) -> anyhow::Result<()> {
    // Otherwise librdkafka initialises OpenSSL, with an exit handler that runs while other threads
    // are active.
    openssl::init();
    let mut config = ClientConfig::new();
    for (key, property) in properties.iter() {
        if let Err(error) = ClientConfig::new()
            .set(key, property.expose_value())
            .create_native_config()
        {
            bail!("{}: {}", property.name, describe_config_error(&error));
        }
        config.set(key, property.expose_value());
    }
    config
        .remove("bootstrap.servers")
        .remove("debug")
        .remove("group.id");
    config.set("log_level", "0");
    config.set("sasl.kerberos.min.time.before.relogin", "0");
    match config.create::<BaseConsumer>() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientCreation(message)) => bail!(message),
        Err(error) => bail!(describe_config_error(&error)),
    }
}

/// librdkafka's own message quotes the value.
fn describe_config_error(error: &KafkaError) -> String {
    let KafkaError::ClientConfig(_, message, ..) = error else {
        return "the value is not valid".into();
    };
    if let Some((_, range)) = message.rsplit_once("outside allowed range") {
        format!("the value must be in the range {}", range.trim())
    } else if message.starts_with("Expected bool") {
        "the value must be true or false".into()
    } else if message.starts_with("Unsupported value")
        || message.contains("not supported in this build")
    {
        "this build of librdkafka does not support it".into()
    } else {
        "the value is not one that librdkafka's CONFIGURATION.md allows".into()
    }
}
