//! Translates the Java client's security properties to librdkafka's.

use anyhow::{Context, bail, ensure};
use regex_lite::Regex;

use super::syntax::{has_prefix, is_name_like, unescape};

pub const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// The property that is set if a class name, rather than the mechanism, selects IAM tokens.
pub const USES_IAM_KEY: &str = "aws.iam";

const TRANSLATED_NAMES: &str = "sasl.jaas.config sasl.client.callback.handler.class \
    sasl.login.callback.handler.class sasl.login.class sasl.oauthbearer.jwt.retriever.class \
    sasl.oauthbearer.header.urlencode ssl.engine.factory.class ssl.truststore.location \
    ssl.truststore.password ssl.truststore.certificates ssl.keystore.key \
    ssl.keystore.certificate.chain";

/// The prefixes of ignored JVM, timing and broker-side settings. A store's type is detected from
/// its contents.
const IGNORED_PREFIXES: &str = "sasl.kerberos.ticket. sasl.login.connect. sasl.login.read. \
    sasl.login.refresh. sasl.login.retry. sasl.oauthbearer.allow. sasl.oauthbearer.clock. \
    sasl.oauthbearer.expected. sasl.oauthbearer.jwks. sasl.oauthbearer.jwt.validator. \
    sasl.oauthbearer.scope.claim. security.providers ssl.enabled.protocols ssl.keymanager. \
    ssl.keystore.type ssl.protocol ssl.secure.random. ssl.trustmanager. ssl.truststore.type \
    sasl.enabled.mechanisms sasl.kerberos.principal.to.local. sasl.mechanism.controller. \
    sasl.mechanism.inter. sasl.server. security.inter. ssl.allow. ssl.client.auth ssl.principal.";

/// Options of the login modules, and of Strimzi's OAuth handler.
const JAAS_OPTIONS: &[(&str, &str)] = &[
    ("username", "sasl.username"),
    ("password", "sasl.password"),
    ("clientId", "sasl.oauthbearer.client.id"),
    ("clientSecret", "sasl.oauthbearer.client.secret"),
    ("scope", "sasl.oauthbearer.scope"),
    ("oauth.client.id", "sasl.oauthbearer.client.id"),
    ("oauth.client.secret", "sasl.oauthbearer.client.secret"),
    ("oauth.scope", "sasl.oauthbearer.scope"),
    ("oauth.audience", "sasl.oauthbearer.audience"),
    ("oauth.access.token.location", "sasl.oauthbearer.token.file"),
    (
        "oauth.token.endpoint.uri",
        "sasl.oauthbearer.token.endpoint.url",
    ),
    ("ssl.truststore.location", "https.ca.location"),
    ("ssl.truststore.password", "https.truststore.password"),
    ("oauth.ssl.truststore.location", "https.ca.location"),
    ("oauth.ssl.truststore.password", "https.truststore.password"),
    ("keyTab", "sasl.kerberos.keytab"),
    ("principal", "sasl.kerberos.principal"),
    ("serviceName", "sasl.kerberos.service.name"),
    ("awsProfileName", "aws.profile"),
    ("awsRoleArn", "aws.role.arn"),
    ("awsRoleSessionName", "aws.role.session.name"),
    ("awsRoleExternalId", "aws.role.external.id"),
];

const IGNORED_JAAS_OPTIONS: &str = "debug doNotPrompt isInitiator refreshKrb5Config renewTGT \
    renewTicket storeKey useKeyTab useTicketCache awsDebugCreds awsMax awsStsRegion \
    ssl.truststore.type oauth.ssl.truststore.type oauth.username. oauth.fallback.username. \
    oauth.connect.timeout. oauth.read.timeout. oauth.http.retr oauth.enable.metrics oauth.config.id \
    oauth.include.accept.header oauth.max.token.expiry. oauth.access.token.is.jwt \
    oauth.ssl.secure.random. ssl.protocol ssl.enabled.protocols unsecuredLoginLifetimeSeconds \
    clearPass storePass";

const LOGIN_MODULES: [&str; 5] = ["Plain", "Scram", "OAuthBearer", "Krb5", "IAM"];

type Pairs = Vec<(String, String)>;

pub fn is_java_only(name: &str) -> bool {
    is_ignored(name)
        || TRANSLATED_NAMES
            .split_whitespace()
            .any(|known| known == name)
}

