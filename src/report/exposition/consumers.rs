//! Per-group and per-subscription metrics.

use super::family::{FamilyWriter, ScrapeWriter};
use crate::metrics::catalog::{self as metric, Metric};
use crate::model::{AlertRouting, GroupSnapshot, SubscriptionSnapshot};
use crate::report::text::SampleValue;

fn write_subscription_samples(
    scrape: &mut ScrapeWriter,
    metric: &'static Metric,
    write: impl Fn(&mut FamilyWriter, &str, &SubscriptionSnapshot),
) {
    scrape.write_family(metric, |out, snapshot| {
        for group in &snapshot.groups {
            group
                .subscriptions
                .iter()
                .for_each(|subscription| write(out, &group.id, subscription));
        }
    });
}

fn write_rollup<N: SampleValue>(
    scrape: &mut ScrapeWriter,
    metric: &'static Metric,
    get_value: impl Fn(&SubscriptionSnapshot) -> Option<N>,
) {
    write_subscription_samples(scrape, metric, |out, group, subscription| {
        out.write_optional_sample(
            &[group, subscription.get_topic_label()],
            get_value(subscription),
        )
    });
}

fn write_group_samples(
    scrape: &mut ScrapeWriter,
    metric: &'static Metric,
    write: impl Fn(&mut FamilyWriter, &GroupSnapshot),
) {
    scrape.write_family(metric, |out, snapshot| {
        snapshot
            .groups
            .iter()
            .filter(|group| group.is_home_shard)
            .for_each(|group| write(out, group));
    });
}

fn list_routing_labels(routing: &AlertRouting) -> [&str; 3] {
    [
        &routing.owner,
        routing.severity.as_str(),
        if routing.declared { "true" } else { "false" },
    ]
}

fn write_slo_metrics(scrape: &mut ScrapeWriter) {
    write_rollup(scrape, &metric::FRESHNESS_TARGET, |subscription| {
        Some(subscription.slo.as_ref()?.target)
    });
    write_subscription_samples(
        scrape,
        &metric::FRESHNESS_STATE,
        |out, group, subscription| {
            if let Some(slo) = &subscription.slo {
                out.set_labels(&[group, subscription.get_topic_label(), slo.state.as_str()])
                    .write_value(1);
            }
        },
    );
    write_subscription_samples(
        scrape,
        &metric::FRESHNESS_SECONDS,
        |out, group, subscription| {
            let Some(slo) = &subscription.slo else { return };
            for (state, seconds) in slo.list_seconds() {
                out.set_labels(&[group, subscription.get_topic_label(), state.as_str()])
                    .write_value(seconds);
            }
        },
    );
}

pub fn write_consumer_metrics(scrape: &mut ScrapeWriter) {
    write_rollup(scrape, &metric::MAX_LAG, |subscription| {
        subscription.max_lag
    });
    write_rollup(scrape, &metric::MAX_LAG_PARTITION, |subscription| {
        subscription.max_lag_partition.map(|partition| partition.0)
    });
    write_rollup(scrape, &metric::MAX_LAG_SECONDS, |subscription| {
        subscription.max_lag_seconds
    });
    write_rollup(scrape, &metric::STALENESS_UNCERTAIN, |subscription| {
        subscription.is_staleness_uncertain().then_some(1)
    });
    write_rollup(scrape, &metric::EXTERNAL_CAUSE, |subscription| {
        subscription.has_external_cause.then_some(1)
    });
    write_rollup(scrape, &metric::TOTAL_LAG, |subscription| {
        // A partial sum would look like a backlog that shrinks.
        let mut partitions = subscription.partitions.iter();
        (subscription.total_lag)
            .filter(|_| partitions.all(|partition| partition.high_watermark.is_some()))
    });
    write_rollup(scrape, &metric::UNMEASURED, |subscription| {
        Some(subscription.unmeasured)
    });
    write_rollup(scrape, &metric::UNCOMMITTED, |subscription| {
        Some(subscription.uncommitted)
    });
    write_rollup(scrape, &metric::CATCH_UP, |subscription| {
        subscription.catch_up_seconds
    });
    write_rollup(scrape, &metric::HEADROOM, |subscription| {
        subscription.retention_headroom_seconds
    });
    write_rollup(scrape, &metric::EXPIRED, |subscription| {
        Some(subscription.totals.expired)
    });
    write_rollup(scrape, &metric::REWINDS, |subscription| {
        Some(subscription.totals.rewinds)
    });
    write_rollup(scrape, &metric::AHEAD, |subscription| {
        subscription.ahead_of_log
    });
    write_rollup(scrape, &metric::RECORDS, |subscription| {
        Some(subscription.totals.records)
    });
    write_rollup(scrape, &metric::REBALANCES, |subscription| {
        Some(subscription.totals.rebalances)
    });
    write_rollup(scrape, &metric::FRESHNESS_OBJECTIVE, |subscription| {
        Some(subscription.freshness_objective_seconds)
    });
    write_slo_metrics(scrape);
    write_rollup(scrape, &metric::MAX_LAG_OBJECTIVE, |subscription| {
        Some(subscription.max_lag_objective)
    });
    write_rollup(scrape, &metric::MAX_LAG_DECLARED, |subscription| {
        subscription.max_lag_declared.then_some(1)
    });
    write_subscription_samples(scrape, &metric::STATUS, |out, group, subscription| {
        out.set_labels(&[
            group,
            subscription.get_topic_label(),
            subscription.status.as_str(),
        ])
        .write_value(1)
    });
    write_subscription_samples(scrape, &metric::CAUSE, |out, group, subscription| {
        if let Some(cause) = subscription.get_late_cause() {
            out.set_labels(&[group, subscription.get_topic_label(), cause.as_str()])
                .write_value(1);
        }
    });
    write_subscription_samples(scrape, &metric::INFO, |out, group, subscription| {
        if !subscription.abandoned {
            let [owner, severity, declared] = list_routing_labels(&subscription.routing);
            out.write_info(
                &[
                    group,
                    subscription.get_topic_label(),
                    owner,
                    severity,
                    declared,
                ],
                &subscription.routing,
            );
        }
    });

    write_group_samples(scrape, &metric::MEMBERS, |out, group| {
        out.write_optional_sample(&[&group.id], group.members)
    });
    // Only a shard that polls all of a group's topics has a value, and that may not be its home.
    scrape.write_family(&metric::DESIRED_MEMBERS, |out, snapshot| {
        for group in &snapshot.groups {
            out.write_optional_sample(&[&group.id], group.get_desired_members());
        }
    });
    write_group_samples(scrape, &metric::IDLE_MEMBERS, |out, group| {
        out.write_optional_sample(&[&group.id], group.idle_members)
    });
    write_group_samples(scrape, &metric::GROUP_TYPE, |out, group| {
        if let Some(group_type) = group.group_type {
            out.set_labels(&[&group.id, group_type.as_str()])
                .write_value(1);
        }
    });
    write_group_samples(scrape, &metric::GROUP_INFO, |out, group| {
        if group.routing.declared || group.members > Some(0) {
            let [owner, severity, declared] = list_routing_labels(&group.routing);
            out.write_info(&[&group.id, owner, severity, declared], &group.routing);
        }
    });
}
