# When KafkaConsumerStalled starts and ends.
rule_files: [../kfresh.rules.yml]
tests:
  - name: the oldest replica with a known status decides whether a group is stalled
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="old"}', values: -9000+0x10}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="old", kfresh_shard="0"}', values: 1x10}
      - {series: 'kfresh_up{kafka_cluster="c", instance="old"}', values: 1x10}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="old"}', values: 15x10}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="old"}', values: 0+60x10}
      - {series: 'process_start_time_seconds{instance="new"}', values: 0+0x10}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="new", kfresh_shard="0"}', values: 1x10}
      - {series: 'kfresh_up{kafka_cluster="c", instance="new"}', values: 1x10}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="new"}', values: 15x10}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="new"}', values: 0+60x10}
      - {series: 'process_start_time_seconds{instance="hung"}', values: -99000+0x10}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="hung", kfresh_shard="0"}', values: 1x10}
      - {series: 'kfresh_up{kafka_cluster="c", instance="hung"}', values: 1x10}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="hung"}', values: 15x10}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="hung"}', values: 0x10}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="rare-commits", topic="t"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="old", consumer_group="rare-commits", topic="t", status="ok"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="new", consumer_group="rare-commits", topic="t", status="stalled"}', values: 1x10}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="old-sees-stall", topic="t"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="old", consumer_group="old-sees-stall", topic="t", status="stalled"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="new", consumer_group="old-sees-stall", topic="t", status="ok"}', values: 1x10}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="old-is-unmeasured", topic="t"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="old", consumer_group="old-is-unmeasured", topic="t", status="unknown"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="new", consumer_group="old-is-unmeasured", topic="t", status="stalled"}', values: 1x10}

      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="oldest-is-hung", topic="t"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="hung", consumer_group="oldest-is-hung", topic="t", status="ok"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="new", consumer_group="oldest-is-hung", topic="t", status="stalled"}', values: 1x10}
    promql_expr_test:
      - eval_time: 10m
        expr: &firing count by (alertname, consumer_group, preceded_by) (ALERTS{alertname!="KfreshDown", alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="old-sees-stall"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="old-is-unmeasured"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="oldest-is-hung"}'}

  - name: the alerts of a group that becomes abandoned resolve only on recovery or removal
    interval: 1m
    input_series:
      # Both lose their info series at 10m. One commits again at 30m, and the other is deleted.
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="recovered", topic="t", declared="true"}', values: 1x9 stale _x19 1x10}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="recovered", topic="t"}', values: 85800+60x29 0x10}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="recovered", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="recovered", topic="t", status="stopped"}', values: 1x29 stale}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="recovered", topic="t", status="ok"}', values: _x30 1x10}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="deleted", topic="t", declared="true"}', values: 1x9 stale}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="deleted", topic="t"}', values: 85800+60x29 stale}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="deleted", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="deleted", topic="t", status="stopped"}', values: 1x29 stale}
    promql_expr_test:
      - eval_time: 29m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="recovered"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="recovered"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="deleted"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="deleted"}'}
      - {eval_time: 35m, expr: *firing, exp_samples: []}

  - name: a stall that follows KafkaConsumerStale is labelled for as long as it fires
    interval: 1m
    input_series:
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="stale-first", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="stale-first", topic="t"}', values: 0+60x14 0x25}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="stale-first", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="stale-first", topic="t", status="stalled"}', values: _x6 1x13 stale}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="stalled-first", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="stalled-first", topic="t"}', values: 0x7 600x11 0x20}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="stalled-first", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="stalled-first", topic="t", status="stalled"}', values: _x6 1x13 stale}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="stale-first"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="stale-first", preceded_by="KafkaConsumerStale"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="stalled-first"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="stalled-first"}'}
      - eval_time: 19m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="stale-first", preceded_by="KafkaConsumerStale"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="stalled-first"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="stalled-first"}'}
      - {eval_time: 24m, expr: *firing, exp_samples: []}

  - name: a stall stays open while its backlog drains, and ends if the group resumes too slowly
    interval: 1m
    input_series:
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="draining", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="draining", topic="t"}', values: 600x24 0x15}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="draining", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="draining", topic="t", status="stalled"}', values: 1x9 stale}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="draining", topic="t", status="falling_behind"}', values: _x10 1 stale}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="draining", topic="t", status="catching_up"}', values: _x11 1x13 stale}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="too-slow", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="too-slow", topic="t"}', values: 600x40}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="too-slow", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="too-slow", topic="t", status="stalled"}', values: 1x9 stale}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="too-slow", topic="t", status="falling_behind"}', values: _x10 1x30}
    promql_expr_test:
      - eval_time: 24m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="draining"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="draining"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="too-slow"}'}
      - eval_time: 29m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="too-slow"}'}
