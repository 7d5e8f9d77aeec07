//! An HTTPS OAuth token endpoint that issues tokens for the broker's unsecured validator.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use openssl::ssl::{SslAcceptor, SslMethod};
use serde_json::json;

use super::broker::CA;
use crate::harness::time::now;

pub const CLIENT_SECRET: &str = "the-client-secret";
pub const ASSERTION: &str = "a.signed.assertion";

pub fn build_jwt(subject: &str, lifetime_seconds: u64) -> String {
    let issued = now() as u64;
    let claims = json!({"sub": subject, "iat": issued, "exp": issued + lifetime_seconds});
    let [header, claims] =
        [json!({"alg": "none"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{claims}.")
}

#[derive(Default)]
pub struct IssuerState {
    pub tokens: Vec<String>,
    pub forms: Vec<String>,
    /// The number of subsequent requests that receive a 503.
    pub pending_failures: u32,
}

pub struct Issuer {
    pub url: String,
    pub state: Arc<Mutex<IssuerState>>,
}

impl Issuer {
    /// Issues 60-second tokens for `monitor`, until the tests end.
    pub fn start() -> Self {
        let identity = CA.issue_certificate("issuer");
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        tls.set_certificate(&identity.certificate).unwrap();
        tls.set_private_key(&identity.key).unwrap();
        let tls = tls.build();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/token", listener.local_addr().unwrap());
        let state = Arc::<Mutex<IssuerState>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that rejects the certificate closes the connection.
                let _ = handle_token_request(&tls, stream, &shared);
            }
        });
        Self { url, state }
    }
}

fn handle_token_request(
    tls: &SslAcceptor,
    stream: TcpStream,
    state: &Mutex<IssuerState>,
) -> anyhow::Result<()> {
    let mut stream = BufReader::new(tls.accept(stream)?);
    let lines = (&mut stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        let mut fields = head.iter().filter_map(|line| line.split_once(": "));
        fields
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map_or("", |(_, value)| value)
    };
    let form = std::io::read_to_string((&mut stream).take(header("content-length").parse()?))?;
    let basic = format!(
        "Basic {}",
        STANDARD.encode(format!("kfresh:{CLIENT_SECRET}"))
    );
    let mut state = state.lock().unwrap();
    let (status, body) = if state.pending_failures > 0 {
        state.pending_failures -= 1;
        (503, json!({}))
    } else if header("authorization") == basic || form.ends_with(&format!("assertion={ASSERTION}"))
    {
        let token = build_jwt("monitor", 60);
        state.tokens.push(token.clone());
        (
            200,
            json!({"access_token": token, "token_type": "Bearer", "expires_in": 60}),
        )
    } else {
        (
            401,
            json!({"error": "invalid_client", "error_description": header("authorization")}),
        )
    };
    state.forms.push(form);
    let length = body.to_string().len();
    let reply = format!(
        "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
    Ok(stream.get_mut().write_all(reply.as_bytes())?)
}
