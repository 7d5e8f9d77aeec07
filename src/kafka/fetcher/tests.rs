use fastrand::Rng;

use super::FetchOutcome::{self, Eof, Failed, Records, UncommittedRecord};
use super::test_cluster::{TestCluster, TestLog};
use crate::kafka::records::test_log::{Codec, TestBatch};
use crate::model::{BrokerId, Offset, Reason};

const OVER_BUDGET: (FetchOutcome, Option<i64>) = (Failed(Reason::OverBudget), None);
const UNLIMITED: u64 = 1 << 40;

fn create_log(leader: BrokerId, batch_count: usize, batch_size: usize) -> TestLog {
    let mut log = TestLog::default();
    log.leader = leader;
    (0..batch_count).for_each(|_| log.append_records(None, 1, batch_size));
    log
}

/// Generates runs of batches from three transactional producers and one other.
fn generate_log(random: &mut Rng) -> TestLog {
    let mut log = create_log(random.i32(0..3), 1, 10);
    for _ in 0..random.usize(1..12) {
        let producer_id = Some(random.i64(0..7) / 2).filter(|&id| id < 3);
        let payload_size = random.choice([10, 300, 3000]).unwrap();
        for _ in 0..random.choice([1, 2, 40]).unwrap() {
            log.append_records(producer_id, random.i32(1..4), payload_size);
        }
        if random.bool() {
            log.end_transaction(random.i64(0..3), random.u8(..4) > 0);
        }
    }
    (0..random.i64(2..6).min(3)).for_each(|producer_id| log.end_transaction(producer_id, true));
    log
}

#[test]
fn probes_find_first_committed_record_in_interleaved_transactions_with_any_budget() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let logs = Vec::from_iter((0..3).map(|_| generate_log(&mut random)));
        let mut probes = Vec::from_iter((0..12).map(|index| {
            let offset = random.i64(0..logs[index % 3].high_watermark);
            (index % 3, offset)
        }));
        let mut cluster = TestCluster::new(logs, random.choice([100_000, UNLIMITED]).unwrap());
        for _ in 0..1000 {
            let mut results = cluster.run_probes(&probes).into_iter();
            probes.retain(|&(index, offset)| {
                let (log, actual) = (&cluster.logs[index], results.next().unwrap());
                let min_offset = log.get_last_stable_offset().max(offset);
                match (actual, log.find_committed_record(offset)) {
                    (OVER_BUDGET, _) => return true,
                    (_, Some(expected)) => assert_eq!(actual, (Records, Some(expected)), "{seed}"),
                    // A commit at a marker is followed by at most three more.
                    ((UncommittedRecord, Some(found)), None)
                        if offset > log.get_last_stable_offset() =>
                    {
                        assert!((min_offset..min_offset + 4).contains(&found), "{seed}")
                    }
                    ((UncommittedRecord, found), None) => assert_eq!(found, Some(min_offset)),
                    (_, None) => {
                        assert_eq!(actual, (Eof(Offset(log.high_watermark)), None), "{seed}");
                        assert!(min_offset + 4 >= log.high_watermark, "{seed}");
                    }
                }
                false
            });
        }
        assert_eq!(probes, [], "seed {seed}");
    }
}

#[test]
fn aborted_run_is_skipped_in_logarithmic_fetches_up_to_interleaved_record() {
    let mut log = TestLog::default();
    for index in 0..5000 {
        log.append_records((index != 3210).then_some(7), 2, 1000);
    }
    log.end_transaction(7, true);
    let mut cluster = TestCluster::new(vec![log], UNLIMITED);
    assert_eq!(cluster.run_probes(&[(0, 0)]), [(Records, Some(6420))]);
    assert_eq!(
        cluster.run_probes(&[(0, 6422)]),
        [(Eof(Offset(10_001)), None)]
    );
    assert!(cluster.request_count <= 45, "{}", cluster.request_count);
    assert!(
        cluster.fetched_bytes[0] < 300_000,
        "{:?}",
        cluster.fetched_bytes
    );
}

#[test]
fn interleaved_aborted_transactions_get_quarter_of_budget_and_resume() {
    const POLL_BYTES: usize = 3_000_000;
    let create_aborted_log = |batch_count: i64| {
        let mut log = TestLog::default();
        (0..batch_count).for_each(|index| log.append_records(Some(index % 2), 1, 10_000));
        (0..2).for_each(|producer_id| log.end_transaction(producer_id, true));
        log
    };
    let logs = vec![
        create_aborted_log(1000),
        create_aborted_log(100),
        create_log(0, 1, 10),
    ];
    let mut cluster = TestCluster::new(logs, POLL_BYTES as u64);
    let (mut probes, mut finished) = (vec![(0, 0), (1, 0), (2, 0)], Vec::new());
    for poll_count in 1..=20 {
        let mut results = cluster.run_probes(&probes).into_iter();
        let is_finished = |_: &mut _| results.next() != Some(OVER_BUDGET);
        finished.extend(
            probes
                .extract_if(.., is_finished)
                .map(|(index, _)| (index, poll_count)),
        );
        let total_bytes: usize = cluster.fetched_bytes.iter().sum();
        assert!(
            total_bytes < poll_count * POLL_BYTES / 4 + 800_000,
            "{total_bytes}"
        );
    }
    assert!(
        matches!(finished[..], [(2, 1), (1, ..=4), (0, 13..)]),
        "{finished:?}"
    );
}

