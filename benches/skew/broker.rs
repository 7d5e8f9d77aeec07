//! A topic that receives 20 MB per second, with kfresh's fetches counted at a proxy.

use std::thread;
use std::time::Instant;

use super::harness::producer::Record;
use super::harness::proxy::Proxy;
use super::harness::scenario::Scenario;
use super::harness::time::secs;

const RECORD_BYTES: usize = 1000;
const RECORDS_A_SECOND: f64 = 20_000.0;
const MIB: f64 = (1 << 20) as f64;

pub fn run_benchmark() {
    println!(
        "| Other keys | Written | Fetched | Ceiling | Hot key's share (true: 30%) | Distinct | Peak memory |"
    );
    println!("|---|---|---|---|---|---|---|");
    for keys in [Some(100), Some(10_000), None] {
        measure_sampling(keys);
    }
}

/// If `keys` is `None`, every record without the hot key has a unique key.
fn measure_sampling(keys: Option<u64>) {
    let scenario = Scenario::new();
    let topic_configs = [
        ("segment.bytes", "8000000"),
        ("retention.bytes", "64000000"),
        ("file.delete.delay.ms", "0"),
    ];
    let topic = scenario.create_topic_with_config("firehose", 12, &topic_configs);
    let proxy = Proxy::start(scenario.brokers());
    let started_at = Instant::now();
    // The poll rate is 15 times the default, so that the requested samples exceed the read budget.
    let kfresh = scenario
        .configure_kfresh()
        .brokers(&proxy.bootstrap())
        .interval("1s")
        .window("20s")
        .start();
    let mut random = fastrand::Rng::with_seed(1);
    let writer = topic.produce_at_rate(RECORDS_A_SECOND, move |number| {
        let key = if random.f64() < 0.3 {
            0
        } else {
            1 + keys.map_or(number, |keys| random.u64(..keys))
        };
        Record::keyed(key.to_be_bytes()).value(vec![b'x'; RECORD_BYTES])
    });
    thread::sleep(secs(40));

    let (scrape, fetched) = (
        kfresh.scrape(),
        proxy.get_traffic().fetch_bytes as f64 / MIB,
    );
    let seconds = started_at.elapsed().as_secs_f64();
    let written = (0..12)
        .map(|partition| topic.fetch_end_offset(partition))
        .sum::<i64>() as f64;
    drop(writer);
    let ratios = scrape.find_matching_samples(&topic.select_metric("kfresh_hot_key_ratio"));
    println!(
        "| {} | {:.1} MB/s | {fetched:.1} MiB | {:.1} MiB | {:.1}% | {} | {:.1} MiB |",
        keys.map_or("all different".into(), |keys| keys.to_string()),
        written * RECORD_BYTES as f64 / seconds / 1e6,
        seconds + 1.0,
        100.0 * ratios.iter().map(|sample| sample.value).fold(0.0, f64::max),
        scrape.get_value(&topic.select_metric("kfresh_producer_distinct_keys")),
        kfresh.process.read_peak_resident_mib(),
    );
}
