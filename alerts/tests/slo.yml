# The time accounting and burn rates of freshnessTarget.
rule_files: [../kfresh.rules.yml]
evaluation_interval: 30s
group_eval_order: [kfresh, kfresh-slo]
tests:
  - name: two replicas count each second once, and one that knows the state decides
    interval: 30s
    input_series:
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x59}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 1x59}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 60x59}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+30x59}
      - {series: 'kfresh_consumer_freshness_target_ratio{kafka_cluster="c", consumer_group="g", topic="t", instance="a"}', values: 0.999x59}
      - {series: 'kfresh_up{kafka_cluster="c", instance="b"}', values: 1x59}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="b", kfresh_shard="0"}', values: 1x59}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="b"}', values: 60x59}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="b"}', values: 0+30x59}
      - {series: 'kfresh_consumer_freshness_target_ratio{kafka_cluster="c", consumer_group="g", topic="t", instance="b"}', values: 0.999x59}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="a", state="within"}', values: 1x19 stale _x9 1x29}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="a", state="exceeded"}', values: _x20 1x9 stale}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="b", state="unknown"}', values: 1x24 stale}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="b", state="within"}', values: _x25 1x34}
    promql_expr_test:
      - eval_time: 29m30s
        expr: sum by (state) (sum_over_time(kfresh:freshness_seconds[1h]))
        exp_samples:
          - {value: 1500, labels: '{state="within"}'}
          - {value: 300, labels: '{state="exceeded"}'}
          - {value: 0, labels: '{state="unknown"}'}

  - name: the time between two instances is unknown
    interval: 30s
    input_series:
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x19 stale}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 1x19 stale}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 60x19 stale}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+30x19 stale}
      - {series: 'kfresh_consumer_freshness_target_ratio{kafka_cluster="c", consumer_group="g", topic="t", instance="a"}', values: 0.999x19 stale}
      - {series: 'kfresh_up{kafka_cluster="c", instance="b"}', values: _x40 1x19}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="b", kfresh_shard="0"}', values: _x40 1x19}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="b"}', values: _x40 60x19}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="b"}', values: _x40 1200+30x19}
      - {series: 'kfresh_consumer_freshness_target_ratio{kafka_cluster="c", consumer_group="g", topic="t", instance="b"}', values: _x40 0.999x19}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="a", state="within"}', values: 1x19 stale}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="b", state="within"}', values: _x40 1x19}
    promql_expr_test:
      - eval_time: 29m30s
        expr: sum by (state) (sum_over_time(kfresh:freshness_seconds[1h]))
        exp_samples:
          - {value: 1200, labels: '{state="within"}'}
          - {value: 0, labels: '{state="exceeded"}'}
          - {value: 600, labels: '{state="unknown"}'}

  - name: the state of an instance that has stopped polling is unknown
    interval: 30s
    input_series:
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x59}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 1x59}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 60x59}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+30x13 390x45}
      - {series: 'kfresh_consumer_freshness_target_ratio{kafka_cluster="c", consumer_group="g", topic="t", instance="a"}', values: 0.999x59}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="a", state="within"}', values: 1x59}
    promql_expr_test:
      - eval_time: 29m30s
        expr: sum by (state) (sum_over_time(kfresh:freshness_seconds[1h]))
        exp_samples:
          - {value: 600, labels: '{state="within"}'}
          - {value: 0, labels: '{state="exceeded"}'}
          - {value: 1200, labels: '{state="unknown"}'}

  - name: short breaches that no other alert reports page, and the page ends after the recovery
    interval: 30s
    input_series:
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x120}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 1x120}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 60x120}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+30x120}
      - {series: 'kfresh_consumer_freshness_target_ratio{kafka_cluster="c", consumer_group="g", topic="t", instance="a"}', values: 0.999x120}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="g", topic="t", instance="a", owner="search", severity="critical", declared="true", state="live"}', values: 1x120}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="a", state="exceeded"}', values: _x10 1 stale _x2 1 stale _x2 1 stale}
    promql_expr_test:
      - eval_time: 8m
        expr: &burning count by (owner, severity, state) (ALERTS{alertname="KafkaFreshnessBudgetBurn", alertstate="firing"})
        exp_samples: []
      - {eval_time: 10m, expr: *burning, exp_samples: [{value: 1, labels: '{owner="search", state="live", severity="critical"}'}]}
      - {eval_time: 20m, expr: *burning, exp_samples: []}

  - name: an incident that has paged raises only a ticket, once it has spent a tenth of the budget
    interval: 30s
    input_series:
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x120}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 1x120}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 60x120}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+30x120}
      - {series: 'kfresh_consumer_freshness_target_ratio{kafka_cluster="c", consumer_group="g", topic="t", instance="a"}', values: 0.999x120}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="g", topic="t", instance="a", owner="search", severity="critical", declared="true", state="live"}', values: 1x120}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="a", state="exceeded"}', values: _x10 1x19 stale}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="g", topic="t"}', values: 0x9 400x19 0x90}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="g", topic="t"}', values: 300x120}
    promql_expr_test:
      - {eval_time: 9m, expr: *burning, exp_samples: []}
      - {eval_time: 14m, expr: *burning, exp_samples: [{value: 1, labels: '{owner="search", state="live", severity="warning"}'}]}
      - {eval_time: 1h, expr: 'max_over_time(ALERTS{alertname="KafkaFreshnessBudgetBurn", severity="critical", alertstate="firing"}[1h])', exp_samples: []}

  - name: unknown time burns no budget in the alert
    interval: 30s
    input_series:
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x120}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 1x120}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 60x120}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+30x120}
      - {series: 'kfresh_consumer_freshness_target_ratio{kafka_cluster="c", consumer_group="g", topic="t", instance="a"}', values: 0.999x120}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="g", topic="t", instance="a", owner="search", severity="critical", declared="true", state="live"}', values: 1x120}
      - {series: 'kfresh_consumer_freshness_state{kafka_cluster="c", consumer_group="g", topic="t", instance="a", state="unknown"}', values: 1x120}
    promql_expr_test:
      - {eval_time: 1h, expr: *burning, exp_samples: []}