#[test]
fn fast_broker_leaves_budget_for_higher_priority_reads_of_slow_broker() {
    let logs = Vec::from_iter((0..100).map(|index| create_log((index < 20).into(), 2, 16_000)));
    let mut cluster = TestCluster::new(logs, 30 * 16_384);
    let results = cluster.run_probes(&Vec::from_iter((0..100).map(|index| (index, 0))));
    assert_eq!(results[..28], [(Records, Some(0)); 28]);
    assert_eq!(results[32..], [OVER_BUDGET; 68]);
}

#[test]
fn probes_share_requests_and_responses() {
    let logs = Vec::from_iter((0..500).map(|_| {
        let mut log = TestLog::default();
        log.append_records(None, 10, 1000);
        log
    }));
    let mut cluster = TestCluster::new(logs, UNLIMITED);
    let probes = Vec::from_iter((0..5000).map(|index| (index % 500, index as i64 / 500)));
    let expected = Vec::from_iter(probes.iter().map(|&(_, offset)| (Records, Some(offset))));
    assert_eq!(cluster.run_probes(&probes), expected);
    assert_eq!((cluster.request_count, cluster.round_trip_count), (8, 2));
}

#[test]
fn successors_take_second_fetch_only_at_end_of_batch() {
    let mut log = TestLog::default();
    (0..5).for_each(|_| log.append_records(None, 60, 200));
    let mut cluster = TestCluster::new(vec![log], UNLIMITED);
    cluster.max_records = 3;
    // The offset, the number of requests and records, and the limit on the bytes.
    for (offset, expected, max_bytes) in [
        (0, (1, 3), 17_000),
        (117, (1, 3), 14_500),
        (119, (2, 3), 43_000),
        (299, (1, 1), 14_500),
    ] {
        (cluster.request_count, cluster.record_count) = (0, 0);
        cluster.fetched_bytes = vec![0];
        assert_eq!(
            cluster.run_probes(&[(0, offset)]),
            [(Records, Some(offset))]
        );
        assert_eq!((cluster.request_count, cluster.record_count), expected);
        assert!(
            cluster.fetched_bytes[0] <= max_bytes,
            "{:?}",
            cluster.fetched_bytes
        );
    }
}

#[test]
fn small_batches_at_end_of_log_do_not_shrink_fetches_of_older_ones() {
    let create_mixed_log = |_| {
        let mut log = create_log(0, 5, 12_000);
        log.append_records(None, 1, 100);
        log
    };
    let mut cluster = TestCluster::new(Vec::from_iter((0..2).map(create_mixed_log)), UNLIMITED);
    cluster.run_probes(&[(0, 5), (1, 5)]);
    assert_eq!(
        cluster.run_probes(&[(0, 0), (1, 0)]),
        [(Records, Some(0)); 2]
    );
    assert_eq!(cluster.request_count, 2);
}

#[test]
fn record_is_returned_if_successors_exceed_budget() {
    let mut cluster = TestCluster::new(vec![create_log(0, 5, 12_000)], 15_000);
    cluster.max_records = 3;
    assert_eq!(cluster.run_probes(&[(0, 0)]), [(Records, Some(0))]);
    assert_eq!(cluster.record_count, 1);
}

#[test]
fn unresponsive_partitions_back_off_and_do_not_block_others() {
    let mut logs = Vec::from_iter((0..50).map(|_| create_log(0, 1, 10)));
    logs[..49]
        .iter_mut()
        .for_each(|log| log.is_unresponsive = true);
    let mut cluster = TestCluster::new(logs, UNLIMITED);
    let probes = Vec::from_iter((0..50).map(|index| (index, 0)));
    let results = cluster.run_probes(&probes);
    assert_eq!(results[..49], [(Failed(Reason::Timeout), None); 49]);
    assert_eq!(results[49], (Records, Some(0)));
    let request_count = cluster.request_count;
    assert!(request_count <= 5, "{request_count}");
    assert_eq!(cluster.run_probes(&probes), results);
    assert_eq!(cluster.request_count, request_count + 1);
}

#[test]
fn decompression_is_charged_to_budget() {
    let create_compressed_log = |_| {
        let (mut log, mut batch) = (TestLog::default(), TestBatch::new(0..2, 3_200_000));
        batch.codec = Codec::Zstd;
        log.append_batch(&batch);
        log
    };
    let mut cluster = TestCluster::new(Vec::from_iter((0..2).map(create_compressed_log)), 15_000);
    assert_eq!(
        cluster.run_probes(&[(0, 1), (1, 1)]),
        [(Records, Some(1)), OVER_BUDGET]
    );
    // The first read cost 100,000 bytes.
    (0..5).for_each(|_| assert_eq!(cluster.run_probes(&[(1, 1)]), [OVER_BUDGET]));
    assert_eq!(cluster.run_probes(&[(1, 1)]), [(Records, Some(1))]);
}
