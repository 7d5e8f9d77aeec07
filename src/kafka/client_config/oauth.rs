//! Parses the properties that select a source of OAUTHBEARER tokens.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use secrecy::SecretString;

use super::java::JWT_BEARER;
use super::key_store::take_ca_certificates;
use super::properties::{Properties, Property};
use crate::kafka::auth::{
    AssumedRole, MskSigner, OidcClient, TOKEN_FETCH_TIMEOUT, TokenCache, TokenSource,
    encode_basic_auth,
};
use crate::support::credentials::{self, FileCache};
use crate::support::web_client;

pub fn parse_oauth_config(
    properties: &mut Properties,
    files: &mut FileCache,
) -> anyhow::Result<TokenCache> {
    ensure!(
        (properties.get("sasl.oauthbearer.metadata.authentication.type"))
            .is_none_or(|value| value == "none"),
        "sasl.oauthbearer.metadata.authentication.type cannot be used. For MSK set \
         sasl.mechanism=AWS_MSK_IAM; otherwise use sasl.oauthbearer.token.file"
    );
    let mut extensions = take_extensions(properties)?;
    let source = if let Some(path) = properties.take("sasl.oauthbearer.token.file") {
        path.parse_value(parse_token_file)?
    } else if let Some(url) = properties.take("sasl.oauthbearer.token.endpoint.url") {
        match url.expose_value().strip_prefix("file:") {
            Some(path) => {
                url.parse_value(|_| parse_token_file(path.strip_prefix("//").unwrap_or(path)))?
            }
            None => TokenSource::Oidc(parse_oidc_config(&url, properties, files)?),
        }
    } else if let Some(config) = properties.take("sasl.oauthbearer.config")
        && properties.get_bool("enable.sasl.oauthbearer.unsecure.jwt") == Some(true)
    {
        config.parse_value(|config| parse_unsecured_config(config, &mut extensions))?
    } else {
        bail!(
            "OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url or sasl.oauthbearer.token.file"
        );
    };
    Ok(TokenCache::new(source, extensions))
}

fn parse_token_file(path: &str) -> anyhow::Result<TokenSource> {
    credentials::read_file(path.as_ref())?;
    Ok(TokenSource::File(path.into()))
}

fn parse_oidc_config(
    url: &Property,
    properties: &mut Properties,
    files: &mut FileCache,
) -> anyhow::Result<OidcClient> {
    let url = url.parse_value(|text| {
        ensure!(
            text.contains("://"),
            "expected a URL that starts with https://, http:// or file:"
        );
        web_client::Url::parse_http_url(text)
    })?;
    let ca_certificates =
        Some(take_ca_certificates(properties, files, "https")?).filter(|list| !list.is_empty());
    let get = |name| properties.get(&format!("sasl.oauthbearer.{name}"));
    let grant_type = get("grant.type").unwrap_or("client_credentials");
    ensure!(
        ["client_credentials", JWT_BEARER].contains(&grant_type),
        "sasl.oauthbearer.grant.type must be client_credentials or {JWT_BEARER}"
    );
    ensure!(
        get("assertion.private.key.file")
            .or(get("assertion.private.key.pem"))
            .is_none(),
        "sasl.oauthbearer.assertion.private.key.* cannot be used, because kfresh signs no \
         assertions; supply a signed one with sasl.oauthbearer.assertion.file"
    );
    let mut form = vec![("grant_type", grant_type.to_owned())];
    form.extend(
        ["scope", "audience"]
            .into_iter()
            .filter_map(|name| Some((name, get(name)?.to_owned()))),
    );
    let (mut authorization, mut assertion) = (None, None);
    match (
        get("client.id"),
        get("client.secret"),
        get("assertion.file").map(PathBuf::from),
    ) {
        (_, _, Some(path)) if grant_type == JWT_BEARER => assertion = Some(("assertion", path)),
        _ if grant_type == JWT_BEARER => bail!("this grant needs sasl.oauthbearer.assertion.file"),
        (client_id, _, Some(path)) => {
            let assertion_type = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
            form.push(("client_assertion_type", assertion_type.into()));
            form.extend(client_id.map(|client_id| ("client_id", client_id.into())));
            assertion = Some(("client_assertion", path));
        }
        (Some(client_id), Some(secret), None) => {
            let is_form_encoded = properties.has_value("sasl.oauthbearer.header.urlencode", "true");
            authorization = Some(encode_basic_auth(client_id, secret, is_form_encoded));
        }
        _ => bail!("OIDC needs sasl.oauthbearer.client.id and sasl.oauthbearer.client.secret"),
    }
    let client = OidcClient {
        agent: web_client::build_agent_with_certificates(
            ca_certificates,
            None,
            TOKEN_FETCH_TIMEOUT,
        )?,
        authorization: authorization.or_else(|| url.encode_basic_auth().map(Into::into)),
        url: url.uri,
        form,
        assertion,
    };
    client.build_form()?;
    Ok(client)
}

