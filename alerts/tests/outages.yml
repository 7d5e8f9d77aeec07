# Broker outages and open transactions notify the team that can end them, and no other.
rule_files: [../kfresh.rules.yml]
tests:
  - name: an outage is one alert across replicas, shards and topics, and names the topics
    interval: 1m
    input_series:
      - {series: 'kfresh_unavailable_partitions{kafka_cluster="c", instance="a"}', values: 0x4 3x9 0x10}
      - {series: 'kfresh_unavailable_partitions{kafka_cluster="c", instance="b"}', values: 0x4 3x9 0x10}
      - {series: 'kfresh_unavailable_partitions{kafka_cluster="c", instance="other-shard"}', values: 0x6 50x7 0x10}
      - {series: 'kfresh_topic_unavailable_partitions{kafka_cluster="c", instance="a", topic="orders", reason="no_leader"}', values: _x5 3x9 stale}
      - {series: 'kfresh_topic_unavailable_partitions{kafka_cluster="c", instance="b", topic="orders", reason="no_leader"}', values: _x5 3x9 stale}
      - {series: 'kfresh_topic_unavailable_partitions{kafka_cluster="c", instance="other-shard", topic="__consumer_offsets", reason="under_min_isr"}', values: _x7 50x7 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: KafkaPartitionUnavailable, exp_alerts: []}
      - eval_time: 10m
        alertname: KafkaPartitionUnavailable
        exp_alerts:
          - exp_labels: {kafka_cluster: c, category: broker, severity: critical, owner: unowned}
            exp_annotations:
              summary: Partitions are unavailable on cluster c
              description: >-
                __consumer_offsets: 50 under min.insync.replicas. orders: 3 without a leader.
                The owners of the affected groups are not paged.
              runbook_url: docs/runbook.md#kafkapartitionunavailable
      - {eval_time: 17m, alertname: KafkaPartitionUnavailable, exp_alerts: []}

  - name: a truncation that two replicas report is one ticket for 15 minutes
    interval: 1m
    input_series:
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", instance="a", topic="orders", kind="truncation"}', values: _x5 300x30}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", instance="b", topic="orders", kind="truncation"}', values: _x5 305x30}
    promql_expr_test:
      - eval_time: 6m
        expr: &truncated count by (topic, severity, category) (ALERTS{alertname="KafkaLogTruncated", alertstate="firing"})
        exp_samples: [{value: 1, labels: '{topic="orders", severity="warning", category="broker"}'}]
      - {eval_time: 21m, expr: *truncated, exp_samples: []}

  - name: a rolling restart and the creation of a topic raise no alert
    interval: 1m
    input_series:
      - {series: 'kfresh_unavailable_partitions{kafka_cluster="c"}', values: 0 4 4 0 4 4 0 4 4 0 0 12 0}
    promql_expr_test:
      - {eval_time: 12m, expr: 'max_over_time(ALERTS{alertname="KafkaPartitionUnavailable", alertstate="firing"}[1h])', exp_samples: []}

  - name: an outage stays open while no broker responds
    interval: 1m
    input_series:
      - {series: 'kfresh_shards{kafka_cluster="c", kfresh_shard="0"}', values: 1x30}
      - {series: 'kfresh_up{kafka_cluster="c"}', values: 1x9 0x9 1x10}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c"}', values: 15x30}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c"}', values: 0+60x9 540x9 1200+60x10}
      - {series: 'kfresh_unavailable_partitions{kafka_cluster="c"}', values: 3x9 stale _x9 0x10}
    promql_expr_test:
      - eval_time: 19m
        expr: &firing count by (alertname, consumer_group, preceded_by) (ALERTS{alertname!="KfreshDown", alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaPartitionUnavailable"}'}
          - {value: 1, labels: '{alertname="KfreshBlind"}'}
      - {eval_time: 23m, expr: *firing, exp_samples: []}

  - name: an external cause prevents only the alerts of its groups, and resolves none
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="a"}', values: -9000+0x40}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: 1x40}
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: 1x40}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 15x40}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+60x40}
      - {series: 'kfresh_unavailable_partitions{kafka_cluster="c"}', values: 0x9 3x9 0x20}
      # Late in every way from 10m until its backlog drains at 24m.
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="explained", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="explained", topic="t"}', values: 0x9 600x13 0x16}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="explained", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="explained", topic="t", status="stalled"}', values: _x10 1x9 stale}
      - {series: 'kfresh_consumer_max_lag{kafka_cluster="c", consumer_group="explained", topic="t"}', values: 0x9 900x13 0x16}
      - {series: 'kfresh_consumer_max_lag_objective{kafka_cluster="c", consumer_group="explained", topic="t"}', values: 500x40}
      - {series: 'kfresh_consumer_max_lag_declared{kafka_cluster="c", consumer_group="explained", topic="t"}', values: 1x40}
      - {series: 'kfresh_consumer_unmeasured_partitions{kafka_cluster="c", consumer_group="explained", topic="t"}', values: 0x9 1x9 0x20}
      - {series: 'kfresh_consumer_external_cause{kafka_cluster="c", consumer_group="explained", topic="t"}', values: _x10 1x13 stale}
      # Still late when the external cause ends.
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="slow-afterwards", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="slow-afterwards", topic="t"}', values: 0x9 600x30}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="slow-afterwards", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_external_cause{kafka_cluster="c", consumer_group="slow-afterwards", topic="t"}', values: _x10 1x14 stale}
      # Late before the outage, during which its frozen high watermark hides the lag.
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="earlier", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="earlier", topic="t"}', values: 600x9 0x30}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="earlier", topic="t"}', values: 60x40}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="earlier", topic="t", status="stalled"}', values: 1x9 stale}
      - {series: 'kfresh_consumer_external_cause{kafka_cluster="c", consumer_group="earlier", topic="t"}', values: _x10 1x9 stale}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="unmeasured-earlier", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_unmeasured_partitions{kafka_cluster="c", consumer_group="unmeasured-earlier", topic="t"}', values: 1x19 0x20}
      - {series: 'kfresh_consumer_external_cause{kafka_cluster="c", consumer_group="unmeasured-earlier", topic="t"}', values: _x10 1x9 stale}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="unrelated", topic="t", declared="true"}', values: 1x40}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="unrelated", topic="t"}', values: 0x11 600x7 0x20}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="unrelated", topic="t"}', values: 60x40}
    promql_expr_test:
      - eval_time: 19m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaPartitionUnavailable"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="earlier"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStalled", consumer_group="earlier"}'}
          - {value: 1, labels: '{alertname="KfreshBlind", consumer_group="unmeasured-earlier"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="unrelated"}'}
      - {eval_time: 24m, expr: *firing, exp_samples: []}
      - eval_time: 27m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStale", consumer_group="slow-afterwards"}'}
      - {eval_time: 40m, expr: 'max_over_time(ALERTS{consumer_group="explained"}[1h])', exp_samples: []}

  - name: silence is explained only if every partition of the topic is unavailable
    interval: 1m
    input_series:
      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="whole", check="silence"}', values: 1x10}
      - {series: 'kfresh_topic_partitions{kafka_cluster="c", topic="whole"}', values: 3x10}
      - {series: 'kfresh_topic_unavailable_partitions{kafka_cluster="c", topic="whole", reason="under_min_isr"}', values: 3x10}
      - {series: 'kfresh_topic_silence_seconds{kafka_cluster="c", topic="whole"}', values: 0+60x10}
      - {series: 'kfresh_topic_silence_objective_seconds{kafka_cluster="c", topic="whole"}', values: 300x10}
      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="partial", check="silence"}', values: 1x10}
      - {series: 'kfresh_topic_partitions{kafka_cluster="c", topic="partial"}', values: 3x10}
      - {series: 'kfresh_topic_unavailable_partitions{kafka_cluster="c", topic="partial", reason="under_min_isr"}', values: 1x10}
      - {series: 'kfresh_topic_silence_seconds{kafka_cluster="c", topic="partial"}', values: 0+60x10}
      - {series: 'kfresh_topic_silence_objective_seconds{kafka_cluster="c", topic="partial"}', values: 300x10}
    promql_expr_test:
      - eval_time: 10m
        expr: 'count by (topic) (ALERTS{alertname="KafkaTopicSilent"})'
        exp_samples:
          - {value: 1, labels: '{topic="partial"}'}

  - name: a transaction pages if the stage that it blocks delays a critical pipeline
    interval: 1m
    input_series:
      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="t", check="transaction", owner="orders", severity="warning"}', values: 1x5}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="g", topic="t", severity="warning", declared="false"}', values: 1x5}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="g", topic="t", status="blocked"}', values: 1x5}
      - {series: 'kfresh_consumer_end_to_end_blame_seconds{kafka_cluster="c", consumer_group="g", topic="t", severity="critical"}', values: 400x5}
    promql_expr_test:
      - eval_time: 3m
        expr: count by (owner, severity) (ALERTS{alertname="KafkaTransactionBlocking", alertstate="firing"})
        exp_samples: [{value: 1, labels: '{owner="orders", severity="critical"}'}]

  - name: a transaction pages the topic's owner after a minute, with each producer once and as text
    interval: 1m
    input_series:
      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="t", check="transaction", owner="orders", severity="warning"}', values: 1x5}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="g", topic="t", owner="search", severity="critical", declared="true"}', values: 1x5}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="g", topic="t", status="blocked"}', values: 1x5}
      - series: >-
          kfresh_blocking_transaction_info{kafka_cluster="c", instance="a", topic="t", partition="0",
          producer_id="7", transactional_id="{{ 1 }}\"\n"}
        values: 1x5
      - series: >-
          kfresh_blocking_transaction_info{kafka_cluster="c", instance="a", topic="t", partition="1",
          producer_id="7", transactional_id="{{ 1 }}\"\n"}
        values: 1x5
      - series: >-
          kfresh_blocking_transaction_info{kafka_cluster="c", instance="b", topic="t", partition="0",
          producer_id="7", transactional_id="{{ 1 }}\"\n"}
        values: 1x5
      - series: >-
          kfresh_blocking_transaction_info{kafka_cluster="c", instance="b", topic="t", partition="1",
          producer_id="7", transactional_id="{{ 1 }}\"\n"}
        values: 1x5
      - {series: 'kfresh_blocking_transaction_info{kafka_cluster="c", topic="t", partition="2", producer_id="8"}', values: 1x5}
      - {series: 'kfresh_blocking_transaction_info{kafka_cluster="c", topic="t", partition="3"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 0m, alertname: KafkaTransactionBlocking, exp_alerts: []}
      - eval_time: 1m
        alertname: KafkaTransactionBlocking
        exp_alerts:
          - exp_labels: {kafka_cluster: c, topic: t, check: transaction, owner: orders, severity: critical, category: freshness}
            exp_annotations:
              summary: An open transaction is blocking the readers of t
              description: A producer has neither committed nor aborted, and read_committed consumers cannot pass its records.
              producer: producer id 7 (transactional id "{{ 1 }}\"\n"), producer id 8
              runbook_url: docs/runbook.md#kafkatransactionblocking