fn is_ignored(name: &str) -> bool {
    has_prefix(name, IGNORED_PREFIXES) || name == "ssl.provider"
}

/// Translates the Java property `name`. Returns it unchanged if it needs no translation.
pub fn translate_property(name: &str, value: String) -> anyhow::Result<Pairs> {
    let to_pairs = |name: &str, value: &str| vec![(name.to_owned(), value.to_owned())];
    Ok(match name {
        _ if is_ignored(name) => Vec::new(),
        "ssl.endpoint.identification.algorithm" if value.is_empty() => to_pairs(name, "none"),
        "client.dns.lookup" if value == "default" => Vec::new(),
        "connections.max.idle.ms" if value.starts_with('-') => to_pairs(name, "0"),
        "sasl.jaas.config" if !value.is_empty() => parse_jaas_config(&value)?,
        _ if name.ends_with(".class") => match value.rsplit('.').next().unwrap_or_default() {
            "IAMClientCallbackHandler" | "IAMOAuthBearerLoginCallbackHandler" => {
                to_pairs(USES_IAM_KEY, "true")
            }
            "JwtBearerJwtRetriever" => to_pairs("sasl.oauthbearer.grant.type", JWT_BEARER),
            ""
            | "OAuthBearerLoginCallbackHandler"
            | "JaasClientOauthLoginCallbackHandler"
            | "DefaultJwtRetriever"
            | "ClientCredentialsJwtRetriever"
            | "FileJwtRetriever"
            | "DefaultSslEngineFactory" => Vec::new(),
            _ => bail!(
                "kfresh cannot run this Java class. If it gets a token, have the token written \
                 to a file, and set sasl.oauthbearer.token.file"
            ),
        },
        _ => vec![(name.to_owned(), value)],
    })
}

/// Parses `MODULE FLAG name="value" ... ;`
fn parse_jaas_config(entry: &str) -> anyhow::Result<Pairs> {
    let pattern = |text| Regex::new(text).expect("a valid pattern");
    let head = pattern(r"^\s*(?:[\w.]*\.)?(\w+)\s+(?i:required|requisite|sufficient|optional)\b");
    let option =
        pattern(r#"^\s*([\w.-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))"#);
    let head = head
        .captures(entry)
        .context("expected a login module's class, then `required`")?;
    let module = head[1].strip_suffix("LoginModule");
    ensure!(
        module.is_some_and(|module| LOGIN_MODULES.contains(&module)),
        "kfresh cannot run this login module; the supported modules are {}",
        LOGIN_MODULES.join(", ")
    );
    let mut rest = &entry[head[0].len()..];
    let (mut pairs, mut extensions) = (Pairs::new(), Vec::new());
    while let Some(captures) = option.captures(rest) {
        rest = &rest[captures[0].len()..];
        let raw = captures.iter().skip(2).flatten().next();
        let value = unescape(raw.map_or("", |raw| raw.as_str()))?;
        let name = &captures[1];
        if let Some((_, key)) = JAAS_OPTIONS.iter().find(|(known, _)| *known == name) {
            pairs.push((key.to_string(), value));
        } else if let Some(key) = name.strip_prefix("extension_") {
            extensions.push(format!("{key}={value}"));
        } else if name == "unsecuredLoginStringClaim_sub" {
            pairs.push(("enable.sasl.oauthbearer.unsecure.jwt".into(), "true".into()));
            pairs.push((
                "sasl.oauthbearer.config".into(),
                format!("principal={value}"),
            ));
        } else if !has_prefix(name, IGNORED_JAAS_OPTIONS) {
            // After a value with an unescaped quote, the option name may be the rest of a password.
            let is_safe_to_show =
                captures[0].starts_with(char::is_whitespace) && is_name_like(name);
            bail!(
                "{} cannot be used",
                if is_safe_to_show { name } else { "an option" }
            );
        }
    }
    ensure!(
        matches!(rest.trim(), "" | ";"),
        "expected name=\"value\" options and one final `;`. In a file, a quote within a value is \
         written \\\\\", and a continued line ends in a backslash"
    );
    if !extensions.is_empty() {
        pairs.push(("sasl.oauthbearer.extensions".into(), extensions.join(",")));
    }
    Ok(pairs)
}
