//! Sample planning and the estimates computed from samples.

use kfresh::analysis::skew::{KeyAccess, KeyCollector, SkewAnalyzer};
use kfresh::model::keys::Partitioner::Murmur2;
use kfresh::model::keys::SampleRequest;
use kfresh::model::{FindingKind, Offset, Partition, TopicMetadata};

use crate::simulation::{INTERVAL, KeyGenerator, POLLS_PER_WINDOW, Simulation, TOPIC, WINDOW};
use crate::trials;

fn take_finding_kinds(simulation: &mut Simulation) -> Vec<FindingKind> {
    simulation
        .skew
        .take_findings()
        .iter()
        .map(|finding| finding.kind)
        .collect()
}

#[test]
fn keys_above_five_percent_are_estimated_within_two_points() {
    for seed in 0..24 {
        let errors = trials::compute_ratio_errors(seed, seed % 2 == 0);
        let is_accurate = errors
            .iter()
            .all(|error| error.is_some_and(|error| error <= 0.02));
        assert!(is_accurate, "seed {seed}: {errors:?}");
    }
}

#[test]
fn distinct_key_estimate_extrapolates_from_sample() {
    for keys in [50, 2_000, 20_000] {
        let snapshot = Simulation::new(12, 1).run_polls(POLLS_PER_WINDOW, |simulation| {
            simulation.send_records(5000, Murmur2, |random| random.u32(..keys))
        });
        let ratio = snapshot.distinct_keys.unwrap() / f64::from(keys);
        assert!((0.75..1.33).contains(&ratio), "{keys} keys: {ratio}");
    }
}

#[test]
fn distinct_key_estimate_tolerates_hot_key_and_unsampled_partitions() {
    let keys = KeyGenerator::with_hot_key(0.7, 20_000);
    for partitions in [12, 1000] {
        let snapshot = Simulation::new(partitions, 1).run_polls(POLLS_PER_WINDOW, |simulation| {
            simulation.send_records(15_000, Murmur2, |random| keys.sample_key(random));
        });
        let ratio = snapshot.distinct_keys.unwrap() / 20_000.0;
        assert!(
            (0.75..1.33).contains(&ratio),
            "{partitions} partitions: {ratio}"
        );
    }
}

#[test]
fn estimates_exclude_samples_outside_window() {
    let mut simulation = Simulation::new(4, 2);
    let keys = KeyGenerator::with_hot_key(0.3, 50_000);
    simulation.run_polls(POLLS_PER_WINDOW, |simulation| {
        simulation.send_records(2000, Murmur2, |random| keys.sample_key(random))
    });
    let snapshot = simulation.run_polls(POLLS_PER_WINDOW * 3 / 2, |simulation| {
        simulation.send_records(2000, Murmur2, |random| random.u32(1..=200))
    });
    assert_eq!(
        (snapshot.hot_keys, snapshot.distinct_keys),
        (vec![], Some(200.0))
    );
}

#[test]
fn idle_topic_has_no_hot_key_and_is_not_resampled() {
    let mut simulation = Simulation::new(4, 3);
    assert_eq!(
        simulation
            .run_polls(4, |simulation| simulation.send_records(40, Murmur2, |_| 7))
            .hot_keys
            .len(),
        1
    );
    assert_eq!(
        simulation.run_polls(2 * POLLS_PER_WINDOW, |_| {}).hot_keys,
        []
    );
    assert!((0..POLLS_PER_WINDOW).all(|_| {
        simulation
            .apply_poll(vec![simulation.build_metadata()])
            .is_empty()
    }));
}

#[test]
fn records_from_before_startup_are_sampled_once() {
    let mut simulation = Simulation::new(1000, 3);
    simulation.send_records(100_000, Murmur2, |random| random.u32(..));
    simulation.skew = SkewAnalyzer::new(INTERVAL, WINDOW);
    assert!(simulation.run_poll().sampled_records > 0);
    assert!((0..POLLS_PER_WINDOW).all(|_| {
        simulation
            .apply_poll(vec![simulation.build_metadata()])
            .is_empty()
    }));
}

#[test]
fn late_or_duplicate_samples_count_each_record_once() {
    let mut simulation = Simulation::new(1, 4);
    simulation.log[0].extend([None; 30]);
    let requests: Vec<_> = (0..POLLS_PER_WINDOW)
        .flat_map(|_| simulation.apply_poll(vec![simulation.build_metadata()]))
        .collect();
    assert!(requests.len() > 1);
    for request in &requests {
        simulation
            .skew
            .apply_sample(simulation.fetch_sample(request));
    }
    assert_eq!(
        simulation.run_polls(POLLS_PER_WINDOW, |_| {}).null_keys,
        Some(30)
    );
}

#[test]
fn null_keys_create_findings_only_on_keyed_topics() {
    let mut keyed = Simulation::new(3, 5);
    keyed.run_polls(POLLS_PER_WINDOW, |simulation| {
        simulation.send_records(98, Murmur2, |random| random.u32(..));
        simulation.log[1].extend([None; 2]);
    });
    let actual = take_finding_kinds(&mut keyed);
    assert!((1..=5).contains(&actual.len()), "{actual:?}");
    assert!(actual.iter().all(|kind| *kind == FindingKind::NullKey));

    let mut keyless = Simulation::new(1, 5);
    let snapshot = keyless.run_polls(POLLS_PER_WINDOW, |simulation| {
        simulation.log[0].extend([None; 100])
    });
    assert_eq!(
        (snapshot.null_key_ratio, take_finding_kinds(&mut keyless)),
        (Some(1.0), vec![])
    );
}

