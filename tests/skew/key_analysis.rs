//! One-shot key analysis of an offset range.

use kfresh::analysis::skew::KeyAnalysis;
use kfresh::model::{Offset, Snapshot};

use crate::simulation::{BATCH_RECORDS, KeyGenerator, Simulation};

/// Runs a key analysis over the whole log.
pub fn analyze_keys(simulation: &Simulation) -> KeyAnalysis {
    let mut analysis = KeyAnalysis::new(
        simulation.build_metadata(),
        vec![Some(Offset(0)); simulation.log.len()],
    );
    let mut builder = analysis.plan_sample(&simulation.hasher);
    simulation.fetch_range(&mut builder);
    analysis.apply_sample(builder);
    analysis
}

/// Key 0 has the first 60% of each batch.
fn get_key_at_offset(offset: usize) -> Option<u32> {
    Some(if offset % BATCH_RECORDS < 45 {
        0
    } else {
        offset as u32
    })
}

#[test]
fn key_analysis_is_unbiased_by_key_order_in_batch() {
    for seed in 0..8 {
        let mut simulation = Simulation::new(1, seed);
        simulation.log[0].extend((0..1000 * BATCH_RECORDS).map(get_key_at_offset));
        let actual = &analyze_keys(&simulation)
            .build_snapshot(&Snapshot::default())
            .hot_keys[0];
        assert!((actual.share - 0.6).abs() < 0.01, "seed {seed}: {actual:?}");
    }
}

#[test]
fn daemon_sampling_is_unbiased_by_key_order_in_batch() {
    let ratios = (0..8).map(|seed| {
        let snapshot = Simulation::new(1, seed).run_polls(20, |simulation| {
            let next = simulation.log[0].len();
            simulation.log[0].extend((next..next + 300 * BATCH_RECORDS).map(get_key_at_offset));
        });
        snapshot.hot_keys[0].share
    });
    for ratio in ratios {
        assert!((ratio - 0.6).abs() < 0.02, "{ratio}");
    }
}

#[test]
fn error_margin_covers_true_ratio_for_bursty_keys() {
    let covered = (0..40).filter(|&seed| {
        let (mut simulation, keys) = (
            Simulation::new(1, seed),
            KeyGenerator::with_hot_key(0.6, 1000),
        );
        for _ in 0..400 {
            let key = keys.sample_key(&mut simulation.random);
            simulation.log[0].extend([Some(key); 300]);
        }
        let hot = simulation.log[0]
            .iter()
            .filter(|key| **key == Some(0))
            .count();
        let expected = hot as f64 / simulation.log[0].len() as f64;
        let actual = &analyze_keys(&simulation)
            .build_snapshot(&Snapshot::default())
            .hot_keys[0];
        assert!(actual.error < 0.16, "seed {seed}: {actual:?}");
        (actual.share - expected).abs() <= actual.error
    });
    let covered = covered.count();
    assert!(covered >= 36, "{covered} of 40");
}
