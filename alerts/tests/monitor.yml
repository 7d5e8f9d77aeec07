rule_files: [../kfresh.rules.yml]
tests:
  - name: losing every replica is down, and losing one is not
    interval: 1m
    input_series:
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 1x9 stale _x19 1x10}
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x9 stale _x19 1x10}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 15x9 stale _x19 15x10}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+60x9 stale _x19 1800+60x10}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="b", kfresh_shard="0"}', values: 1x19 stale}
      - {series: 'kfresh_up{kafka_cluster="c", instance="b"}', values: 1x19 stale}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="b"}', values: 15x19 stale}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="b"}', values: 0+60x19 stale}
    promql_expr_test:
      - eval_time: 19m
        expr: &firing max without (alertstate, category) (ALERTS{alertstate="firing", category="monitor"})
        exp_samples: []
      - eval_time: 29m
        expr: *firing
        exp_samples: [{value: 1, labels: '{alertname="KfreshDown", kafka_cluster="c", owner="unowned", severity="critical"}'}]
      - {eval_time: 31m, expr: *firing, exp_samples: []}

  - name: a kfresh that was never scraped, or never answered, is down
    interval: 1m
    input_series:
      - {series: 'up{job="kfresh", namespace="n"}', values: _x10 0x9 1x5}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: [{value: 1, labels: '{alertname="KfreshDown", owner="unowned", severity="critical"}'}]
      - eval_time: 19m
        expr: *firing
        exp_samples: [{value: 1, labels: '{alertname="KfreshDown", namespace="n", owner="unowned", severity="critical"}'}]
      - {eval_time: 21m, expr: *firing, exp_samples: []}

  - name: a renamed cluster is not down
    interval: 1m
    input_series:
      - {series: 'kfresh_shards{kafka_cluster="old", instance="a", kfresh_shard="0"}', values: 1x9 stale}
      - {series: 'kfresh_shards{kafka_cluster="new", instance="a", kfresh_shard="0"}', values: _x10 1x10}
    alert_rule_test:
      - {eval_time: 20m, alertname: KfreshDown, exp_alerts: []}

  - name: Kafka out of reach is blind, through a restart, and so is a poller that hangs
    interval: 1m
    input_series:
      - {series: 'kfresh_shards{kafka_cluster="c", kfresh_shard="0"}', values: 1x14 stale 1x24}
      - {series: 'kfresh_up{kafka_cluster="c"}', values: 1x9 0x4 stale 0x3 1x20}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c"}', values: 15x40}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c"}', values: 0+60x9 540x4 stale _x4 1200+60x9 1740x10}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 13m
        expr: *firing
        exp_samples: &blind [{value: 1, labels: '{alertname="KfreshBlind", kafka_cluster="c", owner="unowned", severity="critical"}'}]
      - {eval_time: 15m, expr: *firing, exp_samples: *blind}
      - {eval_time: 16m, expr: *firing, exp_samples: *blind}
      - {eval_time: 21m, expr: *firing, exp_samples: []}
      - {eval_time: 35m, expr: *firing, exp_samples: *blind}

  - name: a lost shard is blind and holds its own alerts, while the other shard's still resolve
    interval: 1m
    input_series:
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 2x20}
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x20}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 15x20}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+60x20}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", instance="a", consumer_group="g", topic="seen"}', values: 1x20}
      - {series: 'kfresh_consumer_unmeasured_partitions{kafka_cluster="c", instance="a", consumer_group="g", topic="seen"}', values: 0x20}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="a", consumer_group="g", topic="seen", status="stalled"}', values: 1x14 stale}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="b", kfresh_shard="1"}', values: 2x9 stale}
      - {series: 'kfresh_up{kafka_cluster="c", instance="b"}', values: 1x9 stale}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="b"}', values: 15x9 stale}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="b"}', values: 0+60x9 stale}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", instance="b", consumer_group="g", topic="unseen"}', values: 1x9 stale}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="b", consumer_group="g", topic="unseen", status="stalled"}', values: 1x9 stale}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 20m, expr: *firing, exp_samples: *blind}
      - eval_time: 20m
        expr: count by (topic) (ALERTS{alertname="KafkaConsumerStalled"})
        exp_samples: [{value: 1, labels: '{topic="unseen"}'}]

  - name: an unmeasured group keeps its alert, and is blind only if declared
    interval: 1m
    input_series:
      - &shards {series: 'kfresh_shards{kafka_cluster="c", kfresh_shard="0"}', values: 1x19 stale _x9 1x10}
      - &up {series: 'kfresh_up{kafka_cluster="c"}', values: 1x19 stale _x9 1x10}
      - &interval {series: 'kfresh_poll_interval_seconds{kafka_cluster="c"}', values: 15x40}
      - &polled {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c"}', values: 0+60x40}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="g", topic="t", owner="search", declared="true"}', values: 1x20}
      - {series: 'kfresh_consumer_unmeasured_partitions{kafka_cluster="c", consumer_group="g", topic="t"}', values: 0x4 1x9 0x5}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="g", topic="t"}', values: 900x4 stale _x9 0x5}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="g", topic="t"}', values: 300x20}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="other", topic="t", declared="false"}', values: 1x20}
      - {series: 'kfresh_consumer_unmeasured_partitions{kafka_cluster="c", consumer_group="other", topic="t"}', values: 1x20}
    promql_expr_test:
      - eval_time: 14m
        expr: &names count by (alertname, consumer_group, owner) (ALERTS)
        exp_samples:
          - {value: 1, labels: '{alertname="KfreshBlind", consumer_group="g", owner="search"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="g", owner="search"}'}
      - {eval_time: 16m, expr: *names, exp_samples: []}

  - name: each kind of degradation warns, stays open without data, and resolves
    interval: 1m
    input_series:
      - *shards
      - *up
      - *interval
      - *polled
      - {series: 'kfresh_policy_reload_successful{kafka_cluster="c"}', values: 1x9 0x9 stale _x9 1x10}
      - {series: 'kfresh_dropped_series{kafka_cluster="c"}', values: 0x9 7x9 stale _x9 0x10}
      - {series: 'kfresh_audit_coverage_ratio{kafka_cluster="c", topic="slow"}', values: 1x9 0.5x9 stale _x9 1x10}
      - {series: 'kfresh_audit_coverage_ratio{kafka_cluster="c", topic="restarted"}', values: 0x9 0.2x30}
      - {series: 'kfresh_audit_history_ratio{kafka_cluster="c", topic="restarted"}', values: 0x9 0.2x30}
      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="slow", check="audit"}', values: &served 1x19 stale _x9 1x10}
      - {series: 'kfresh_topic_partitions{kafka_cluster="c", topic="slow"}', values: *served}
      - {series: 'kfresh_audit_lag_seconds{kafka_cluster="c", topic="slow"}', values: 1x9 900x9 stale _x9 1x10}
      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="dead", check="audit"}', values: *served}
      - {series: 'kfresh_topic_partitions{kafka_cluster="c", topic="dead"}', values: *served}
      - {series: 'kfresh_audit_lag_seconds{kafka_cluster="c", topic="dead"}', values: 1x9 stale _x19 1x10}
    promql_expr_test:
      - eval_time: 9m
        expr: &reasons count by (reason, topic) (ALERTS{alertname="KfreshDegraded", alertstate="firing", severity="warning"})
        exp_samples: []
      - eval_time: 19m
        expr: *reasons
        exp_samples: &degraded
          - {value: 1, labels: '{reason="policy_reload_failed"}'}
          - {value: 1, labels: '{reason="series_dropped"}'}
          - {value: 1, labels: '{reason="audit_partial", topic="slow"}'}
          - {value: 1, labels: '{reason="audit_behind", topic="slow"}'}
          - {value: 1, labels: '{reason="audit_behind", topic="dead"}'}
      - {eval_time: 29m, expr: *reasons, exp_samples: *degraded}
      - {eval_time: 31m, expr: *reasons, exp_samples: []}
