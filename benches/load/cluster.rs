//! Starts the brokers of a workload, with the listener that kfresh connects to.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::Options;
use crate::harness::kafka::Kafka;
use crate::harness::pki::CertifiedKey;
use crate::harness::process::TempDirectory;

const PASSWORD: &str = "a-password-for-the-benchmark";
/// Members send no heartbeats.
const SESSION_TIMEOUT_MS: &str = "86400000";

pub struct Cluster {
    pub kafka: Arc<Kafka>,
    /// The addresses for monitors. `flags` are kfresh's connection flags for them.
    pub brokers: String,
    pub flags: Vec<String>,
    pub directory: TempDirectory,
}

pub fn start_cluster(options: &Options) -> Cluster {
    let ca = CertifiedKey::create_ca("bench-ca");
    let certificate = ca.issue_certificate("broker");
    let protocol = if options.sasl { "SASL_SSL" } else { "SSL" };
    let latency = options.latency;
    // Infrequent retention and cleaner checks minimize the broker's CPU use.
    let mut builder = (Kafka::builder().brokers(options.brokers))
        .heap_mib((3072 / options.brokers as u32).max(1024))
        .java_option("-XX:TieredStopAtLevel=4")
        .property("log.retention.check.interval.ms", "300000")
        .property("log.cleaner.backoff.ms", "15000")
        .property("log.retention.ms", "604800000")
        .listener("TLS", protocol)
        .property("ssl.keystore.type", "PEM")
        .property("ssl.keystore.certificate.chain", &certificate.to_pem())
        .property("ssl.keystore.key", &certificate.to_key_pem())
        .property("sasl.enabled.mechanisms", "SCRAM-SHA-512")
        .property(
            "listener.name.tls.scram-sha-512.sasl.jaas.config",
            "org.apache.kafka.common.security.scram.ScramLoginModule required;",
        )
        .format_args(&[
            "--add-scram",
            &format!("SCRAM-SHA-512=[name=monitor,password={PASSWORD}]"),
        ]);
    for group_type in ["consumer", "share"] {
        for name in ["session.timeout.ms", "max.session.timeout.ms"] {
            builder = builder.property(&format!("group.{group_type}.{name}"), SESSION_TIMEOUT_MS);
        }
    }
    if !latency.is_zero() {
        builder = builder.advertise_through("TLS", move |address| start_relay(address, latency));
    }
    let (kafka, directory) = (builder.start(), TempDirectory::new());
    let (mut brokers, mut flags) = (kafka.bootstrap().to_owned(), Vec::new());
    if options.uses_tls() {
        brokers = kafka.get_listener_address("TLS");
        let ca_file = directory.write_file("ca.pem", ca.to_pem());
        flags.push(format!("-Xsecurity.protocol={protocol}"));
        flags.push(format!("-Xssl.ca.location={ca_file}"));
    }
    if options.sasl {
        flags.push("-Xsasl.mechanism=SCRAM-SHA-512".into());
        flags.push("-Xsasl.username=monitor".into());
        flags.push(format!("-Xsasl.password={PASSWORD}"));
    }
    Cluster {
        kafka,
        brokers,
        flags,
        directory,
    }
}

/// Returns the address of a TCP relay to `broker` that adds `latency` to every round trip, including
/// the TCP handshake. Unlike `Proxy`, it does not parse the stream, so it works with TLS.
fn start_relay(broker: &str, latency: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let (address, broker) = (listener.local_addr().unwrap(), broker.to_owned());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let broker = broker.clone();
            thread::spawn(move || relay_connection(&client, &broker, latency));
        }
    });
    address.to_string()
}

fn relay_connection(mut client: &TcpStream, broker: &str, latency: Duration) -> io::Result<()> {
    thread::sleep(latency);
    let mut broker = &TcpStream::connect(broker)?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let (sender, receiver) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(size @ 1..) = broker.read(&mut buffer) {
                _ = sender.send((Instant::now() + latency, buffer[..size].to_vec()));
            }
        });
        scope.spawn(move || {
            _ = receiver.iter().try_for_each(|(due_at, bytes)| {
                thread::sleep(due_at.saturating_duration_since(Instant::now()));
                client.write_all(&bytes)
            });
            client.shutdown(Shutdown::Both)
        });
        _ = io::copy(&mut client, &mut broker);
        broker.shutdown(Shutdown::Both)
    })
}