/// Parses librdkafka's `sasl.oauthbearer.config`, and appends its `extension_` options.
fn parse_unsecured_config(
    config: &str,
    extensions: &mut Vec<(String, SecretString)>,
) -> anyhow::Result<TokenSource> {
    let (mut principal_claim, mut scope_claim) = ("sub", "scope");
    let (mut principal, mut scope, mut lifetime_seconds) = (None, None, 3600);
    for option in config.split_whitespace() {
        match option
            .split_once('=')
            .context("expected name=value options")?
        {
            ("principal", value) => principal = Some(value),
            ("principalClaimName", value) => principal_claim = value,
            ("scope", value) => scope = Some(value),
            ("scopeClaimName", value) => scope_claim = value,
            ("lifeSeconds", value) => lifetime_seconds = value.parse().context("lifeSeconds")?,
            _ => {
                let extension = option.strip_prefix("extension_").and_then(parse_extension);
                extensions.push(extension.context("an option is unknown or malformed")?);
            }
        }
    }
    let mut claims =
        serde_json::json!({principal_claim: principal.context("principal is missing")?});
    if let Some(scope) = scope {
        claims[scope_claim] = scope.split(',').collect();
    }
    let lifetime = Duration::from_secs(lifetime_seconds);
    Ok(TokenSource::Unsecured { claims, lifetime })
}

fn take_extensions(properties: &mut Properties) -> anyhow::Result<Vec<(String, SecretString)>> {
    let Some(list) = properties.take("sasl.oauthbearer.extensions") else {
        return Ok(Vec::new());
    };
    list.parse_value(|list| {
        let extensions: Option<_> = list.split(',').map(parse_extension).collect();
        extensions.context("expected comma-separated key=value pairs, with only letters in a key")
    })
}

fn parse_extension(pair: &str) -> Option<(String, SecretString)> {
    let (key, value) = pair.trim().split_once('=')?;
    let is_valid_key =
        !key.is_empty() && key != "auth" && key.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_valid_value = value
        .bytes()
        .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    (is_valid_key && is_valid_value).then(|| (key.to_owned(), value.into()))
}

pub fn parse_msk_config(properties: &mut Properties) -> anyhow::Result<TokenCache> {
    let get_variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let region = (properties.take_string("aws.region"))
        .or_else(|| parse_msk_region(properties.get("bootstrap.servers")?))
        .or_else(|| get_variable("AWS_REGION").or_else(|| get_variable("AWS_DEFAULT_REGION")))
        .context("the brokers' host names contain no AWS region; set aws.region")?;
    ensure!(
        region
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-'),
        "aws.region must be a name such as eu-west-1"
    );
    let role = properties
        .take_string("aws.role.arn")
        .map(|arn| AssumedRole {
            arn,
            session_name: properties
                .take_string("aws.role.session.name")
                .unwrap_or("kfresh".into()),
            external_id: properties.take_string("aws.role.external.id"),
        });
    let signer = MskSigner::new(region, properties.get("aws.profile"), role)?;
    Ok(TokenCache::new(
        TokenSource::Msk(signer),
        take_extensions(properties)?,
    ))
}

/// Parses a host name such as `b-1.name.id.c2.kafka.eu-west-1.amazonaws.com`.
fn parse_msk_region(brokers: &str) -> Option<String> {
    let (subdomain, _) = brokers.split_once(".amazonaws.com")?;
    let (prefix, region) = subdomain.rsplit_once('.')?;
    (prefix.ends_with(".kafka") || prefix.ends_with(".kafka-serverless")).then(|| region.to_owned())
}

#[cfg(test)]
mod tests {
    use super::parse_msk_region;

    #[test]
    fn region_is_parsed_only_from_msk_host_names() {
        let provisioned = "b-1.x.c2.kafka.eu-west-1.amazonaws.com:9098";
        let serverless = "boot-a.c1.kafka-serverless.cn-north-1.amazonaws.com.cn:9098";
        assert_eq!(parse_msk_region(provisioned).as_deref(), Some("eu-west-1"));
        assert_eq!(parse_msk_region(serverless).as_deref(), Some("cn-north-1"));
        assert_eq!(
            parse_msk_region("lb.eu-west-1.elb.amazonaws.com:9098"),
            None
        );
    }
}
