//! A mock HTTP proxy or origin on loopback that records requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::harness::time::{BackgroundTask, millis, secs};

pub struct MockServer {
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
    _acceptor: BackgroundTask,
}

/// `status` may be followed by header lines.
pub fn format_response(status: &str, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
}

impl MockServer {
    /// `respond` maps a request's target to the response.
    pub fn start(respond: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let recorded = requests.clone();
        let _acceptor = BackgroundTask::spawn_periodic(millis(5), move || {
            let Ok((mut stream, _)) = listener.accept() else {
                return;
            };
            stream.set_nonblocking(false).unwrap();
            stream.set_read_timeout(Some(secs(2))).unwrap();
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let head = lines.join("\n");
            let response = respond(head.split(' ').nth(1).unwrap_or_default());
            recorded.lock().unwrap().push(head);
            let _ = stream.write_all(response.as_bytes());
            // Closing with an unread body would reset the connection.
            let _ = stream.read_to_end(&mut Vec::new());
        });
        Self {
            address,
            requests,
            _acceptor,
        }
    }

    pub fn start_failing_server() -> Self {
        Self::start(|_| format_response("503 Service Unavailable", ""))
    }

    pub fn format_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The request line and headers of each request since the previous call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}
