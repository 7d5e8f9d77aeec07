//! Fetch quotas, above which a broker responds without records and with a throttle time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, ApiKey};

use crate::harness::producer::Record;
use crate::harness::proxy::Proxy;
use crate::harness::scenario::Scenario;
use crate::harness::scrape::select_metric;
use crate::harness::time::{now, to_timestamp};
use crate::harness::wire::to_protocol_string;

/// The length prefix, the correlation id and the header's tagged fields precede the throttle time.
const THROTTLE_TIME_BYTES: std::ops::Range<usize> = 9..13;

#[test]
fn throttled_fetches_are_repeated_after_pause_without_error() {
    const PARTITION_COUNT: usize = 30;
    let scenario = Scenario::new();
    let client_id = scenario.qualify_name("monitor");
    let entity = EntityData::default()
        .with_entity_type("client-id".into())
        .with_entity_name(Some(to_protocol_string(&client_id)));
    // The broker averages over 10 s, so the topic's 3 MB exceed the quota.
    let quota = OpData::default()
        .with_key("consumer_byte_rate".into())
        .with_value(250_000.0);
    let entry = (EntryData::default().with_entity(vec![entity])).with_ops(vec![quota]);
    let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
    let response = scenario.admin().send_request(1, &request).unwrap();
    assert_eq!(response.entries[0].error_code, 0);

    let (orders, billing) = (
        scenario.create_topic("orders", PARTITION_COUNT as i32),
        scenario.register_group("billing"),
    );
    let written = now() - 600.0;
    let record = (Record::keyless().timestamp(to_timestamp(written))).value(vec![b'x'; 100_000]);
    orders.send((0..PARTITION_COUNT as i32).map(|partition| record.clone().partition(partition)));
    billing.commit_partition_offsets(&orders, [0; PARTITION_COUNT]);
    let (proxy, throttle_count) = (
        Proxy::start(scenario.brokers()),
        Arc::new(AtomicUsize::new(0)),
    );
    let editor_count = throttle_count.clone();
    proxy.edit_replies(move |api, frame| {
        if api == ApiKey::Fetch && frame[THROTTLE_TIME_BYTES] != [0; 4] {
            editor_count.fetch_add(1, Relaxed);
        }
    });

    let settings = scenario.configure_kfresh().brokers(&proxy.bootstrap());
    let kfresh = settings
        .args(["-X", &format!("client.id={client_id}")])
        .start();
    let scrape = kfresh.wait_for_lag_and_age(&billing);
    let age = billing.select_metric("kfresh_consumer_max_lag_seconds");
    scrape.assert_age(&age, &(written..written));
    let errors = select_metric("kfresh_errors_total").label("operation", "fetch");
    scrape.assert_zero_or_absent(&errors);
    let throttle_count = throttle_count.load(Relaxed);
    assert!((1..50).contains(&throttle_count), "{throttle_count}");
}
