//! Amazon MSK's IAM tokens: a presigned URL that the broker checks, and that kfresh never requests.

use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, Credential, EMPTY_STRING_SHA256, PayloadChecksumMode,
    PayloadHash, RequestSigner,
};
use reqsign_core::time::Timestamp as AwsTime;
use reqsign_core::{SignRequest, Signer};

use super::aws;
use super::token::Token;
use crate::model::Timestamp;
use crate::support::clock;

const SERVICE: &str = "kafka-cluster";
const TOKEN_LIFETIME: Duration = Duration::from_secs(900);

pub struct AssumedRole {
    pub arn: String,
    pub session_name: String,
    pub external_id: Option<String>,
}

pub struct MskSigner {
    region: String,
    context: reqsign_core::Context,
    /// A signer that is used only for its credential cache.
    credentials: Signer<Credential>,
}

impl MskSigner {
    pub fn new(
        region: String,
        profile: Option<&str>,
        role: Option<AssumedRole>,
    ) -> anyhow::Result<Self> {
        let context = aws::create_context()?;
        let chain = aws::CredentialChain::new(&context, profile);
        let mut credentials =
            Signer::new(context.clone(), chain, RequestSigner::new("sts", &region));
        if let Some(role) = role {
            let mut provider = AssumeRoleCredentialProvider::new(role.arn, credentials.clone())
                .with_role_session_name(role.session_name)
                .with_region(region.clone())
                .with_regional_sts_endpoint();
            if let Some(external_id) = role.external_id {
                provider = provider.with_external_id(external_id);
            }
            credentials = credentials.with_credential_provider(provider);
        }
        Ok(Self {
            region,
            context,
            credentials,
        })
    }

    pub fn create_token(&self) -> anyhow::Result<Token> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        runtime.block_on(async {
            let credential = self.credentials.credential_for(None).await;
            let credential = credential.context("found no AWS credentials")?;
            self.sign_url(&credential, clock::read_wall_clock()).await
        })
    }

    async fn sign_url(&self, credential: &Credential, now: Timestamp) -> anyhow::Result<Token> {
        let signed_at = AwsTime::from_second(now.0 / 1000)?;
        // A signature expires with its credentials.
        let remaining_seconds =
            (credential.expires_in).map(|end| end.as_second() - signed_at.as_second() - 1);
        let lifetime = remaining_seconds.map_or(TOKEN_LIFETIME, |remaining_seconds| {
            TOKEN_LIFETIME.min(Duration::from_secs(remaining_seconds.max(1) as u64))
        });
        let region = &self.region;
        let url = format!("https://kafka.{region}.amazonaws.com/?Action={SERVICE}%3AConnect");
        let request =
            ureq::http::Request::get(url).extension(PayloadHash::new(EMPTY_STRING_SHA256)?);
        let (mut request, ()) = request.body(())?.into_parts();
        RequestSigner::new(SERVICE, region)
            .with_payload_checksum_mode(PayloadChecksumMode::NoHeader)
            .with_time(signed_at)
            .sign_request(
                &self.context,
                &mut request,
                Some(credential),
                Some(lifetime),
            )
            .await?;
        let version = env!("CARGO_PKG_VERSION");
        let url = format!("{}&User-Agent=kfresh%2F{version}", request.uri);
        let expires = Timestamp(signed_at.as_second() * 1000) + lifetime;
        Token::parse(&URL_SAFE_NO_PAD.encode(url), Some(expires))
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const NEW_YEAR_2025: Timestamp = Timestamp(1_735_689_600_000);

    fn sign_test_url(expires_in: Option<AwsTime>) -> (String, Timestamp) {
        let signer = MskSigner::new("eu-west-1".into(), None, None).unwrap();
        let credential = Credential {
            access_key_id: "AKIDEXAMPLE".into(),
            secret_access_key: "fake-secret".into(),
            session_token: Some("fake/session+token=".into()),
            expires_in,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let token = runtime
            .block_on(signer.sign_url(&credential, NEW_YEAR_2025))
            .unwrap();
        let url = URL_SAFE_NO_PAD.decode(token.value.expose_secret()).unwrap();
        (String::from_utf8(url).unwrap(), token.expires)
    }

    /// The signature is that of AWS's aws-msk-iam-sasl-signer-python 1.0.2 for the same input.
    #[test]
    fn signature_equals_that_of_aws_signer() {
        let (url, expires) = sign_test_url(None);
        assert!(
            url.starts_with(
                "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&"
            )
        );
        for part in [
            "&X-Amz-Signature=a77d4c94a3c04259eff90125f8853defe32b265a7e2a4f657003d1d8b5b08a45&",
            "&X-Amz-Security-Token=fake%2Fsession%2Btoken%3D&",
            "&X-Amz-Expires=900&",
        ] {
            assert!(url.contains(part), "{url}");
        }
        assert_eq!(expires, NEW_YEAR_2025 + TOKEN_LIFETIME);
    }

    #[test]
    fn token_expires_before_its_credentials() {
        let end = AwsTime::from_second(NEW_YEAR_2025.0 / 1000 + 300).unwrap();
        assert_eq!(
            sign_test_url(Some(end)).1,
            NEW_YEAR_2025 + Duration::from_secs(299)
        );
    }
}
