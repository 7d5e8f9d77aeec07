# Every alert on a topic, through one timeline: quiet until 20m, in trouble until 60m, no data until 80m, then recovered.
rule_files: [../kfresh.rules.yml]
tests:
  - name: each topic alert fires for its owner, stays open without data, and resolves on recovery
    interval: 1m
    input_series:
      - {series: 'kfresh_up{kafka_cluster="c"}', values: &always 1x19 1x39 stale _x19 1x20}
      - {series: 'kfresh_shards{kafka_cluster="c", kfresh_shard="0"}', values: *always}
      - {series: 'kfresh_poll_interval_seconds{kafka_cluster="c"}', values: 15x19 15x39 stale _x19 15x20}
      - {series: 'kfresh_last_poll_timestamp_seconds{kafka_cluster="c"}', values: 0+60x59 stale _x19 4800+60x20}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="blocking", check="transaction", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", topic="blocking", consumer_group="g", status="blocked"}', values: &in_trouble _x20 1x39 stale _x19 _x21}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", topic="blocking", consumer_group="g", owner="search", declared="true"}', values: *always}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="blocking-undeclared", check="transaction", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", topic="blocking-undeclared", consumer_group="g", status="blocked"}', values: *in_trouble}
      - {series: 'kfresh_consumer_info{kafka_cluster="c", topic="blocking-undeclared", consumer_group="g", owner="search", declared="false"}', values: *always}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="silent", check="silence", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_topic_silence_seconds{kafka_cluster="c", topic="silent"}', values: 5x19 601x39 stale _x19 5x20}
      - {series: 'kfresh_topic_silence_objective_seconds{kafka_cluster="c", topic="silent"}', values: 600x19 600x39 stale _x19 600x20}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="hot", check="hot_partition", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_hot_partition{kafka_cluster="c", topic="hot", partition="1", cause="hot_key"}', values: *in_trouble}
      - {series: 'kfresh_hot_partition{kafka_cluster="c", topic="hot", partition="7", cause="unknown"}', values: *in_trouble}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="sequence_gap", check="sequence_gap", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="sequence_gap", kind="sequence_gap"}', values: &found _x20 1200+60x39 stale}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="null_key", check="null_key", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="null_key", kind="null_key"}', values: *found}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="blank_key", check="null_key", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="blank_key", kind="blank_key"}', values: *found}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="out_of_order", check="out_of_order", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="out_of_order", kind="out_of_order"}', values: *found}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="duplicate", check="duplicate", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="duplicate", kind="duplicate"}', values: *found}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="key_split", check="key_split", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="key_split", kind="key_split"}', values: *found}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="key_mismatch", check="key_mismatch", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="key_mismatch", kind="key_mismatch"}', values: *found}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="invalid_transition", check="invalid_transition", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="invalid_transition", kind="invalid_transition"}', values: *found}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="open-gap", check="sequence_gap", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_sequence_open_gaps{kafka_cluster="c", topic="open-gap"}', values: 0x19 1x39 stale _x19 0x20}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="resized", check="partition_count", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_topic_partitions{kafka_cluster="c", topic="resized", pod="old"}', values: 3x54 stale}
      - {series: 'kfresh_topic_partitions{kafka_cluster="c", topic="resized", pod="new"}', values: _x55 6x4 stale _x19 6x20}

      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="drifted", check="policy", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_policy_violation{kafka_cluster="c", topic="drifted", rule="partition_count"}', values: *in_trouble}

      # A finding alerts only where its check is on.
      - {series: 'kfresh_topic_check{kafka_cluster="c", topic="logs", check="sequence_gap", owner="orders", severity="critical"}', values: *always}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="logs", kind="null_key"}', values: *found}
      - {series: 'kfresh_last_finding_timestamp_seconds{kafka_cluster="c", topic="logs", kind="duplicate"}', values: *found}
    promql_expr_test:
      - eval_time: 19m
        expr: &firing count by (alertname, topic, owner, severity, category) (ALERTS{alertname=~"Kafka.+", alertstate="firing"})
        exp_samples: []
      - eval_time: 59m
        expr: *firing
        exp_samples: &all
          - {value: 1, labels: '{alertname="KafkaTransactionBlocking", topic="blocking", owner="orders", severity="critical", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaTransactionBlocking", topic="blocking-undeclared", owner="orders", severity="warning", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaTopicSilent", topic="silent", owner="orders", severity="critical", category="freshness"}'}
          - {value: 1, labels: '{alertname="KafkaHotPartition", topic="hot", owner="orders", severity="warning", category="capacity"}'}
          - {value: 1, labels: '{alertname="KafkaSequenceGap", topic="sequence_gap", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaNullKeys", topic="null_key", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaNullKeys", topic="blank_key", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaOutOfOrder", topic="out_of_order", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaDuplicateEvents", topic="duplicate", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaKeySplit", topic="key_split", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaKeyMismatch", topic="key_mismatch", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaInvalidTransition", topic="invalid_transition", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaSequenceGap", topic="open-gap", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaPartitionCountChanged", topic="resized", owner="orders", severity="critical", category="correctness"}'}
          - {value: 1, labels: '{alertname="KafkaPolicyViolation", topic="drifted", owner="orders", severity="critical", category="correctness"}'}
      - {eval_time: 79m, expr: *firing, exp_samples: *all}
      - {eval_time: 100m, expr: *firing, exp_samples: []}
