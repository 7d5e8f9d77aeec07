//! Random trials shared by the seeded tests and the skew benchmark.

use std::collections::{BTreeMap, BTreeSet};

use kfresh::analysis::skew::KeyAccess;
use kfresh::model::keys::{Partitioner, SkewCause};

use super::simulation::{
    BATCH_RECORDS, INTERVAL, KeyGenerator, MAX_PAYLOAD_BYTES, POLLS_PER_WINDOW, Simulation,
};
use kfresh::model::{Partition, Reason};

/// Samples a log-uniform distribution from `low` to `high`.
fn sample_log_uniform(random: &mut fastrand::Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

/// Returns the absolute error of the reported ratio for each key with at least 5% of the latest
/// window, or `None` for an unreported key.
pub fn compute_ratio_errors(seed: u64, zipf: bool) -> Vec<Option<f64>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let partitions = sample_log_uniform(&mut random, 2.0, 200.0) as usize;
    let keys = sample_log_uniform(&mut random, 100.0, 100_000.0) as u32;
    let keys = match zipf {
        true => KeyGenerator::from_zipf_distribution(keys, 0.8 + 0.8 * random.f64()),
        false => KeyGenerator::with_hot_key(sample_log_uniform(&mut random, 0.05, 0.7), keys),
    };
    let per_poll = (sample_log_uniform(&mut random, 5.0, 500.0) * INTERVAL.as_secs_f64()) as usize;

    let mut simulation = Simulation::new(partitions, seed);
    let mut counts = BTreeMap::<u32, f64>::new();
    let snapshot = simulation.run_polls(POLLS_PER_WINDOW, |simulation| {
        simulation.send_records(per_poll, Partitioner::Murmur2, |random| {
            let key = keys.sample_key(random);
            // In both distributions the most frequent keys have the lowest ids.
            if key < 20 {
                *counts.entry(key).or_default() += 1.0;
            }
            key
        });
    });
    let ratios = counts
        .iter()
        .map(|(key, count)| (key, count / (per_poll * POLLS_PER_WINDOW) as f64));
    let errors = ratios
        .filter(|(_, ratio)| *ratio >= 0.05)
        .map(|(key, ratio)| {
            let actual = snapshot
                .hot_keys
                .iter()
                .find(|hot| hot.hash == simulation.hash_key(*key));
            actual.map(|hot| (hot.share - ratio).abs())
        });
    errors.collect()
}

/// Traffic patterns whose long-run distribution over partitions is uniform.
#[derive(Debug, Clone, Copy)]
pub enum UniformTraffic {
    /// Every record has a unique key.
    Keyed,
    /// One to five keyless producers, each of which fills a batch before it selects a partition.
    Sticky,
    /// `Sticky` without the Read ACL.
    StickyWithoutReadAcl,
    /// A burst of records with one key, up to three times per poll.
    Bursts,
}

impl UniformTraffic {
    pub const ALL: [Self; 4] = [
        Self::Keyed,
        Self::Sticky,
        Self::StickyWithoutReadAcl,
        Self::Bursts,
    ];

    /// Whether any partition is reported hot during `windows` windows.
    pub fn reports_hot_partition(self, seed: u64, windows: usize) -> bool {
        let mut random = fastrand::Rng::with_seed(seed);
        let partitions = sample_log_uniform(&mut random, 2.0, 200.0) as usize;
        let per_poll = sample_log_uniform(&mut random, 0.1, 100.0) * INTERVAL.as_secs_f64();
        let mut simulation = Simulation::new(partitions, seed);
        if matches!(self, Self::StickyWithoutReadAcl) {
            simulation.access = KeyAccess::Restricted(Reason::Denied);
        }
        let mut producers = vec![(0, 0); random.usize(1..=5)];
        let bursts = random.usize(1..=3);

        let snapshot = simulation.run_polls(windows * POLLS_PER_WINDOW, |simulation| {
            let records = (per_poll + random.f64()) as usize;
            let mut burst = (0, 0);
            for record in 0..records {
                let (partition, key) = match self {
                    Self::Keyed => (random.usize(..partitions), Some(random.u32(..))),
                    Self::Bursts => {
                        if record % records.div_ceil(bursts) == 0 {
                            burst = (random.usize(..partitions), random.u32(..));
                        }
                        let (partition, key) = burst;
                        (partition, Some(key))
                    }
                    Self::Sticky | Self::StickyWithoutReadAcl => {
                        let sender = random.usize(..producers.len());
                        let (partition, batch_remaining) = &mut producers[sender];
                        if *batch_remaining == 0 {
                            (*partition, *batch_remaining) =
                                (random.usize(..partitions), BATCH_RECORDS);
                        }
                        *batch_remaining -= 1;
                        (*partition, None)
                    }
                };
                simulation.log[partition].push(key);
            }
        });
        !snapshot.episodes.is_empty()
    }
}

