//! SASL GSSAPI (RFC 4752) through the system's Kerberos library.

use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, ensure};
use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE};

use crate::model::Time;
use crate::support::clock;

/// Kafka protects traffic with TLS or not at all, never with GSSAPI.
const NO_SECURITY_LAYER: u8 = 1;

pub struct KerberosConfig {
    service_name: String,
    /// The shell command that populates the ticket cache, and the minimum interval between its
    /// runs.
    kinit: Option<(String, Duration)>,
    next_kinit_at: Mutex<Time>,
}

impl KerberosConfig {
    pub fn new(service_name: String, kinit: Option<(String, Duration)>) -> Self {
        Self {
            service_name,
            kinit,
            next_kinit_at: Mutex::default(),
        }
    }

    fn refresh_ticket(&self) -> anyhow::Result<()> {
        let mut next_kinit_at = self.next_kinit_at.lock().expect("no panic under the lock");
        if let Some((command, interval)) = &self.kinit
            && clock::now() >= *next_kinit_at
        {
            let output = Command::new("sh")
                .args(["-c", command])
                .stdin(Stdio::null())
                .output();
            let output = output.context("cannot run kinit")?;
            let stderr = String::from_utf8_lossy(&output.stderr);
            ensure!(
                output.status.success(),
                "kinit failed ({}): {}",
                output.status,
                stderr.trim()
            );
            *next_kinit_at = clock::now() + *interval;
        }
        Ok(())
    }
}

pub struct GssapiExchange {
    context: ClientCtx,
    /// The error from `kinit`, reported only if the cached ticket is unusable too.
    kinit_error: Option<anyhow::Error>,
    is_finished: bool,
}

impl GssapiExchange {
    pub fn start(config: &KerberosConfig, host: &str) -> anyhow::Result<Self> {
        let service = format!("{}@{host}", config.service_name);
        let service = Name::new(service.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE))?;
        // Without GSS_C_DELEG_FLAG, the broker cannot act as this principal.
        let flags = CtxFlags::GSS_C_MUTUAL_FLAG
            | CtxFlags::GSS_C_SEQUENCE_FLAG
            | CtxFlags::GSS_C_INTEG_FLAG;
        Ok(Self {
            kinit_error: config.refresh_ticket().err(),
            context: ClientCtx::new(None, service, flags, Some(GSS_MECH_KRB5)),
            is_finished: false,
        })
    }

    /// Returns the next message to send, or `None` when the exchange is done.
    pub fn step(&mut self, challenge: Option<&[u8]>) -> anyhow::Result<Option<Vec<u8>>> {
        if self.is_finished {
            return Ok(None);
        }
        if !self.context.is_complete() {
            let token = self.context.step(challenge, None);
            let token = token.map_err(|error| self.kinit_error.take().unwrap_or(error.into()))?;
            return Ok(Some(token.map(|token| token.to_vec()).unwrap_or_default()));
        }
        let offer = self.context.unwrap(challenge.unwrap_or_default())?;
        ensure!(
            matches!(*offer, [layers, _, _, _] if layers & NO_SECURITY_LAYER != 0),
            "the broker requires a GSSAPI security layer"
        );
        self.is_finished = true;
        Ok(Some(
            self.context
                .wrap(false, &[NO_SECURITY_LAYER, 0, 0, 0])?
                .to_vec(),
        ))
    }
}