#[test]
fn scheduler_samples_all_topics_within_budget_and_prioritizes_skewed() {
    let mut simulation = Simulation::new(20, 6);
    let mut sampled = vec![0; 100];
    for poll in 1..=POLLS_PER_WINDOW as i64 {
        let topic = |number: usize| {
            let mut metadata = TopicMetadata {
                name: format!("{number:02}").into(),
                ..simulation.build_metadata()
            };
            for (index, partition) in metadata.partitions.iter_mut().enumerate() {
                let rate = if (number, index) == (99, 13) {
                    1000
                } else {
                    100
                };
                partition.high_watermark.as_mut().unwrap().offset = Offset(poll * rate);
            }
            metadata
        };
        let topics = (0..100).map(topic).collect();
        let requests = simulation.apply_poll(topics);
        let count_ranges = |request: &SampleRequest| request.ranges.len();
        assert!(
            requests
                .iter()
                .filter(|request| &*request.topic != "99")
                .map(count_ranges)
                .sum::<usize>()
                <= 220
        );
        if poll > 1 {
            let first = &requests[0].ranges[0].from;
            assert_eq!((&*first.topic, first.partition), ("99", Partition(13)));
        }
        for request in requests {
            sampled[request.topic.parse::<usize>().unwrap()] += 1;
            simulation
                .skew
                .apply_sample(simulation.fetch_sample(&request));
        }
    }
    assert!(
        sampled[..99].iter().all(|times| (1..=5).contains(times)),
        "{sampled:?}"
    );
}

#[test]
fn audited_topic_uses_audit_key_ratios_instead_of_sampling() {
    let mut simulation = Simulation::new(6, 7);
    simulation.access = KeyAccess::Audited;
    let keys = KeyGenerator::with_hot_key(0.07, 100_000);
    simulation.send_records(200_000, Murmur2, |random| keys.sample_key(random));
    simulation.log[0].push(None);
    assert!(
        simulation
            .apply_poll(vec![simulation.build_metadata()])
            .is_empty()
    );

    let mut collector = KeyCollector::new(&simulation.hasher);
    for (partition, log) in (0..).map(Partition).zip(&simulation.log) {
        for offset in 0..log.len() {
            simulation.build_record(partition, offset, |record| collector.add_record(record));
        }
    }
    let sample = collector.take_sample(&TOPIC.into(), simulation.id).unwrap();
    assert!(sample.sketch.len() <= 256 && sample.frequent.len() == 1);
    assert!(
        collector
            .take_sample(&TOPIC.into(), simulation.id)
            .is_none()
    );
    simulation.skew.apply_sample(sample);

    let snapshot = simulation.build_snapshot();
    assert!(
        (snapshot.hot_keys[0].share - 0.07).abs() < 0.01,
        "{snapshot:?}"
    );
    assert!(
        (70_000.0..100_000.0).contains(&snapshot.distinct_keys.unwrap()),
        "{snapshot:?}"
    );
    assert_eq!(
        (snapshot.null_keys, take_finding_kinds(&mut simulation)),
        (None, vec![])
    );
}

#[test]
fn scheduler_requests_fewer_ranges_when_fetches_per_range_increase() {
    let mut simulation = Simulation::new(20, 8);
    let mut poll = 0;
    let mut count_requested_ranges = |fetches_per_range: usize| {
        poll += 1;
        let topic = |number: usize| {
            let mut metadata = simulation.build_metadata();
            metadata.name = format!("{number:02}").into();
            for partition in &mut metadata.partitions {
                partition.high_watermark.as_mut().unwrap().offset = Offset(poll * 100);
            }
            metadata
        };
        let topics = (0..100).map(topic).collect();
        let requests = simulation.apply_poll(topics);
        for request in &requests {
            let mut sample = simulation.fetch_sample(request);
            sample.fetch_count = sample.range_count * fetches_per_range;
            simulation.skew.apply_sample(sample);
        }
        requests
            .iter()
            .map(|request| request.ranges.len())
            .sum::<usize>()
    };
    assert_eq!([2, 1, 1].map(&mut count_requested_ranges), [200, 100, 200]);
}

#[test]
fn large_batches_slow_rotation_unless_record_sizes_are_skewed() {
    // The batch size, the payload size of partition 0, and the samples in two windows.
    for (batch_bytes, payload_size, expected) in [
        (16_384, 200, 10..=10),
        (1 << 20, 200, 2..=2),
        (1 << 20, 5_000, 6..=10),
    ] {
        let mut simulation = Simulation::new(12, 9);
        simulation.get_payload_size =
            Box::new(move |partition, _| if partition == 0 { payload_size } else { 200 });
        let mut sample_count = 0;
        for _ in 0..2 * POLLS_PER_WINDOW {
            simulation.send_records(600, Murmur2, |random| random.u32(..));
            for request in simulation.apply_poll(vec![simulation.build_metadata()]) {
                let mut sample = simulation.fetch_sample(&request);
                sample.batch_bytes = batch_bytes;
                simulation.skew.apply_sample(sample);
                sample_count += 1;
            }
        }
        assert!(
            expected.contains(&sample_count),
            "{batch_bytes}, {payload_size}: {sample_count}"
        );
    }
}
