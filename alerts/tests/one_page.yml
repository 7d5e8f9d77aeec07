# One incident is one alert, whatever happens to kfresh meanwhile.
rule_files: [../kfresh.rules.yml]
tests:
  - name: two replicas raise one alert, even while they disagree on owner, status and cause
    interval: 1m
    input_series:
      - {series: 'kfresh_consumer_info{kafka_cluster="c", instance="a", pod="a", consumer_group="g", topic="t", owner="old"}', values: 1x10}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", instance="b", pod="b", consumer_group="g", topic="t", owner="new"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="a", consumer_group="g", topic="t", status="stalled"}', values: 1x10}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", instance="b", consumer_group="g", topic="t", status="stopped"}', values: 1x10}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", instance="a", consumer_group="g", topic="t"}', values: 400x10}
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", instance="b", consumer_group="g", topic="t"}', values: 401x10}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", instance="a", consumer_group="g", topic="t"}', values: 300x10}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", instance="b", consumer_group="g", topic="t"}', values: 300x10}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname, instance, pod) (ALERTS{alertname=~"Kafka.+", alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStalled"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale"}'}

  - name: clusters of one name in two namespaces stay apart
    interval: 1m
    input_series:
      - {series: 'kfresh_consumer_info{kafka_cluster="c", namespace="staging", consumer_group="g", topic="t"}', values: 1x5}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", namespace="live", consumer_group="g", topic="t"}', values: 1x5}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", namespace="staging", consumer_group="g", topic="t", status="stalled"}', values: 1x5}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (namespace) (ALERTS{alertname="KafkaConsumerStalled"})
        exp_samples: [{value: 1, labels: '{namespace="staging"}'}]

  # A scrape is missed at 7m. kfresh restarts at 10m, finds the gap again at 12m, and sees the stall again at 16m.
  - name: a gap and a stall each fire once across a missed scrape and a restart
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="a"}', values: -9000x6 stale -9000x1 stale 630x49}
      - {series: 'kfresh_shards{kafka_cluster="c", instance="a", kfresh_shard="0"}', values: &scraped 1x6 stale 1x1 stale 1x49}
      - {series: 'kfresh_up{kafka_cluster="c", instance="a"}', values: *scraped}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c", instance="a"}', values: 15x60}
      - {series: 'kfresh_window_seconds{kafka_cluster="c", instance="a"}', values: 300x60}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c", instance="a"}', values: 0+60x60}
      - {series: 'kfresh_topic_check{kafka_cluster="c", instance="a", topic="t", check="sequence_gap"}', values: *scraped}
      - series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", instance="a", topic="t", kind="sequence_gap"}'
        values: _x5 290x1 stale 290x1 stale _ 290x48
      - {series: 'kfresh_consumer_info{kafka_cluster="c", instance="a", consumer_group="g", topic="t"}', values: *scraped}
      - series: 'kfresh_consumer_status{kafka_cluster="c", instance="a", consumer_group="g", topic="t", status="stalled"}'
        values: _x5 1x1 stale 1x1 stale _x5 1x13 stale
      - series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", instance="a", consumer_group="g", topic="t"}'
        values: 0+60x6 stale 480+60x1 stale 660+60x18 0x30
    promql_expr_test:
      # ALERTS_FOR_STATE is the time at which the alert became active: one value means one firing.
      - eval_time: 60m
        expr: max by (alertname) (max_over_time(ALERTS_FOR_STATE{alertname=~"Kafka.+"}[1h]))
        exp_samples:
          - {value: 300, labels: '{alertname="KafkaSequenceGap"}'}
          - {value: 300, labels: '{alertname="KafkaConsumerStalled"}'}
      - {eval_time: 22m, expr: 'ALERTS{alertname="KafkaSequenceGap"}', exp_samples: []}
      - {eval_time: 31m, expr: ALERTS, exp_samples: []}

  - name: the policy's labels and runbook reach the alert, and a hostile name stays text
    interval: 1m
    input_series:
      - series: >-
          kfresh_consumer_info{kafka_cluster="c", consumer_group="a'; $(id) \"}\x15", topic="t",
          owner="search", severity="critical", tier="gold", runbook_url="https://wiki.example.com/search"}
        values: 1x5
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="a''; $(id) \"}\x15", topic="t"}', values: 400x5}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="a''; $(id) \"}\x15", topic="t"}', values: 300x5}
      - {series: 'kfresh_consumer_cause{kafka_cluster="c", consumer_group="a''; $(id) \"}\x15", topic="t", cause="too_slow"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: KafkaConsumerStale
        exp_alerts:
          - exp_labels:
              kafka_cluster: c
              consumer_group: "a'; $(id) \"}\x15"
              topic: t
              owner: search
              severity: critical
              category: freshness
              tier: gold
              runbook_url: https://wiki.example.com/search
            exp_annotations:
              summary: >-
                "a'; $(id) \"}\x15" is behind its freshness objective on t
              description: Its oldest unread record has waited 6m 40s.
              cause: too_slow
              command: kfresh explain -- 'a'"'"'; $(id) "}?'
              runbook_url: https://wiki.example.com/search

  - name: a lag alert names the partition
    interval: 1m
    input_series:
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="g", topic="t", severity="critical"}', values: 1x5}
      - {series: 'kfresh_consumer_max_lag{kafka_cluster="c", consumer_group="g", topic="t"}', values: 1000000x5}
      - {series: 'kfresh_consumer_max_lag_objective{kafka_cluster="c", consumer_group="g", topic="t"}', values: 500x5}
      - {series: 'kfresh_consumer_max_lag_declared{kafka_cluster="c", consumer_group="g", topic="t"}', values: 1x5}
      - {series: 'kfresh_consumer_max_lag_partition{kafka_cluster="c", consumer_group="g", topic="t"}', values: 2x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: KafkaPartitionLagHigh
        exp_alerts:
          - exp_labels: {kafka_cluster: c, consumer_group: g, topic: t, severity: critical, category: freshness, max_lag: declared}
            exp_annotations:
              summary: '"g" is over its lag limit on a partition of t'
              description: Partition 2 is 1000000 offsets behind.
              cause: unknown
              command: kfresh explain -- 'g'
              runbook_url: docs/runbook.md#kafkapartitionlaghigh
