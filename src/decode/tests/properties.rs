//! Seeded comparisons with serde_json and the standard library.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::decode::fields::is_equal;

/// The lengths cross the scanner's chunk size and its limit for inline searches.
fn generate_text(random: &mut Rng) -> String {
    let max_length = [4, 20, 40, 300][random.usize(..4)];
    let escape_period = [2, 30, 1000][random.usize(..3)];
    let special = ['"', '\\', '\n', 'ö', '}', ','];
    (0..random.usize(..max_length))
        .map(|_| match random.u32(..escape_period) {
            0 => special[random.usize(..special.len())],
            _ => random.alphanumeric(),
        })
        .collect()
}

fn generate_value(random: &mut Rng, depth: usize) -> Value {
    let count = random.usize(..4);
    match random.u8(..if depth < 3 { 7 } else { 5 }) {
        0 => json!(random.bool().then(|| random.bool())),
        1 => json!(random.i64(..) >> random.u8(..64)),
        2 => json!(random.f64() * 1e30),
        3 | 4 => json!(generate_text(random)),
        5 => (0..count)
            .map(|_| generate_value(random, depth + 1))
            .collect(),
        _ => (0..count)
            .map(|_| (generate_text(random), generate_value(random, depth + 1)))
            .collect(),
    }
}

#[test]
fn json_decoder_extracts_what_serde_json_wrote_and_rejects_truncations() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..3000 {
        let (name, expected) = (format!("k{}", generate_text(random)), generate_text(random));
        let mut document = json!({"a": generate_value(random, 0), name.clone(): expected});
        if random.bool() {
            document["z"] = generate_value(random, 0);
        }
        let text = match random.bool() {
            true => format!("{document}"),
            false => format!("{document:#}"),
        };
        let mut selector = FieldSelector::default();
        let slot = selector.add_path(&[name]);
        let mut values = FieldValues::new(&selector);
        assert_eq!(
            json::decode_json(text.as_bytes(), &selector, &mut values),
            Ok(()),
            "{text}"
        );
        assert_eq!(
            values.get(slot).unwrap_or_default(),
            expected.as_bytes(),
            "{text}"
        );
        let prefix = &text.as_bytes()[..random.usize(..text.len())];
        assert_eq!(
            json::decode_json(prefix, &selector, &mut values),
            Err(Malformed),
            "{text}"
        );
    }
}

#[test]
fn is_equal_detects_a_difference_at_every_index() {
    let bytes = [7; 40];
    for length in 0..bytes.len() {
        assert!(is_equal(&bytes[..length], &bytes[1..=length]));
        assert!(!is_equal(&bytes[..length], &bytes[..=length]));
        for index in 0..length {
            let mut other = bytes;
            other[index] = 8;
            assert!(
                !is_equal(&bytes[..length], &other[..length]),
                "{index} of {length}"
            );
        }
    }
}
