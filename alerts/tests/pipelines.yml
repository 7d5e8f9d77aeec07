# The stage that is blamed for a pipeline alerts in place of the stages that it delays.
rule_files: [../kfresh.rules.yml]
tests:
  - name: a blamed stage within its own objective alerts at the severity of the blame, and the sink does not
    interval: 1m
    input_series:
      - series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="first", topic="a", owner="one", severity="warning"}'
        values: 1x10
      - series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="sink", topic="b", owner="two", severity="critical"}'
        values: 1x10
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="first", topic="a"}', values: 200x10}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="first", topic="a"}', values: 3600x10}
      - {series: 'kfresh_consumer_cause{kafka_cluster="c", consumer_group="first", topic="a", cause="too_slow"}', values: 1x10}
      - series: 'kfresh_consumer_end_to_end_blame_seconds{kafka_cluster="c", instance="a", consumer_group="first", topic="a", severity="critical"}'
        values: 300x5 stale
      - series: 'kfresh_consumer_end_to_end_blame_seconds{kafka_cluster="c", instance="b", consumer_group="first", topic="a", severity="critical"}'
        values: 299x5 stale
      - {series: 'kfresh_consumer_max_lag_seconds{kafka_cluster="c", consumer_group="sink", topic="b"}', values: 100x5 0x5}
      - {series: 'kfresh_consumer_freshness_objective_seconds{kafka_cluster="c", consumer_group="sink", topic="b"}', values: 60x10}
      - {series: 'kfresh_consumer_external_cause{kafka_cluster="c", consumer_group="sink", topic="b"}', values: 1x5 stale}
    alert_rule_test:
      - eval_time: 5m
        alertname: KafkaConsumerStale
        exp_alerts:
          - exp_labels: {kafka_cluster: c, consumer_group: first, topic: a, owner: one, severity: critical, category: freshness}
            exp_annotations:
              summary: '"first" is delaying its pipeline on a'
              description: It is the stage to blame for data that is 5m 0s old, past an endToEndFreshness objective.
              cause: too_slow
              command: kfresh explain -- 'first'
              runbook_url: docs/runbook.md#kafkaconsumerstale
      - {eval_time: 9m, alertname: KafkaConsumerStale, exp_alerts: []}

  - name: a blamed stage with an external cause does not alert
    interval: 1m
    input_series:
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="first", topic="a", severity="critical"}', values: 1x5}
      - series: 'kfresh_consumer_end_to_end_blame_seconds{kafka_cluster="c", consumer_group="first", topic="a", severity="critical"}'
        values: 300x5
      - {series: 'kfresh_consumer_external_cause{kafka_cluster="c", consumer_group="first", topic="a"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: KafkaConsumerStale, exp_alerts: []}

  # The stage recovers at 5m, and its backlog takes until 20m to pass the later stages.
  - name: a stall and the blame for its backlog are one incident
    interval: 1m
    input_series:
      - {series: 'kfresh_consumer_info{kafka_cluster="c", consumer_group="first", topic="a", severity="critical"}', values: 1x30}
      - {series: 'kfresh_consumer_status{kafka_cluster="c", consumer_group="first", topic="a", status="stopped"}', values: 1x4 stale}
      - series: 'kfresh_consumer_end_to_end_blame_seconds{kafka_cluster="c", consumer_group="first", topic="a", severity="critical"}'
        values: _x2 900x17 stale
    promql_expr_test:
      - eval_time: 19m
        expr: count by (alertname, preceded_by) (ALERTS{alertname=~"Kafka.+", alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="KafkaConsumerStalled"}'}
          - {value: 1, labels: '{alertname="KafkaConsumerStale"}'}
      - {eval_time: 25m, expr: 'ALERTS{alertname=~"Kafka.+"}', exp_samples: []}
