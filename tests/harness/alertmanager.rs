//! A real Alertmanager, and a webhook receiver for it to notify.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::http;
use super::process::{Process, TempDirectory, find_free_address};
use super::time::{BackgroundTask, millis, wait_until};

pub struct Alertmanager {
    pub process: Process,
    pub address: String,
    _temp_directory: TempDirectory,
}

impl Alertmanager {
    /// Starts Alertmanager with the YAML configuration `config`.
    pub fn start(config: &str) -> Self {
        let temp_directory = TempDirectory::new();
        let address = find_free_address();
        let mut process = Process::spawn(Command::new("prometheus-alertmanager").args([
            format!(
                "--config.file={}",
                temp_directory.write_file("alertmanager.yml", config)
            ),
            format!("--storage.path={}/data", temp_directory.path().display()),
            format!("--web.listen-address={address}"),
            // Gossip would listen beyond loopback.
            "--cluster.listen-address=".into(),
        ]));
        wait_until("Alertmanager to start", || {
            process.assert_running();
            http::is_ok(&format!("http://{address}/-/ready"))
        });
        Self {
            process,
            address,
            _temp_directory: temp_directory,
        }
    }

    /// Returns the response of `/api/v2/alerts`, which includes inhibited alerts.
    pub fn list_alerts(&self) -> Value {
        let url = format!("http://{}/api/v2/alerts", self.address);
        http::get(&url, &[])
            .expect("a response from Alertmanager")
            .json()
    }
}

/// Adds a copy of the example team's route and receivers for each of `owners` to the shipped
/// configuration `routing`, and `webhook` to every receiver.
pub fn add_webhook_routes(routing: &str, webhook: &Webhook, owners: &[&str]) -> String {
    let example =
        Regex::new(r#"(?s)    - matchers: \['owner="search"'\].*?\n\n|  - name: search-\w+\n"#);
    let routing = example.unwrap().replace_all(routing, |matched: &Captures| {
        let copies = owners
            .iter()
            .map(|owner| matched[0].replace("search", owner));
        matched[0].to_owned() + &copies.collect::<String>()
    });
    let add_webhook = |matched: &Captures| {
        let url = webhook.get_url(&matched[1]);
        format!("{}\n    webhook_configs: [{{url: '{url}'}}]", &matched[0])
    };
    let receivers = Regex::new(r"- name: (\S+)").unwrap();
    receivers.replace_all(&routing, add_webhook).into_owned()
}

/// Stores the JSON body of each POST request, by path.
pub struct Webhook {
    address: String,
    received: Arc<Mutex<Vec<(String, Value)>>>,
    _server: BackgroundTask,
}

impl Webhook {
    pub fn start() -> Self {
        let address = find_free_address();
        let listener = TcpListener::bind(&address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let received = Arc::new(Mutex::new(Vec::new()));
        let shared_received = received.clone();
        let _server = BackgroundTask::spawn_periodic(millis(50), move || {
            while let Ok((stream, _)) = listener.accept() {
                shared_received
                    .lock()
                    .unwrap()
                    .extend(read_notification(&stream));
            }
        });
        Self {
            address,
            received,
            _server,
        }
    }

    /// The URL of the receiver called `name`.
    pub fn get_url(&self, name: &str) -> String {
        format!("http://{}/{name}", self.address)
    }

    /// Removes and returns all notifications with their receivers' names, oldest first.
    pub fn take_notifications(&self) -> Vec<(String, Value)> {
        let mut received = self.received.lock().unwrap();
        (received.drain(..))
            .map(|(path, body)| (path.trim_start_matches('/').to_owned(), body))
            .collect()
    }

    /// Returns the notifications sent to receiver `name`, oldest first.
    pub fn list_notifications(&self, name: &str) -> Vec<Value> {
        let received = self.received.lock().unwrap();
        let matching = received
            .iter()
            .filter(|(path, _)| path.strip_prefix('/') == Some(name));
        matching.map(|(_, body)| body.clone()).collect()
    }
}

fn read_notification(mut stream: &TcpStream) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let head: Vec<_> = head.collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1));
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let (path, length) = path.zip(length).ok_or(io::ErrorKind::InvalidData)?;
    let body = serde_json::from_reader(reader.take(length))?;
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")?;
    Ok((path.to_owned(), body))
}
