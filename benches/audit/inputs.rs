//! Writes the topics that the readers are measured on.

use crate::Options;
use crate::formats::Format;
use crate::harness::admin::new_topic;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::readers::Input;
use crate::registry::Registry;

const BATCHING: &[(&str, &str)] = &[("linger.ms", "50"), ("partitioner", "murmur2")];

/// The shape of each topic of `write_many_topics`.
const SMALL_TOPIC_PARTITION_COUNT: i32 = 3;
const SMALL_TOPIC_KEY_COUNT: u64 = 100;

/// Writes `options.versions` records for each of `options.keys` keys to one topic, in random order.
pub fn write_events(format: Format, options: &Options, registry: &Registry) -> Input {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("cases", 12).name;
    let (producer, prefix) = (
        scenario.create_producer(BATCHING),
        format.build_prefix(registry),
    );
    let mut random = fastrand::Rng::with_seed(options.seed);
    let mut keys: Vec<_> = (0..options.keys).collect();
    for version in 1..=options.versions {
        random.shuffle(&mut keys);
        let build_record =
            |key| format.build_record(&prefix, &format!("case-{key:08}"), version, &mut random);
        producer.send(&topic, keys.iter().map(build_record));
    }
    Input {
        scenario,
        topic,
        record_count: options.keys * options.versions,
    }
}

/// Writes one record for each of `entity_count` keys.
pub fn write_entities(entity_count: u64) -> Input {
    let scenario = Scenario::new();
    let topic = scenario.create_topic("entities", 12).name;
    let build_record = |key| Record::keyed(format!("case-{key:08}")).value(r#"{"version":1}"#);
    (scenario.create_producer(BATCHING)).send(&topic, (0..entity_count).map(build_record));
    Input {
        scenario,
        topic,
        record_count: entity_count,
    }
}

/// Writes JSON records to `topic_count` small topics.
pub fn write_many_topics(topic_count: usize, options: &Options) -> Input {
    let scenario = Scenario::new();
    let names: Vec<_> = (0..topic_count)
        .map(|index| scenario.qualify_name(&format!("cases-{index}")))
        .collect();
    for chunk in names.chunks(200) {
        let topics = (chunk.iter()).map(|name| new_topic(name, SMALL_TOPIC_PARTITION_COUNT, &[]));
        scenario.admin().create_topics(&topics.collect::<Vec<_>>());
    }
    let (producer, mut random) = (
        scenario.create_producer(BATCHING),
        fastrand::Rng::with_seed(options.seed),
    );
    for version in 1..=options.versions {
        let pairs =
            (names.iter()).flat_map(|name| (0..SMALL_TOPIC_KEY_COUNT).map(move |key| (name, key)));
        producer.send_to_topics(pairs.map(|(name, key)| {
            let key = format!("case-{key:08}");
            let record = Format::Json.build_record(&[], &key, version, &mut random);
            (name.as_str(), record)
        }));
    }
    Input {
        topic: scenario.qualify_name("*"),
        record_count: topic_count as u64 * SMALL_TOPIC_KEY_COUNT * options.versions,
        scenario,
    }
}
