//! Validates property names.

use anyhow::bail;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::java::is_java_only;
use super::syntax::{has_prefix, is_name_like, strip_file_suffix};

/// Names that kfresh adds to librdkafka's.
const KFRESH_NAMES: &str = "aws.region aws.profile aws.role.arn aws.role.session.name \
    aws.role.external.id sasl.oauthbearer.token.file sasl.oauthbearer.audience \
    sasl.oauthbearer.assertion.template.file https.truststore.password";

/// The candidates for a spelling suggestion.
const COMMON_NAMES: &str = "bootstrap.servers client.id security.protocol sasl.mechanism sasl.username \
    sasl.password sasl.jaas.config sasl.oauthbearer.client.id sasl.oauthbearer.client.secret \
    sasl.oauthbearer.token.endpoint.url ssl.ca.location ssl.certificate.location ssl.key.location \
    ssl.key.password ssl.keystore.location ssl.keystore.password ssl.truststore.location \
    ssl.truststore.password ssl.endpoint.identification.algorithm";

/// An unknown name with one of these prefixes may affect trust, identity or addressing.
const CONNECTION_PREFIXES: &str = "aws. bootstrap. enable.sasl. enable.ssl. https. oauth. sasl. \
    security. ssl. tls.";

const MAX_SUGGESTION_DISTANCE: usize = 3;

pub fn validate_name(name: &str) -> anyhow::Result<()> {
    if is_known(name) {
        return Ok(());
    }
    if !is_name_like(name) || !name.contains('.') {
        bail!("expected a Kafka property, as in security.protocol=SSL");
    }
    match suggest_name(name) {
        Some(suggestion) => bail!("unknown Kafka property {name}; did you mean {suggestion}?"),
        None => bail!("unknown Kafka property {name}"),
    }
}

/// Whether `name` is unknown, and neither a connection property nor a misspelling of one. Java's
/// client ignores such names, so applications keep their own settings in the same file.
pub fn is_application_property(name: &str) -> bool {
    !is_known(name)
        && !has_prefix(&name.to_lowercase(), CONNECTION_PREFIXES)
        && suggest_name(name).is_none()
}

fn is_known(name: &str) -> bool {
    let key = strip_file_suffix(name).unwrap_or(name);
    if is_java_only(key) || KFRESH_NAMES.split(' ').any(|known| known == key) {
        return true;
    }
    match rdkafka::ClientConfig::new()
        .set(key, "")
        .create_native_config()
    {
        Err(KafkaError::ClientConfig(result, ..)) => {
            result != RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN
        }
        result => result.is_ok(),
    }
}

fn suggest_name(name: &str) -> Option<&'static str> {
    let key = strip_file_suffix(name).unwrap_or(name).to_lowercase();
    let candidates = COMMON_NAMES.split(' ').chain(KFRESH_NAMES.split(' '));
    let (distance, nearest) = candidates
        .map(|known| (strsim::damerau_levenshtein(known, &key), known))
        .min()?;
    (distance <= MAX_SUGGESTION_DISTANCE).then_some(nearest)
}
