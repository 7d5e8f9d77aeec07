//! The demo's generated events and consumer rates, which the monitor cannot access.

use std::collections::HashMap;
use std::time::Duration;

pub const TICK: Duration = Duration::from_millis(500);

/// The period after which consumers recover and incidents repeat. It bounds backlogs, because the
/// mock cluster retains 5 MiB per partition.
pub const CYCLE_TICKS: u64 = 720;

pub const PARTITIONS: i32 = 4;
pub const TOPICS: [&str; 8] = [
    CASES,
    VIEWS,
    SHIPMENTS,
    PAYMENTS,
    PRICES,
    ORDERS,
    VALID_ORDERS,
    PRICED_ORDERS,
];

const CASES: &str = "case-events";
const VIEWS: &str = "page-views";
const SHIPMENTS: &str = "shipments";
const PAYMENTS: &str = "payments";
const PRICES: &str = "price-updates";
const ORDERS: &str = "orders";
const VALID_ORDERS: &str = "orders-validated";
const PRICED_ORDERS: &str = "orders-priced";

const OPEN_CASES: u64 = 64;
const CASES_PER_TICK: u64 = 8;

/// An event type that the search indexer cannot handle.
const POISON_EVENT_TYPE: &str = "Merged";

pub struct ConsumerSpec {
    pub group: &'static str,
    pub topic: &'static str,
    /// The maximum number of records processed per partition per tick.
    pub records_per_tick: usize,
    /// The consumer blocks on a payload that contains this text.
    pub poison_text: Option<&'static str>,
    /// The topic to which the consumer forwards each processed record.
    pub output_topic: Option<&'static str>,
    /// The tick of each cycle from which the consumer processes nothing.
    pub failure_tick: Option<u64>,
}

const fn create_spec(
    group: &'static str,
    topic: &'static str,
    records_per_tick: usize,
) -> ConsumerSpec {
    ConsumerSpec {
        group,
        topic,
        records_per_tick,
        poison_text: None,
        output_topic: None,
        failure_tick: None,
    }
}

/// The policy also declares `billing-export`, which has no consumer.
pub const CONSUMER_SPECS: [ConsumerSpec; 10] = [
    create_spec("notifications", CASES, 100),
    ConsumerSpec {
        poison_text: Some(POISON_EVENT_TYPE),
        ..create_spec("search-indexer", CASES, 100)
    },
    create_spec("usage-analytics", VIEWS, 10),
    create_spec("warehouse-sync", SHIPMENTS, 8),
    create_spec("ledger-writer", PAYMENTS, 100),
    create_spec("fraud-scoring", PAYMENTS, 1),
    create_spec("price-cache", PRICES, 3),
    ConsumerSpec {
        output_topic: Some(VALID_ORDERS),
        failure_tick: Some(16),
        ..create_spec("order-validator", ORDERS, 100)
    },
    ConsumerSpec {
        output_topic: Some(PRICED_ORDERS),
        ..create_spec("order-pricer", VALID_ORDERS, 100)
    },
    create_spec("order-dashboard", PRICED_ORDERS, 100),
];

#[derive(Clone)]
pub struct Event {
    pub topic: &'static str,
    pub key: Option<String>,
    pub payload: String,
}

#[derive(Default)]
pub struct EventGenerator {
    versions: HashMap<u64, u64>,
}

impl EventGenerator {
    pub fn generate_events(&mut self, tick: u64) -> Vec<Event> {
        let mut events = self.generate_case_events(tick);
        let ordered_count = events.len();
        let mut send = |topic, count, key: fn() -> Option<String>| {
            events.extend((0..count).map(|_| Event {
                topic,
                key: key(),
                payload: "{}".into(),
            }));
        };
        send(VIEWS, 24, || Some("tenant-big".into()));
        send(VIEWS, 16, || generate_key("tenant"));
        send(SHIPMENTS, 18, || None);
        send(SHIPMENTS, 12, || generate_key("parcel"));
        send(PAYMENTS, 10, || generate_key("account"));
        send(ORDERS, 8, || generate_key("order"));
        let import_count = if tick.is_multiple_of(CYCLE_TICKS) {
            5000
        } else {
            0
        };
        send(PRICES, 4 + import_count, || generate_key("sku"));
        // The mock returns one batch per fetch, so without shuffling, samples would miss each
        // batch's first keys.
        fastrand::shuffle(&mut events[ordered_count..]);
        events
    }

    fn generate_case_events(&mut self, tick: u64) -> Vec<Event> {
        let cases = (0..CASES_PER_TICK).map(|n| (tick * CASES_PER_TICK + n) % OPEN_CASES);
        let mut events: Vec<_> = cases
            .map(|case| self.create_case_event(case, "Updated"))
            .collect();
        if tick % CYCLE_TICKS == 4 {
            events.push(self.create_case_event(0, POISON_EVENT_TYPE));
        }
        // About once a minute, the producer drops an event, duplicates one, and reorders two.
        match tick % 121 {
            24 => drop(events.pop()),
            36 => events.extend_from_within(..1),
            44 => {
                let first = self.create_case_event(1, "Escalated");
                events.extend([self.create_case_event(1, "Resolved"), first]);
            }
            _ => {}
        }
        events
    }

    fn create_case_event(&mut self, case: u64, event_type: &str) -> Event {
        let version = self.versions.entry(case).or_default();
        *version += 1;
        let id = format!("case-{case}");
        Event {
            topic: CASES,
            payload: format!(
                r#"{{"caseId":"{id}","version":{version},"eventType":"{event_type}"}}"#
            ),
            key: Some(id),
        }
    }
}

fn generate_key(kind: &str) -> Option<String> {
    Some(format!("{kind}-{}", fastrand::u32(..5000)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hot_key_ratio_is_preserved_at_end_of_batch() {
        fastrand::seed(0);
        let mut generator = EventGenerator::default();
        let hot_key_ticks = (1..=500).filter(|&tick| {
            let mut events = generator.generate_events(tick).into_iter();
            let last = events.rfind(|event| event.topic == VIEWS).unwrap();
            last.key.as_deref() == Some("tenant-big")
        });
        assert!((260..340).contains(&hot_key_ticks.count()));
    }
}
