# Values for the prometheus-adapter chart. In the adapter's own config file, this list is `externalRules`.
rules:
  external:
    - seriesQuery: kfresh_consumer_desired_members
      resources:
        # The `namespace` label is kfresh's, and not the consumer's.
        namespaced: false
      # The autoscaler sums the results, so `max` merges kfresh's replicas, after `and` drops those whose
      # polls have stopped.
      metricsQuery: |
        max(
          <<.Series>>{<<.LabelMatchers>>}
          and ignoring (consumer_group)
          time() - kfresh_last_poll_timestamp_seconds < 3 * kfresh_poll_interval_seconds + 90
        )
