//! Parses `-F` files in kcat's format or Java's. The two differ in the meaning of a backslash.

use anyhow::{Context, ensure};

use super::java::is_java_only;
use super::names::{is_application_property, validate_name};
use super::syntax::{Entry, has_prefix, is_secret, parse_entries, unescape};

/// Consumer, producer and serializer settings, none of which affects the connection.
const IGNORED_PREFIXES: &str = "acks admin. allow.auto. application. auto. basic.auth. batch. \
    bearer.auth. bootstrap.resolve. buffer. check.crcs compression. config.providers confluent. \
    consumer. default. delivery. enable.auto. enable.idempotence enable.metrics. \
    enable.partition. exclude.internal. fetch. group. heartbeat. interceptor. internal. \
    isolation. kafkacat. kcat. key. linger. max. message. metadata.cluster. metadata.max. metric. \
    metrics. partition. partitioner producer. queue. queued. receive.buffer. request. retries \
    retry. schema.registry. send.buffer. session. share. socket.connection.setup.timeout.max. \
    specific. transaction. transactional. use.latest. value.";

/// Names that librdkafka has and Java lacks, among those that affect the connection.
const KCAT_PREFIXES: &str = "sasl.username sasl.password sasl.mechanisms sasl.kerberos.keytab \
    sasl.oauthbearer.method sasl.oauthbearer.client.id sasl.oauthbearer.client.secret ssl.ca. \
    ssl.certificate. ssl.key.location ssl.key.pem metadata.broker.list enable.ssl. https.";

/// Both clients have these names, but Java accepts values that librdkafka rejects or reads
/// differently: for `kinit.cmd` it takes a path, and librdkafka a whole command.
const IGNORED_JAVA_PREFIXES: &str = "sasl.kerberos.kinit.cmd reconnect. socket.connection.setup.";

/// Returns the properties that affect the connection, in the file's order.
pub fn parse_file(text: &str) -> anyhow::Result<Vec<(String, String)>> {
    let mut entries = parse_entries(text, true);
    let has_java_names = entries.iter().any(|entry| is_java_only(&entry.name));
    let has_kcat_names = entries
        .iter()
        .any(|entry| has_prefix(&entry.name, KCAT_PREFIXES));
    let is_kcat_format = has_kcat_names && !has_java_names;
    if is_kcat_format {
        entries = parse_entries(text, false);
    }
    let mut properties = Vec::new();
    for Entry {
        line_number,
        name,
        raw_value,
    } in entries
    {
        if has_prefix(&name, IGNORED_PREFIXES)
            || has_java_names && has_prefix(&name, IGNORED_JAVA_PREFIXES)
            || !raw_value.is_empty() && is_application_property(&name)
        {
            continue;
        }
        let format_location = || format!("line {line_number}");
        validate_name(&name).with_context(format_location)?;
        let is_ambiguous_format = has_java_names == has_kcat_names && !is_java_only(&name);
        ensure!(
            !(is_ambiguous_format && is_secret(&name) && raw_value.contains('\\')),
            "line {line_number}: {name} contains a backslash, which Java and kcat read \
             differently, and the file's format is ambiguous. Set the value with {name}.file"
        );
        let value = if is_kcat_format {
            raw_value
        } else {
            unescape(&raw_value).with_context(format_location)?
        };
        let value = value.trim();
        let is_quoted =
            |quote| value.len() > 1 && value.starts_with(quote) && value.ends_with(quote);
        ensure!(
            !is_quoted('"') && !is_quoted('\''),
            "line {line_number}: quotes would be part of the value of {name}. Remove them, or if \
             they are intended, set the value with {name}.file"
        );
        properties.push((name, value.to_owned()));
    }
    Ok(properties)
}
