//! A schema registry on loopback whose responses a test can replace or delay.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

pub struct MockRegistry {
    pub url: String,
    /// The percent-decoded request line and headers of each request.
    pub requests: Arc<Mutex<Vec<String>>>,
}

/// An Avro enum whose only symbol identifies the schema.
pub fn build_entry(subject: &str, id: u32, symbol: &str) -> Value {
    let schema = json!({"type": "enum", "name": "E", "symbols": [symbol]});
    json!({"subject": subject, "id": id, "schema": schema.to_string()})
}

impl MockRegistry {
    /// `intercept` receives each request, and may block or return a status line to fail it.
    pub fn start(
        entries: Vec<Value>,
        intercept: impl Fn(&str) -> Option<&'static str> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let state = Arc::new((entries, intercept, requests.clone()));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || {
                    let (entries, intercept, requests) = &*state;
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                    let head = percent_decode_str(&head.join("\n"))
                        .decode_utf8_lossy()
                        .into_owned();
                    requests.lock().unwrap().push(head.clone());
                    let (status, body) = match (intercept(&head), build_response(entries, &head)) {
                        (None, Some(body)) => ("200 OK", body),
                        (status, _) => (status.unwrap_or("404 Not Found"), json!({})),
                    };
                    _ = write!(
                        stream,
                        "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}"
                    );
                });
            }
        });
        Self { url, requests }
    }
}

fn build_response(entries: &[Value], head: &str) -> Option<Value> {
    let target = head.split(' ').nth(1)?;
    let path: Vec<_> = target.split('?').next()?.split('/').skip(1).collect();
    let list_versions = |name: &str| -> Vec<_> {
        entries
            .iter()
            .filter(|entry| entry["subject"] == name)
            .collect()
    };
    Some(match path[..] {
        ["subjects"] => entries
            .iter()
            .map(|entry| entry["subject"].clone())
            .collect(),
        ["subjects", name, "versions"] if !list_versions(name).is_empty() => {
            (1..=list_versions(name).len()).collect()
        }
        ["subjects", name, "versions", version] => {
            json!(list_versions(name).get(version.parse::<usize>().ok()? - 1)?)
        }
        ["schemas"] => {
            let is_default = |entry: &&Value| !entry["subject"].to_string().contains(":.");
            entries.iter().filter(is_default).cloned().collect()
        }
        ["schemas", "guids", guid] => json!(entries.iter().find(|entry| entry["guid"] == guid)?),
        _ => return None,
    })
}