/// Returns the poll count until a partition with 3 to 10 times the others' rate is reported hot,
/// and the episode count over three windows.
pub fn measure_detection(seed: u64) -> (Option<usize>, u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let partitions = sample_log_uniform(&mut random, 2.0, 200.0) as usize;
    let ratio = sample_log_uniform(&mut random, 3.0, 10.0);
    let records_per_partition = sample_log_uniform(&mut random, 0.5, 5.0) * INTERVAL.as_secs_f64();
    let weight = partitions as f64 - 1.0 + ratio;
    let mut simulation = Simulation::new(partitions, seed);
    let mut detected = None;
    for poll in 1..=3 * POLLS_PER_WINDOW {
        for _ in 0..(records_per_partition * weight) as usize {
            let partition = ((random.f64() * weight) as usize).min(partitions - 1);
            simulation.log[partition].push(Some(random.u32(..)));
        }
        if simulation
            .run_poll()
            .hot
            .iter()
            .any(|(partition, _)| partition.as_index() == partitions - 1)
        {
            detected.get_or_insert(poll);
        }
    }
    (
        detected,
        simulation
            .build_snapshot()
            .episodes
            .iter()
            .map(|(_, times)| times)
            .sum(),
    )
}

/// Heavy-tailed distributions of the payload size, up to `MAX_PAYLOAD_BYTES`.
#[derive(Debug, Clone, Copy)]
pub enum SizeDistribution {
    /// A median of 500 bytes, and a sigma of 1.5.
    LogNormal,
    /// A minimum of 100 bytes, and a shape of 1.1.
    Pareto,
    /// 200 bytes, and 200 KB for 1% of the records.
    RareLarge,
    /// 200 bytes, and 20 KB for 5% of the runs of 30 consecutive records.
    LargeRuns,
}

impl SizeDistribution {
    pub const ALL: [Self; 4] = [
        Self::LogNormal,
        Self::Pareto,
        Self::RareLarge,
        Self::LargeRuns,
    ];

    fn compute_size(self, seed: u64, partition: usize, offset: usize) -> f64 {
        let index = match self {
            Self::LargeRuns => offset / 30,
            _ => offset,
        };
        let position = (partition as u64) << 32 | index as u64;
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&position.to_le_bytes(), seed);
        let mut random = fastrand::Rng::with_seed(hash);
        let uniform = 1.0 - random.f64();
        match self {
            Self::LogNormal => {
                let angle = std::f64::consts::TAU * random.f64();
                500.0 * (1.5 * (-2.0 * uniform.ln()).sqrt() * angle.cos()).exp()
            }
            Self::Pareto => 100.0 * uniform.powf(-1.0 / 1.1),
            Self::RareLarge if uniform < 0.01 => 200_000.0,
            Self::LargeRuns if uniform < 0.05 => 20_000.0,
            _ => 200.0,
        }
    }

    /// Lists the partitions that are reported with `large_records` during `windows` windows, if
    /// records are distributed evenly and those of partition 0 are `factor` times as large. The
    /// topic is declared for every second `seed`.
    pub fn list_hot_partitions(self, seed: u64, factor: f64, windows: usize) -> Vec<Partition> {
        let mut random = fastrand::Rng::with_seed(seed);
        let partition_count = sample_log_uniform(&mut random, 2.0, 50.0) as usize;
        let rate = sample_log_uniform(&mut random, 0.2, 5.0) * partition_count as f64;
        let mut simulation = Simulation::new(partition_count, seed);
        if seed.is_multiple_of(2) {
            simulation.access = KeyAccess::Declared(None);
        }
        simulation.get_payload_size = Box::new(move |partition, offset| {
            let factor = if partition == 0 { factor } else { 1.0 };
            ((factor * self.compute_size(seed, partition, offset)) as usize).min(MAX_PAYLOAD_BYTES)
        });
        let mut partitions = BTreeSet::new();
        for _ in 0..windows * POLLS_PER_WINDOW {
            for _ in 0..(rate * INTERVAL.as_secs_f64()) as usize {
                simulation.log[random.usize(..partition_count)].push(Some(random.u32(..)));
            }
            let hot = simulation.run_poll().hot.into_iter();
            partitions.extend(
                hot.filter(|(_, cause)| *cause == SkewCause::LargeRecords)
                    .map(|(partition, _)| partition),
            );
        }
        partitions.into_iter().collect()
    }
}
