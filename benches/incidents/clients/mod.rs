//! Starts and controls the members of every client, and collects the events that they log.

mod connect;
mod java;
mod librdkafka;
mod sarama;
mod settings;

pub use settings::MemberCommand;
use settings::build_settings;

use crate::harness::java::{Distribution, get_kafka_version};
use crate::harness::process::TempDirectory;
use crate::scenario::{Client, Scenario};

const SOURCE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/incidents");

/// A log line `event UNIX_MILLISECONDS GROUP NAME`.
///
/// | Name | Logged when a member |
/// |---|---|
/// | `first_record` | Gets its first record |
/// | `backlog` | Finishes a record that is over 5 s old, at most once a second |
/// | `hang`, `crash` | Reaches a faulty record |
/// | `eviction` | Exceeds `max.poll.interval.ms`, according to a warning of the Java client |
/// | `failure` | Ends with an unexpected error |
pub struct Event {
    pub unix_seconds: f64,
    pub group: String,
    pub name: String,
}

/// The processes and threads that run the members. A member id is unique, and is also its client
/// id.
pub struct Clients {
    brokers: String,
    java: java::JavaHost,
    connect: connect::ConnectWorker,
    librdkafka: librdkafka::LibrdkafkaHost,
    sarama: sarama::SaramaHost,
    _output_directory: TempDirectory,
}

impl Clients {
    /// Compiles the Java and Go programs, and starts the two JVMs.
    pub fn start(brokers: &str) -> Self {
        let output_directory = TempDirectory::new();
        let distribution = Distribution::resolve(&get_kafka_version())
            .with_sources(&format!("{SOURCE_DIRECTORY}/java"), &output_directory);
        Self {
            brokers: brokers.into(),
            java: java::JavaHost::start(&distribution, &output_directory),
            connect: connect::ConnectWorker::start(&distribution, &output_directory, brokers),
            librdkafka: librdkafka::LibrdkafkaHost::default(),
            sarama: sarama::SaramaHost::build(&output_directory),
            _output_directory: output_directory,
        }
    }

    /// Starts the members `ids`, after which the group has `member_count` members.
    pub fn start_members(&self, scenario: &Scenario, ids: &[String], member_count: usize) {
        if scenario.client == Client::Connect {
            let settings = build_settings(&self.brokers, scenario, &scenario.group);
            return self.connect.set_task_count(&settings, member_count);
        }
        for id in ids {
            let settings = build_settings(&self.brokers, scenario, id);
            match scenario.client {
                Client::Librdkafka => self.librdkafka.start_member(settings),
                Client::Sarama => self.sarama.start_member(settings),
                _ => self.java.start_member(&settings),
            }
        }
    }

    pub fn send_command(&self, scenario: &Scenario, id: &str, command: MemberCommand) {
        match (scenario.client, command) {
            (Client::Connect, MemberCommand::Stop) => self.connect.stop_connector(&scenario.group),
            (Client::Librdkafka, MemberCommand::Stop) => self.librdkafka.stop_member(id),
            (Client::Sarama, MemberCommand::Stop) => self.sarama.signal_member(id, "TERM"),
            (Client::Sarama, MemberCommand::Kill) => self.sarama.signal_member(id, "KILL"),
            (Client::Classic | Client::Consumer, _)
            | (Client::Share | Client::Streams | Client::StreamsProtocol, MemberCommand::Stop) => {
                self.java.send_command(id, command)
            }
            _ => panic!("the client of {id} does not implement this command"),
        }
    }

    pub fn read_logs(&self) -> String {
        let logs = [
            self.java.read_logs(),
            self.connect.read_logs(),
            self.librdkafka.read_logs(),
            self.sarama.read_logs(),
        ];
        logs.join("\n")
    }

    /// Returns all events so far, oldest first.
    pub fn list_events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        for line in self.read_logs().lines() {
            events.extend(parse_event(line).or_else(|| parse_eviction(line, events.last()?)));
        }
        events.sort_by(|a, b| a.unix_seconds.total_cmp(&b.unix_seconds));
        events
    }
}

fn parse_event(line: &str) -> Option<Event> {
    let mut words = line.strip_prefix("event ")?.split(' ');
    Some(Event {
        unix_seconds: words.next()?.parse::<f64>().ok()? / 1000.0,
        group: words.next()?.into(),
        name: words.next()?.into(),
    })
}

/// The warning has no timestamp, but a slow member logs `backlog` every 1 to 2 s.
fn parse_eviction(line: &str, previous: &Event) -> Option<Event> {
    let (prefix, _) = line.split_once("poll timeout has expired")?;
    Some(Event {
        unix_seconds: previous.unix_seconds,
        group: prefix.split_once("groupId=")?.1.split_once(']')?.0.into(),
        name: "eviction".into(),
    })
}
