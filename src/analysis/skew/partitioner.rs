//! The common producer partitioners, and inference of which ones match the observed keys.

use std::cmp::Reverse;

use super::hot_partitions::{SIGNIFICANCE_THRESHOLD, compute_log_likelihood_ratio};
use crate::model::Partition;
use crate::model::keys::{PartitionHashes, Partitioner, PartitionerRatio};

/// The FNV-1a variants are identical for some partition counts. The earliest is then reported.
pub const HASH_PARTITIONERS: [Partitioner; 5] = [
    Partitioner::Murmur2,
    Partitioner::Crc32,
    Partitioner::Fnv1a,
    Partitioner::Fnv1aReference,
    Partitioner::Fnv1aUnsigned,
];

/// The minimum number of unmatched keys to report `Partitioner::None`.
const MIN_UNEXPLAINED_KEYS: usize = 3;

impl PartitionHashes {
    pub fn from_key(key: &[u8]) -> Self {
        let fnv1a = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
        Self {
            murmur2: compute_murmur2(key),
            crc32: crc32fast::hash(key),
            fnv1a: key.iter().fold(0x811c_9dc5, fnv1a),
        }
    }

    /// `None` for the partitioner that ignores keys.
    pub fn compute_partition(self, partitioner: Partitioner, partitions: u32) -> Option<Partition> {
        let hash = match partitioner {
            Partitioner::Murmur2 => self.murmur2 & 0x7fff_ffff,
            Partitioner::Crc32 => self.crc32,
            Partitioner::Fnv1a => self.fnv1a.cast_signed().unsigned_abs(),
            Partitioner::Fnv1aReference => self.fnv1a & 0x7fff_ffff,
            Partitioner::Fnv1aUnsigned => self.fnv1a,
            Partitioner::None => return None,
        };
        hash.checked_rem(partitions).map(Partition)
    }
}

/// A key's hashes, and a partition on which the key was observed.
#[derive(Clone, Copy)]
pub struct ObservedKey(pub PartitionHashes, pub Partition);

impl ObservedKey {
    /// Whether `partitioner` maps the key to its partition for any partition count in `counts`.
    pub fn matches_partitioner(self, partitioner: Partitioner, counts: &[u32]) -> bool {
        let Self(hashes, partition) = self;
        counts
            .iter()
            .any(|count| hashes.compute_partition(partitioner, *count) == Some(partition))
    }
}

/// Returns the partitioners in use, by descending ratio. `counts` has the current partition count,
/// then the count before a resize.
///
/// Any hash matches some keys by chance, so each is tested on the keys still unmatched.
pub fn infer_partitioners(observed: &[ObservedKey], counts: &[u32]) -> Vec<PartitionerRatio> {
    let match_probability = |&ObservedKey(_, partition): &ObservedKey| {
        let eligible = counts
            .iter()
            .filter(|count| partition.0 < **count && **count > 1);
        1.0 - eligible
            .map(|count| 1.0 - 1.0 / f64::from(*count))
            .product::<f64>()
    };
    let chance_ratio =
        |keys: &[ObservedKey]| keys.iter().map(match_probability).sum::<f64>() / keys.len() as f64;
    let count_matches = |keys: &[ObservedKey], hash| {
        keys.iter()
            .filter(|key| key.matches_partitioner(hash, counts))
            .count()
    };
    // With one partition, every partitioner matches, so exclude those keys.
    let mut unmatched = observed.to_vec();
    unmatched.retain(|&ObservedKey(_, partition)| !(counts.contains(&1) && partition.0 == 0));
    let all = unmatched.clone();

    let mut ratios = Vec::new();
    while !unmatched.is_empty() {
        let (match_count, hash) = HASH_PARTITIONERS
            .map(|hash| (count_matches(&unmatched, hash), hash))
            .into_iter()
            .max_by_key(|&(match_count, hash)| (match_count, Reverse(hash)))
            .expect("HASH_PARTITIONERS is not empty");
        let draws = unmatched.len() as f64;
        if compute_log_likelihood_ratio(draws, match_count as f64 / draws, chance_ratio(&unmatched))
            < SIGNIFICANCE_THRESHOLD
        {
            if unmatched.len() - match_count >= MIN_UNEXPLAINED_KEYS {
                let ratio = draws / all.len() as f64;
                let unexplained = 1.0 - ratios.iter().map(|(_, ratio)| ratio).sum::<f64>();
                ratios.push((Partitioner::None, ratio.max(unexplained)));
            }
            break;
        }
        let (match_ratio, chance_ratio) = (
            count_matches(&all, hash) as f64 / all.len() as f64,
            chance_ratio(&all),
        );
        // Noise over all keys can mask a small ratio that is significant among the unmatched keys.
        let unmatched_excess = (match_count as f64 - draws * chance_ratio) / all.len() as f64;
        ratios.push((
            hash,
            (match_ratio - chance_ratio).max(unmatched_excess) / (1.0 - chance_ratio),
        ));
        unmatched.retain(|key| !key.matches_partitioner(hash, counts));
    }
    ratios.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let total: f64 = ratios.iter().map(|(_, ratio)| ratio).sum();
    let normalized = ratios
        .into_iter()
        .map(|(partitioner, ratio)| PartitionerRatio {
            partitioner,
            share: ratio / total,
        });
    normalized.collect()
}

/// 32-bit MurmurHash2 with Kafka's seed.
fn compute_murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for word in words {
        let k = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (k ^ (k >> 24)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        let rest = tail
            .iter()
            .rfold(0, |rest, byte| rest << 8 | u32::from(*byte));
        hash = (hash ^ rest).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_client_test_vectors() {
        assert_eq!(PartitionHashes::from_key(b"kafka").murmur2, 0xd067_cf64);
        assert_eq!(PartitionHashes::from_key(b"").murmur2, 0x106e_08d9);
        assert_eq!(PartitionHashes::from_key(b"hejsan").crc32, 0xd077_037e);
    }

    #[test]
    fn fnv1a_variants_differ_for_negative_hash() {
        let hashes = PartitionHashes::from_key(b"a");
        assert_eq!(hashes.fnv1a, 0xe40c_292c);
        let partitions = [
            Partitioner::Fnv1a,
            Partitioner::Fnv1aReference,
            Partitioner::Fnv1aUnsigned,
        ]
        .map(|partitioner| hashes.compute_partition(partitioner, 100));
        assert_eq!(partitions, [76, 72, 20].map(|index| Some(Partition(index))));
    }

    #[test]
    fn fnv1a_hash_of_i32_min_matches_sarama_partition() {
        let hashes = PartitionHashes::from_key(b"1468509572224");
        assert_eq!(hashes.fnv1a, 0x8000_0000);
        let expected = Partition((i32::MIN % 50).unsigned_abs());
        assert_eq!(
            hashes.compute_partition(Partitioner::Fnv1a, 50),
            Some(expected)
        );
    }
}
