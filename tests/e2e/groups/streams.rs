//! A Kafka Streams application with `group.protocol=streams`.

use super::{CAUSE, GROUP_TYPE, MEMBERS};
use crate::harness::java::has_new_group_protocols;
use crate::harness::producer::Record;
use crate::harness::scenario::Scenario;
use crate::harness::streams::StreamsApplication;

#[test]
fn streams_application_has_assignments_and_no_members_once_killed() {
    if !has_new_group_protocols() {
        return;
    }
    let scenario = Scenario::new();
    let (orders, enricher) = (
        scenario.create_topic("orders", 2),
        scenario.register_group("enricher"),
    );
    let application = StreamsApplication::start(&scenario, &enricher, "streams", &orders, None);
    let _traffic = orders.produce_at_rate(10.0, |index| Record::keyed(index.to_string()));
    let kfresh = scenario.configure_kfresh().start();

    // Two partitions each of the source topic and the repartition topic.
    let assigned = enricher.select_metric("kfresh_consumer_partition_assigned");
    let scrape = kfresh.wait_until("four assigned partitions", |scrape| {
        scrape.sum(&assigned) == 4.0
    });
    scrape.assert_eq(&enricher.select_metric(MEMBERS), 1.0);
    scrape.assert_eq(&enricher.select_metric("kfresh_consumer_idle_members"), 0.0);
    scrape.assert_eq(
        &enricher.select_metric(GROUP_TYPE).label("type", "streams"),
        1.0,
    );
    enricher.wait_for_committed_offset(&orders, 0, 1);
    kfresh.wait_for_value(&enricher.select_status("ok").topic(&orders), 1.0);
    // Killed before its first commit on a partition, a slow member would look like a hang.
    kfresh.wait_until("a recent commit on every partition", |scrape| {
        scrape.sum(&enricher.select_metric("kfresh_consumer_uncommitted_partitions")) == 0.0
            && scrape.sum(&enricher.select_metric("kfresh_consumer_max_lag_seconds")) < 3.0
    });

    drop(application);
    kfresh.wait_for_value(&enricher.select_metric(MEMBERS), 0.0);
    let scrape = kfresh.wait_for_value(&enricher.select_status("stopped").topic(&orders), 1.0);
    scrape.assert_eq(
        &enricher
            .select_metric(CAUSE)
            .topic(&orders)
            .label("cause", "no_members"),
        1.0,
    );
}
