# Routing for kfresh's alerts. To add a team, copy the route and the two receivers of `search`.
route:
  receiver: platform-tickets
  group_by: [namespace, kafka_cluster, owner, consumer_group]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: ['severity="info"']
      receiver: nobody

    # The platform gets one notification per cluster, regardless of how many groups are affected.
    - matchers: ['category=~"monitor|broker"']
      group_by: [namespace, kafka_cluster]
      routes:
        - matchers: ['severity="critical"']
          receiver: platform-pager

    - matchers: ['owner="case-platform"']
      receiver: case-platform-tickets
      routes:
        - matchers: ['severity="critical"']
          receiver: case-platform-pager
        - &slow_reminders
          matchers: ['category="capacity"']
          repeat_interval: 24h

    - matchers: ['owner="search"']
      receiver: search-tickets
      routes:
        - matchers: ['severity="critical"']
          receiver: search-pager
        - *slow_reminders

    # Add owners here. The first matching route applies, so an owner listed after the next route is never paged.

    # The fallback route for pages whose owner has no route.
    - matchers: ['severity="critical"']
      receiver: platform-pager
    - *slow_reminders

# These deliver nothing until you give them an integration: pagerduty_configs, slack_configs, webhook_configs...
receivers:
  - name: nobody
  - name: platform-pager
  - name: platform-tickets
  - name: case-platform-pager
  - name: case-platform-tickets
  - name: search-pager
  - name: search-tickets

# A root-cause alert inhibits its symptom alerts, but a warning never inhibits a page.
# The groups that an unavailable partition or an open transaction delays are excluded by the rules instead.
inhibit_rules:
  # KafkaConsumerStale can be more severe than the stall, if the group is blamed for a pipeline.
  - source_matchers: ['alertname="KafkaConsumerStalled"', 'preceded_by=""']
    target_matchers: ['alertname="KafkaConsumerStale"']
    equal: [namespace, kafka_cluster, consumer_group, topic, severity]
  # Otherwise, within one group or topic the source is never less severe than its targets.
  - source_matchers: ['alertname="KafkaConsumerStalled"', 'preceded_by=""']
    target_matchers: ['alertname="KafkaPartitionLagHigh"']
    equal: &group [namespace, kafka_cluster, consumer_group, topic]
  - source_matchers: ['alertname="KafkaConsumerStale"']
    target_matchers: ['alertname="KafkaPartitionLagHigh"']
    equal: *group
  - source_matchers: ['alertname="KafkaConsumerStale"']
    target_matchers: ['alertname="KafkaConsumerStalled"', 'preceded_by="KafkaConsumerStale"']
    equal: *group
  - source_matchers: ['alertname=~"KafkaNullKeys|KafkaKeyMismatch"']
    target_matchers: ['alertname="KafkaKeySplit"']
    equal: [namespace, kafka_cluster, topic, severity]

  - source_matchers: ['alertname="KfreshDown"']
    target_matchers: ['alertname=~"KfreshBlind|KfreshDegraded"']
    equal: [namespace, kafka_cluster]
