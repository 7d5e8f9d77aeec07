//! A reverse proxy that serves kfresh only under a path prefix, and can delay its responses.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, RwLock, RwLockWriteGuard};
use std::thread;

use crate::harness::http;
use crate::harness::kfresh::Kfresh;

const PREFIX: &str = "/tools/kfresh";

pub struct PrefixProxy {
    /// The page's URL.
    pub url: String,
    response_lock: Arc<RwLock<()>>,
}

impl PrefixProxy {
    pub fn start(kfresh: &Kfresh) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            url: format!("http://{}{PREFIX}/", listener.local_addr().unwrap()),
            response_lock: Arc::default(),
        };
        let (upstream, lock) = (kfresh.get_url(""), proxy.response_lock.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (upstream, lock) = (upstream.clone(), lock.clone());
                thread::spawn(move || relay_request(client, &upstream, &lock));
            }
        });
        proxy
    }

    /// Delays every response until the guard is dropped.
    pub fn delay_responses(&self) -> RwLockWriteGuard<'_, ()> {
        self.response_lock.write().unwrap()
    }
}

fn relay_request(mut client: TcpStream, upstream: &str, lock: &RwLock<()>) -> Option<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?.strip_prefix(PREFIX)?;
    let reply = http::get(&format!("{upstream}{path}"), &[]).ok()?;
    let mut head = format!("HTTP/1.0 {} -\r\n", reply.status);
    for (name, value) in &reply.headers {
        head += &format!("{name}: {}\r\n", value.to_str().ok()?);
    }
    let _guard = lock.read().ok()?;
    client
        .write_all(&[head.as_bytes(), b"\r\n", &reply.body].concat())
        .ok()
}
