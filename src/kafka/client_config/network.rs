//! Parses the properties that set broker addresses. Errors omit property values.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Context, bail, ensure};

use super::properties::Properties;

/// librdkafka's default for `receive.message.max.bytes`.
const DEFAULT_MAX_REPLY_SIZE: u32 = 100_000_000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct BrokerAddress {
    /// The host name or IP address. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

impl fmt::Display for BrokerAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(formatter, "[{}]:{}", self.host, self.port),
            false => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}

pub struct NetworkConfig {
    pub bootstrap_addresses: Vec<BrokerAddress>,
    pub client_id: String,
    /// Whether to fall back to `bootstrap_addresses` when no known broker replies.
    pub rebootstraps: bool,
    /// Whether a bootstrap host is authenticated with its reverse DNS name.
    pub resolves_canonical_names: bool,
    pub max_reply_size: u32,
    allows_ipv4: bool,
    allows_ipv6: bool,
}

impl NetworkConfig {
    pub fn allows_ip_address(&self, address: IpAddr) -> bool {
        match address {
            IpAddr::V4(_) => self.allows_ipv4,
            IpAddr::V6(_) => self.allows_ipv6,
        }
    }
}

/// Returns `security.protocol` in lower case.
pub fn parse_security_protocol(properties: &Properties) -> anyhow::Result<String> {
    let Some(protocol) = properties.get("security.protocol") else {
        let needs_protocol = |key: &str| {
            key.starts_with("sasl.") || key.ends_with(".location") || key.ends_with(".pem")
        };
        if let Some((_, property)) = properties.iter().find(|(key, _)| needs_protocol(key)) {
            bail!(
                "{} has no effect without security.protocol; set that to SSL, SASL_SSL or \
                 SASL_PLAINTEXT",
                property.name
            );
        }
        return Ok("plaintext".into());
    };
    let protocol = protocol.to_lowercase();
    ensure!(
        ["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"].contains(&protocol.as_str()),
        "security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"
    );
    Ok(protocol)
}

/// Parses the network properties, and normalises `bootstrap.servers`. librdkafka validates the
/// other values afterwards.
pub fn parse_network_config(
    properties: &mut Properties,
    protocol: &str,
) -> anyhow::Result<NetworkConfig> {
    let mut bootstrap_addresses = Vec::new();
    if let Some(list) = properties.get("bootstrap.servers") {
        let entries = list.split(|c: char| c == ',' || c.is_whitespace());
        for (number, entry) in (1..).zip(entries.filter(|entry| !entry.is_empty())) {
            let address = parse_address(entry, protocol);
            bootstrap_addresses.push(address.with_context(|| format!("brokers: entry {number}"))?);
        }
        ensure!(
            !bootstrap_addresses.is_empty(),
            "brokers: the list is empty"
        );
        let entries = Vec::from_iter(bootstrap_addresses.iter().map(ToString::to_string));
        properties.set("bootstrap.servers", entries.join(","));
    }
    let max_reply_size = properties
        .get("receive.message.max.bytes")
        .map(str::parse)
        .transpose();
    let max_reply_size = max_reply_size.context("receive.message.max.bytes")?;
    Ok(NetworkConfig {
        bootstrap_addresses,
        client_id: properties.get("client.id").unwrap_or("kfresh").into(),
        rebootstraps: !properties.has_value("metadata.recovery.strategy", "none"),
        resolves_canonical_names: properties.has_value(
            "client.dns.lookup",
            "resolve_canonical_bootstrap_servers_only",
        ),
        max_reply_size: max_reply_size.unwrap_or(DEFAULT_MAX_REPLY_SIZE),
        allows_ipv4: !properties.has_value("broker.address.family", "v6"),
        allows_ipv6: !properties.has_value("broker.address.family", "v4"),
    })
}

fn parse_address(entry: &str, protocol: &str) -> anyhow::Result<BrokerAddress> {
    let (scheme, address) = entry.split_once("://").unwrap_or((protocol, entry));
    ensure!(
        scheme.eq_ignore_ascii_case(protocol),
        "the part before :// differs from security.protocol; write host:port"
    );
    let address = address.trim_end_matches('/');
    let (host, port) = match address.rsplit_once(':') {
        Some(parts) if !address.ends_with(']') => parts,
        _ => (address, "9092"),
    };
    let (host, is_valid) = match host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(host) => (host, host.parse::<Ipv6Addr>().is_ok()),
        None => (
            host,
            host.chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)),
        ),
    };
    ensure!(
        is_valid && !host.is_empty(),
        "expected host:port or [IPv6]:port, with commas between brokers"
    );
    let port = port.parse().ok().filter(|&port| port > 0);
    Ok(BrokerAddress {
        host: host.into(),
        port: port.context("the port must be a number from 1 to 65535")?,
    })
}
