# Every alert on a group, through one timeline: quiet until 20m, in trouble until 60m, no data until 80m, then recovered.
rule_files: [../kfresh.rules.yml]
tests:
  - name: each group alert fires for its owner, stays open without data, and resolves on recovery
    interval: 1m
    input_series:
      - {series: 'kfresh_up{kafka_cluster="c"}', values: &always 1x19 1x39 stale _x19 1x20}
      - {series: 'kfresh_shards{kafka_cluster="c", kfresh_shard="0"}', values: *always}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c"}', values: 15x19 15x39 stale _x19 15x20}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c"}', values: 0+60x59 stale _x19 4800+60x20}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="stale", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="stale", topic="t"}', values: 300x19 301x39 stale _x19 300x20}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="stale", topic="t"}', values: 300x19 300x39 stale _x19 300x20}

      # Never alerts: its lag may be only markers.
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="in-doubt", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="in-doubt", topic="t"}', values: 300x19 301x39 stale _x19 300x20}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="in-doubt", topic="t"}', values: 300x19 300x39 stale _x19 300x20}
      - {series: 'kfresh_consumer_staleness_in_doubt{kafka_cluster="c", consumer_group="in-doubt", topic="t"}', values: *always}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="over-declared", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_max_lag{kafka_cluster="c", consumer_group="over-declared", topic="t"}', values: 500x19 501x39 stale _x19 500x20}
      - {series: 'kfresh_consumer_max_lag_objective{kafka_cluster="c", consumer_group="over-declared", topic="t"}', values: 500x19 500x39 stale _x19 500x20}
      - {series: 'kfresh_consumer_max_lag_declared{kafka_cluster="c", consumer_group="over-declared", topic="t"}', values: *always}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="over-default", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_max_lag{kafka_cluster="c", consumer_group="over-default", topic="t"}', values: 200x19 100001x39 stale _x19 200x20}
      - {series: 'kfresh_consumer_max_lag_objective{kafka_cluster="c", consumer_group="over-default", topic="t"}', values: 100000x19 100000x39 stale _x19 100000x20}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="stalled", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="stalled", topic="t", status="stalled"}', values: &in_trouble _x20 1x39 stale _x19 _x21}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="stopped-undeclared", topic="t", owner="search", severity="warning"}', values: *always}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="stopped-undeclared", topic="t", status="stopped"}', values: *in_trouble}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="missing", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="missing", topic="t", status="missing"}', values: *in_trouble}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="at-risk", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_retention_headroom_seconds{kafka_cluster="c", consumer_group="at-risk", topic="t"}', values: 86400x19 1800x39 stale _x19 86400x20}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="storm", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_rebalances_total{kafka_cluster="c", consumer_group="storm", topic="t"}', values: 0x19 1+1x39 stale _x19 40x20}

      - {series: 'kfresh_consumer_group_info{kafka_cluster="c", consumer_group="idle", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_idle_members{kafka_cluster="c", consumer_group="idle"}', values: 0x19 8x39 stale _x19 0x20}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="diverting", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", consumer_group="diverting", topic="t", kind="diversion"}', values: &found _x20 1200+60x39 stale}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="sharing", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", consumer_group="sharing", topic="t", kind="shared_diversion"}', values: *found}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="expired", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", consumer_group="expired", topic="t", kind="expired"}', values: *found}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="rewound", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", consumer_group="rewound", topic="t", kind="rewind"}', values: *found}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="ahead", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_ahead_of_log{kafka_cluster="c", consumer_group="ahead", topic="t"}', values: 0x19 400x39 stale _x19 0x20}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="violating", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_policy_violation{kafka_cluster="c", consumer_group="violating", topic="t", rule="too_many_members"}', values: *in_trouble}

      # None of these may alert.
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="abandoned", topic="t", status="stopped"}', values: *always}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="deployed", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_rebalances_total{kafka_cluster="c", consumer_group="deployed", topic="t"}', values: 0x44 3+3x4 15x9 stale _x19 15x20}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="sawtooth", topic="t", owner="search", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_max_lag{kafka_cluster="c", consumer_group="sawtooth", topic="t"}', values: 0x54 250000 250000 0 250000 250000 stale}
      - {series: 'kfresh_consumer_max_lag_objective{kafka_cluster="c", consumer_group="sawtooth", topic="t"}', values: 100000x19 100000x39 stale _x19 100000x20}
    promql_expr_test:
      - eval_time: 19m
        expr: &firing count by (alertname, consumer_group, owner, severity, category) (ALERTS{alertname=~"Kafka.+", alertstate="firing"})
        exp_samples: []
      - eval_time: 59m
        expr: *firing
        exp_samples: &all
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="stale", owner="search", severity="critical", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaPartitionLagHigh", consumer_group="over-declared", owner="search", severity="critical", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaPartitionLagHigh", consumer_group="over-default", owner="search", severity="warning", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="stalled", owner="search", severity="critical", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="stopped-undeclared", owner="search", severity="warning", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerMissing", consumer_group="missing", owner="search", severity="critical", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaRetentionRisk", consumer_group="at-risk", owner="search", severity="critical", category="capacity"}'}
          - {value: 1, labels: '{alertname="KafkaRebalanceStorm", consumer_group="storm", owner="search", severity="warning", category="capacity"}'}
          - {value: 1, labels: '{alertname="KafkaIdleConsumers", consumer_group="idle", owner="search", severity="warning", category="capacity"}'}
          - {value: 1, labels: '{alertname="KafkaOrderedConsumerDiverting", consumer_group="diverting", owner="search", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaOrderedConsumerDiverting", consumer_group="sharing", owner="search", severity="warning", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaUnreadDataExpired", consumer_group="expired", owner="search", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaOffsetRewound", consumer_group="rewound", owner="search", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaCommitAheadOfLog", consumer_group="ahead", owner="search", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaPolicyViolation", consumer_group="violating", owner="search", severity="critical", category="correctness"}'}
      - {eval_time: 79m, expr: *firing, exp_samples: *all}
      - {eval_time: 100m, expr: *firing, exp_samples: []}
