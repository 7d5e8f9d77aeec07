//! Property tests on random graphs with random stalls, delays and idle periods.

use fastrand::Rng;
use kfresh::analysis::pipeline::trace_path;
use kfresh::model::Shard;

use super::*;

const SHARDED_METRICS: [&str; 5] = [
    "kfresh_consumer_end_to_end",
    "kfresh_consumer_late_stage",
    "kfresh_consumer_cause",
    "kfresh_consumer_info",
    "kfresh_topic_partitions",
];

/// Generates stages with fan-in and fan-out. Each writes only to topics after its input.
fn generate_cluster(rng: &mut Rng) -> Cluster {
    let topic_count = rng.usize(3..=6);
    let stages = Vec::from_iter((0..rng.usize(topic_count..=8)).map(|index| {
        let input = if index < topic_count {
            index
        } else {
            rng.usize(..topic_count)
        };
        let outputs =
            (input + 1..topic_count).filter(|&topic| topic == input + 1 || rng.f64() < 0.15);
        let outputs = Vec::from_iter(outputs.map(|topic| format!(" t{topic}")));
        format!("g{index} t{input}{}", outputs.concat())
    }));
    Cluster::new(&stages)
}

fn change_workload(cluster: &mut Cluster, rng: &mut Rng) {
    let index = rng.usize(..cluster.stages.len());
    let stage = &mut cluster.stages[index];
    match rng.usize(..8) {
        0 => stage.capacity = 0,
        1 => stage.capacity = rng.usize(1..10),
        2 => stage.delay = rng.i64(1..120),
        3 => cluster.sources = Vec::from_iter((rng.f64() < 0.7).then(|| "t0".into())),
        _ => (cluster.stages.iter_mut())
            .filter(|_| rng.bool())
            .for_each(|stage| stage.capacity = usize::MAX),
    }
}

fn count_path_stages(cluster: &Cluster, index: usize) -> i64 {
    let upstream = cluster
        .list_writers(index)
        .map(|writer| count_path_stages(cluster, writer));
    1 + upstream.max().unwrap_or(0)
}

/// Returns the arrival time of the oldest source record that had not passed stage `index` at time
/// `at`, if each record had been written `INTERVAL` earlier. `arrivals` has, for each second and
/// stage, the arrival time of the next record.
fn compute_earliest_origin(cluster: &Cluster, arrivals: &[Vec<i64>], index: usize, at: i64) -> i64 {
    let arrival = arrivals[at.max(0) as usize][index] - INTERVAL;
    let upstream = (cluster.list_writers(index))
        .map(|writer| compute_earliest_origin(cluster, arrivals, writer, arrival));
    upstream.fold(arrival, i64::min)
}

#[test]
fn age_is_within_one_poll_per_stage_of_the_oldest_pending_source_record() {
    let (mut errors, mut sample_count) = (Vec::new(), 0);
    for seed in 0..16 {
        let mut rng = Rng::with_seed(seed);
        let mut cluster = generate_cluster(&mut rng);
        cluster.start_instance(&cluster.format_policy(""), MonitorScope::default());
        let mut arrivals = vec![vec![0; cluster.stages.len()]];
        while cluster.now < 1500 {
            if cluster.now > 30 && rng.f64() < 0.015 {
                change_workload(&mut cluster, &mut rng);
            }
            cluster.simulate_second();
            arrivals.push(Vec::from_iter(cluster.stages.iter().map(|stage| {
                let next = cluster.logs[&stage.input].get(stage.commit);
                next.map_or(cluster.now, |record| record.arrival)
            })));
            for index in (0..cluster.stages.len()).filter(|_| cluster.now % INTERVAL == 0) {
                let (stage, true_age) = (cluster.get_stage(index), cluster.compute_true_age(index));
                let (seconds, depth) = (stage.age.seconds, count_path_stages(&cluster, index));
                let context = format!(
                    "seed={seed} now={} stage={index} actual={seconds} expected={true_age}",
                    cluster.now
                );
                let max_age =
                    cluster.now - compute_earliest_origin(&cluster, &arrivals, index, cluster.now);
                assert!(seconds <= max_age as f64, "{context} max_age={max_age}");
                let path = trace_path(&cluster.get_snapshot().pipelines, stage);
                let path_seconds: f64 = path.iter().map(|&(_, seconds)| seconds).sum();
                assert!((path_seconds - seconds).abs() < 1e-6, "{context}");
                sample_count += 1;
                if stage.age.is_measured {
                    let error = (seconds - true_age as f64) / (depth * INTERVAL) as f64;
                    assert!(error >= -1.0, "{context}");
                    errors.push(error);
                }
            }
        }
    }
    errors.sort_by(f64::total_cmp);
    let percentiles = [0, 1, 50, 95, 99, 100].map(|rank| errors[rank * (errors.len() - 1) / 100]);
    println!(
        "{} of {sample_count} measured; error in polls per stage at percentiles 0, 1, 50, 95, 99, 100: {percentiles:.2?}",
        errors.len()
    );
    assert!(errors.len() * 100 >= sample_count * 98);
}

#[test]
fn shards_together_serve_the_samples_of_one_instance() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let mut cluster = generate_cluster(&mut rng);
        let unrelated = Cluster::new(&Vec::from_iter(
            (0..30).map(|index| format!("u{index} v{index}")),
        ));
        // A `groups` entry does not name its input, so the policy alone cannot place a pipeline.
        let entries = cluster.stages.iter().map(|stage| {
            format!(
                "{}: {{outputTopics: {:?}, endToEndFreshness: 2m}}",
                stage.group, stage.outputs
            )
        });
        let policy = format!("groups: {{{}}}", Vec::from_iter(entries).join(", "));
        cluster.logs.extend(unrelated.logs);
        let shards = (0..3).map(|index| Shard { index, count: 3 });
        for shard in [Shard::default()].into_iter().chain(shards) {
            cluster.start_instance(
                &policy,
                MonitorScope {
                    shard,
                    ..MonitorScope::default()
                },
            );
        }
        cluster.simulate_duration(120);
        for _ in 0..12 {
            change_workload(&mut cluster, &mut rng);
            cluster.simulate_duration(3 * INTERVAL);
            let (whole, shards) = cluster.instances.split_first().unwrap();
            let samples = shards
                .iter()
                .flat_map(|shard| list_samples(&shard.snapshot, &SHARDED_METRICS));
            let mut actual = Vec::from_iter(samples);
            let mut expected = list_samples(&whole.snapshot, &SHARDED_METRICS);
            actual.sort();
            expected.sort();
            assert_eq!(actual, expected, "seed={seed} now={}", cluster.now);
            let polled_count: usize = shards.iter().map(|shard| shard.polled_topic_count).sum();
            assert!(polled_count <= 30 + 3 * (whole.polled_topic_count - 30));
        }
    }
}
