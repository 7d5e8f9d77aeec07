//! The AWS credential chain, and its access to files, HTTP, commands and hashes. Every call blocks.

use std::process::{Command, Stdio};

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential,
    Result,
};
use sha2::Sha256;
use ureq::http::{Request, Response};

use super::token::TOKEN_FETCH_TIMEOUT;
use crate::support::credentials;
use crate::support::web_client;

pub fn create_context() -> anyhow::Result<Context> {
    let io = BlockingIo(web_client::build_agent_with_certificates(
        None,
        None,
        TOKEN_FETCH_TIMEOUT,
    )?);
    Ok(Context::new()
        .with_env(OsEnv)
        .with_file_read(io.clone())
        .with_http_send(io.clone())
        .with_command_execute(io.clone())
        .with_crypto(io))
}

/// The default chain, except that a failure of the workload's own identity is an error. The
/// library's chain discards that error and continues to the role of the EC2 instance.
#[derive(Debug)]
pub struct CredentialChain {
    default_chain: DefaultCredentialProvider,
    uses_web_identity: bool,
    uses_container_endpoint: bool,
}

impl CredentialChain {
    pub fn new(context: &Context, profile: Option<&str>) -> Self {
        let is_set = |name| context.env_var(name).is_some_and(|value| !value.is_empty());
        let uses_web_identity = is_set("AWS_WEB_IDENTITY_TOKEN_FILE");
        let uses_container_endpoint = is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI")
            || is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
        let mut builder = DefaultCredentialProvider::builder();
        if let Some(profile) = profile {
            builder = builder.no_env().with_profile(profile);
        }
        if uses_web_identity {
            builder = builder.no_ecs();
        }
        if uses_web_identity || uses_container_endpoint {
            builder = builder.no_imds();
        }
        Self {
            default_chain: builder.build(),
            uses_web_identity,
            uses_container_endpoint,
        }
    }
}

impl ProvideCredential for CredentialChain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        // The failed provider is called a second time, to obtain its error.
        match self.default_chain.provide_credential(context).await? {
            None if self.uses_web_identity => {
                let provider = AssumeRoleWithWebIdentityCredentialProvider::new();
                let result = provider.provide_credential(context).await;
                result.map_err(|error| wrap_error("the web identity provider failed", error))
            }
            None if self.uses_container_endpoint => {
                let result = ECSCredentialProvider::new()
                    .provide_credential(context)
                    .await;
                result.map_err(|error| wrap_error("the container provider failed", error))
            }
            credential => Ok(credential),
        }
    }
}

#[derive(Debug, Clone)]
struct BlockingIo(ureq::Agent);

fn wrap_error(message: &str, error: impl Into<anyhow::Error>) -> Error {
    Error::unexpected(message).with_source(error)
}

impl FileRead for BlockingIo {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        credentials::read_file(path.as_ref()).map_err(|error| wrap_error(path, error))
    }
}

impl HttpSend for BlockingIo {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let mut request = request.map(Vec::from);
        // Only the host's local endpoints use plain HTTP, and their responses must bypass any
        // proxy.
        if request.uri().scheme_str() == Some("http") {
            request.extensions_mut().insert(web_client::BypassProxy);
        }
        let (head, body) = request.into_parts();
        let reply = if head.method == "GET" {
            self.0.run(Request::from_parts(head, ()))
        } else {
            self.0.run(Request::from_parts(head, body))
        };
        let to_error = |error| wrap_error("a request for AWS credentials failed", error);
        let (head, mut body) = reply.map_err(to_error)?.into_parts();
        let body = body.read_to_vec().map_err(to_error)?;
        Ok(Response::from_parts(head, body.into()))
    }
}

impl CommandExecute for BlockingIo {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let output = Command::new(program)
            .args(args)
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| wrap_error("cannot run credential_process", error))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            // `stderr` is discarded: it would be included in an error, and may contain secrets.
            stderr: Vec::new(),
        })
    }
}

impl CryptoProvider for BlockingIo {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(openssl::sha::sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(openssl::sha::sha256(input))
    }

    fn hmac_sha1(&self, _key: &[u8], _input: &[u8]) -> Result<[u8; 20]> {
        Err(Error::config_invalid("SigV4 does not use HMAC-SHA-1"))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes any key");
        Ok(mac.chain_update(input).finalize().into_bytes().into())
    }
}
