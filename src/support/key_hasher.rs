//! Computes keyed hashes of record keys, which are counted and displayed instead of the keys.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::model::keys::KeyHash;

#[derive(Clone)]
pub struct KeyHasher {
    mac: Hmac<Sha256>,
    seed: u64,
    /// True if no secret is configured, so hashes cannot be compared between processes.
    pub is_random: bool,
}

impl KeyHasher {
    pub fn new(secret: &[u8]) -> Self {
        let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
        // `seed` uses digest bytes 24..32, which `compute_hmac` never outputs.
        let digest = mac.clone().finalize().into_bytes();
        let seed = u64::from_be_bytes(std::array::from_fn(|i| digest[24 + i]));
        Self {
            mac,
            seed,
            is_random: false,
        }
    }

    pub fn with_random_secret() -> Self {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).expect("the system has a random source");
        Self {
            is_random: true,
            ..Self::new(&secret)
        }
    }

    /// A non-cryptographic hash of `key` for the hot path. It must never be exported.
    #[inline]
    pub fn compute_fast_hash(&self, key: &[u8]) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(key, self.seed)
    }

    pub fn compute_hmac(&self, key: &[u8]) -> KeyHash {
        let digest = self.mac.clone().chain_update(key).finalize().into_bytes();
        KeyHash(u64::from_be_bytes(std::array::from_fn(|i| digest[i])))
    }
}
