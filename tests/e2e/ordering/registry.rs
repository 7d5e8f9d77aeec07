//! A schema registry on loopback.

use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::http::post_json;
use crate::harness::process::{Process, find_free_port};
use crate::harness::time::wait_until;

pub const SUPPORT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/ordering/confluent");

pub struct Registry {
    pub url: String,
    _process: Process,
}

impl Registry {
    /// `tls_args` is empty, or the arguments of `registry.py` for a TLS port.
    pub fn start(tls_args: &[&str]) -> Self {
        let port = find_free_port();
        let mut command = Command::new("python3");
        command
            .arg(format!("{SUPPORT}/registry.py"))
            .arg(port.to_string());
        let mut process = Process::spawn(command.args(tls_args));
        wait_until("the registry to listen", || {
            process.assert_running();
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self {
            url: format!("http://127.0.0.1:{port}"),
            _process: process,
        }
    }

    pub fn post_request(&self, path: &str, body: &Value) -> Value {
        post_json(&format!("{}/{path}", self.url), body)
            .unwrap()
            .json()
    }

    /// Registers `schema` and returns its wire format header: the magic byte and the schema id.
    pub fn register_schema(&self, format: &str, schema: &str) -> Vec<u8> {
        let entry = json!({"schemaType": format, "schema": schema});
        let id = self.post_request("subjects/events-value/versions", &entry)["id"].as_u64();
        [&[0], &(id.unwrap() as u32).to_be_bytes()[..]].concat()
    }
}
