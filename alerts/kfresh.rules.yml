# Owners, severities, objectives and extra labels all arrive as metrics, from the policy.
# docs/alerts.md explains the patterns; docs/runbook.md has a section for each alert.
groups:
  # One group, because the alerts must see what the recording rules wrote in the same evaluation.
  - name: kfresh
    rules:
      # ---- Who to tell. These go on the left of each join, so the policy's own labels pass through.
      # `without` drops what differs between replicas; topk picks one while they disagree on the owner.
      - record: kfresh:consumer_info
        expr: |
          topk by (namespace, kafka_cluster, consumer_group, topic) (1,
            max without (job, instance, pod, container, endpoint, service, node) (
              kfresh_consumer_info or kfresh_consumer_group_info))

      - record: kfresh:topic_check
        expr: |
          topk by (namespace, kafka_cluster, topic, check) (1,
            max without (job, instance, pod, container, endpoint, service, node) (kfresh_topic_check))

      # ---- Findings. Seconds since the latest one; the range carries its time over a restart.
      - record: kfresh:finding_age_seconds
        expr: |
          time() - max by (namespace, kafka_cluster, consumer_group, topic, kind) (
            max_over_time(kfresh_last_finding_timestamp_seconds[15m])) < 900

      - record: kfresh:topic_finding
        expr: |
          kfresh:topic_check and on (namespace, kafka_cluster, topic, check)
          label_replace(
            label_replace(kfresh:finding_age_seconds{consumer_group=""}, "check", "$1", "kind", "(.+)"),
            "check", "null_key", "kind", "blank_key")

      # ---- What kfresh can see.
      # A cluster that vanishes is still expected for a day, unless its instance now serves another.
      - record: kfresh:shards_expected
        expr: |
          max by (namespace, kafka_cluster) (kfresh_shards)
          or max by (namespace, kafka_cluster) (
            last_over_time(kfresh_shards[1d]) unless on (namespace, job, instance) kfresh_shards)

      - record: kfresh:replica_current
        expr: |
          kfresh_up == 1
          and timestamp(kfresh_last_poll_timestamp_seconds) - kfresh_last_poll_timestamp_seconds
            < 3 * kfresh_poll_interval_seconds + 30

      - record: kfresh:shards_blind
        expr: |
          kfresh:shards_expected - (
            count by (namespace, kafka_cluster) (max by (namespace, kafka_cluster, kfresh_shard) (
              kfresh_shards and ignoring (kfresh_shard) kfresh:replica_current))
            or 0 * kfresh:shards_expected
          ) > 0

      # How long the youngest shard has been watched by its oldest replica.
      - record: kfresh:watched_seconds
        expr: |
          min by (namespace, kafka_cluster) (max by (namespace, kafka_cluster, kfresh_shard) (
            0 * kfresh_shards + on (namespace, job, instance) group_left () (time() - process_start_time_seconds)))

      # 0 where some replica has the whole picture of a group or topic, above 0 where none has.
      - record: kfresh:unmeasured
        expr: |
          min by (namespace, kafka_cluster, consumer_group, topic) (
            kfresh_consumer_unmeasured_partitions
            or (1 + 0 * kfresh_topic_silence_objective_seconds unless kfresh_topic_silence_seconds)
            or 0 * kfresh_topic_partitions)

      # A restarted kfresh needs time to see a stall again. Until then the old record is the evidence.
      - record: kfresh:waiting_since_before_restart
        expr: |
          max by (namespace, kafka_cluster, consumer_group, topic) (
            kfresh_consumer_max_lag_seconds unless ignoring (status) kfresh_consumer_status{status="catching_up"})
          > on (namespace, kafka_cluster) group_left () (kfresh:watched_seconds < 3600)

      # ---- Whose incident it is.
      # Another team's alert covers these groups. One replica suffices: a restarted one missed the outage.
      - record: kfresh:external_cause
        expr: max by (namespace, kafka_cluster, consumer_group, topic) (kfresh_consumer_external_cause)

      # The stages that make a pipeline late, at the severity of the groups that they delay.
      - record: kfresh:blamed_stage
        expr: |
          kfresh:consumer_info * on (namespace, kafka_cluster, consumer_group, topic) group_left (severity)
            topk by (namespace, kafka_cluster, consumer_group, topic) (1, kfresh_consumer_end_to_end_blame_seconds)
          unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:external_cause

      - record: kfresh:topic_unavailable
        expr: |
          max by (namespace, kafka_cluster, topic) (
            sum without (reason) (kfresh_topic_unavailable_partitions) >= kfresh_topic_partitions)

      # A stall counts unless an older replica, which has observed more commit intervals, sees progress.
      - record: kfresh:replica_start_time
        expr: |
          group by (namespace, job, instance, kafka_cluster) (kfresh_up)
          * on (namespace, job, instance) group_left () max by (namespace, job, instance) (
            process_start_time_seconds and on (namespace, job, instance) kfresh_up)

      - record: kfresh:stalled
        expr: |
          max by (namespace, kafka_cluster, consumer_group, topic) (kfresh_consumer_status{status=~"stalled|stopped"})
          unless (
            min by (namespace, kafka_cluster, consumer_group, topic) (
              kfresh_consumer_status{status=~"ok|catching_up|falling_behind"}
              * on (namespace, job, instance, kafka_cluster) group_left () (
                kfresh:replica_start_time and on (namespace, job, instance, kafka_cluster) kfresh:replica_current))
            < min by (namespace, kafka_cluster, consumer_group, topic) (
              kfresh_consumer_status{status=~"stalled|stopped"}
              * on (namespace, job, instance, kafka_cluster) group_left () kfresh:replica_start_time))

      # ---- Going blind resolves nothing. Each alert is `condition or held`, and its value is -1 while held.
      # `keep_firing_for: 1s` spans one evaluation, in case a scrape lands between these rules and the alert.
      - record: kfresh:firing
        expr: -max without (alertstate) (ALERTS{alertname=~"Kafka.+|Kfresh.+", alertstate="firing", kafka_cluster!=""})

      # The last three arms: an external cause hides a recovery; an abandoned group has no info series;
      # and a stall lasts until its backlog has drained, or the alerts that it inhibits would notify.
      - record: kfresh:held
        expr: |
          (kfresh:firing and on (namespace, kafka_cluster, consumer_group, topic) kfresh:unmeasured > 0)
          or (kfresh:firing and on (namespace, kafka_cluster) kfresh:shards_blind
            unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:unmeasured == 0)
          or (kfresh:firing{alertname="KafkaConsumerStalled"}
            and on (namespace, kafka_cluster, consumer_group, topic) kfresh:waiting_since_before_restart)
          or (kfresh:firing{alertname="KafkaTransactionBlocking"}
            and on (namespace, kafka_cluster, topic) kfresh:waiting_since_before_restart)
          or (kfresh:firing{alertname=~"Kafka(TopicSilent|HotPartition|RetentionRisk|SequenceGap|NullKeys)"}
            and on (namespace, kafka_cluster)
            kfresh:watched_seconds < 2 * max by (namespace, kafka_cluster) (kfresh_window_seconds))
          or (kfresh:firing{alertname=~"KafkaConsumerStale|KafkaConsumerStalled|KafkaPartitionLagHigh"}
            and on (namespace, kafka_cluster, consumer_group, topic) kfresh:external_cause)
          or (kfresh:firing{alertname=~"Kafka(ConsumerStale|ConsumerStalled|PartitionLagHigh|RetentionRisk|CommitAheadOfLog)"}
            and on (namespace, kafka_cluster, consumer_group, topic) kfresh_consumer_status
            unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:consumer_info)
          or (kfresh:firing{alertname="KafkaConsumerStalled", preceded_by=""}
            and on (namespace, kafka_cluster, consumer_group, topic)
              ALERTS{alertname=~"KafkaConsumerStale|KafkaPartitionLagHigh", max_lag!="default"}
            and on (namespace, kafka_cluster, consumer_group, topic)
              (max_over_time(kfresh_consumer_status{status=~"stalled|stopped|catching_up"}[5m]) or kfresh:blamed_stage))

      # ---- Broker. `for` outlasts a leader election, a topic's creation and one broker's restart.
      - alert: KafkaPartitionUnavailable
        expr: |
          max by (namespace, kafka_cluster) (kfresh_unavailable_partitions) > 0
          or on (namespace, kafka_cluster) kfresh:held{alertname="KafkaPartitionUnavailable"}
        for: 2m
        keep_firing_for: 1m
        labels: {category: broker, severity: critical, owner: unowned}
        annotations:
          summary: Partitions are unavailable on cluster {{ $labels.kafka_cluster }}
          description: >-
            {{ if lt $value 0.0 }}Still open: kfresh cannot confirm a recovery.{{ else -}}
            {{ range printf "topk(10, max by (topic, reason) (kfresh_topic_unavailable_partitions{namespace=%q,kafka_cluster=%q}))"
            $labels.namespace $labels.kafka_cluster | query | sortByLabel "topic" -}}
            {{ .Labels.topic }}: {{ printf "%.0f" .Value }}
            {{ if eq .Labels.reason "no_leader" }}without a leader{{ else }}under min.insync.replicas{{ end }}. {{ end -}}
            The owners of the affected groups are not paged.{{ end }}
          runbook_url: docs/runbook.md#kafkapartitionunavailable

      - alert: KafkaLogTruncated
        expr: |
          max by (namespace, kafka_cluster, topic) (kfresh:finding_age_seconds{kind="truncation"})
        labels: {category: broker, severity: warning, owner: unowned}
        annotations:
          summary: Records of {{ $labels.topic }} were lost in a leader change
          description: Consumers may have read them, and may miss the new records that reuse their offsets.
          runbook_url: docs/runbook.md#kafkalogtruncated

      # ---- Freshness
      - alert: KafkaConsumerStale
        expr: |
          kfresh:blamed_stage or on (namespace, kafka_cluster, consumer_group, topic)
          kfresh:consumer_info * on (namespace, kafka_cluster, consumer_group, topic) group_left ()
            max by (namespace, kafka_cluster, consumer_group, topic) (
              kfresh_consumer_max_lag_seconds > kfresh_consumer_freshness_objective_seconds
              unless kfresh_consumer_staleness_in_doubt)
          unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:external_cause
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaConsumerStale"}
        for: 1m
        keep_firing_for: 1s
        labels: {category: freshness}
        annotations:
          summary: >-
            {{ printf "%q" $labels.consumer_group }} is
            {{ if printf "kfresh_consumer_end_to_end_blame_seconds{namespace=%q,kafka_cluster=%q,consumer_group=%q,topic=%q}"
            $labels.namespace $labels.kafka_cluster $labels.consumer_group $labels.topic | query -}}
            delaying its pipeline{{ else }}behind its freshness objective{{ end }} on {{ $labels.topic }}
          description: >-
            {{ if lt $value 0.0 }}Still open: kfresh cannot confirm a recovery.{{ else if
            printf "kfresh_consumer_end_to_end_blame_seconds{namespace=%q,kafka_cluster=%q,consumer_group=%q,topic=%q}"
            $labels.namespace $labels.kafka_cluster $labels.consumer_group $labels.topic | query -}}
            It is the stage to blame for data that is {{ humanizeDuration $value }} old, past an endToEndFreshness objective.
            {{- else -}}
            Its oldest unread record has waited {{ humanizeDuration $value }}.{{ end }}
          cause: &cause >-
            {{ with printf "topk(1, kfresh_consumer_cause{namespace=%q,kafka_cluster=%q,consumer_group=%q,topic=%q})"
            $labels.namespace $labels.kafka_cluster $labels.consumer_group $labels.topic | query -}}
            {{ first . | label "cause" }}{{ else }}unknown{{ end }}
          # Anyone who can join a group chooses its name, and this line gets pasted into a shell.
          command: &explain >-
            kfresh explain -- '{{ $labels.consumer_group | reReplaceAll "\\p{Cc}" "?" | reReplaceAll "'" "'\"'\"'" }}'
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaconsumerstale" }}'

      - alert: KafkaPartitionLagHigh
        expr: |
          kfresh:consumer_info * on (namespace, kafka_cluster, consumer_group, topic) group_left ()
            max by (namespace, kafka_cluster, consumer_group, topic) (
              kfresh_consumer_max_lag > kfresh_consumer_max_lag_objective and kfresh_consumer_max_lag_declared)
          unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:external_cause
          or on (namespace, kafka_cluster, consumer_group, topic)
            kfresh:held{alertname="KafkaPartitionLagHigh", max_lag="declared"}
        for: 1m
        keep_firing_for: 1s
        labels: {category: freshness, max_lag: declared}
        annotations: &lag_high
          summary: '{{ printf "%q" $labels.consumer_group }} is over its lag limit on a partition of {{ $labels.topic }}'
          description: >-
            {{ if lt $value 0.0 }}Still open: kfresh cannot confirm a recovery.{{ else -}}
            {{ with printf "max(kfresh_consumer_max_lag_partition{namespace=%q,kafka_cluster=%q,consumer_group=%q,topic=%q})"
            $labels.namespace $labels.kafka_cluster $labels.consumer_group $labels.topic | query -}}
            Partition {{ first . | value }}{{ else }}One partition{{ end }} is {{ printf "%.0f" $value }} offsets behind.{{ end }}
          cause: *cause
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkapartitionlaghigh" }}'

      # The default limit knows nothing of the topic's volume, so it waits a window and never pages.
      - alert: KafkaPartitionLagHigh
        expr: |
          kfresh:consumer_info * on (namespace, kafka_cluster, consumer_group, topic) group_left ()
            max by (namespace, kafka_cluster, consumer_group, topic) (
              kfresh_consumer_max_lag > kfresh_consumer_max_lag_objective unless kfresh_consumer_max_lag_declared)
          unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:external_cause
          or on (namespace, kafka_cluster, consumer_group, topic)
            kfresh:held{alertname="KafkaPartitionLagHigh", max_lag="default"}
        for: 5m
        keep_firing_for: 1s
        labels:
          category: freshness
          max_lag: default
          severity: &never_pages '{{ if eq $labels.severity "info" }}info{{ else }}warning{{ end }}'
        annotations: *lag_high

      # `preceded_by` marks a stall whose owner KafkaConsumerStale has already notified. It is set when the
      # alert starts and never changes, since another label set would be another alert.
      - alert: KafkaConsumerStalled
        expr: |
          label_replace(kfresh:consumer_info, "preceded_by", "KafkaConsumerStale", "", "")
            and on (namespace, kafka_cluster, consumer_group, topic) (kfresh:stalled unless kfresh:external_cause)
            and on (namespace, kafka_cluster, consumer_group, topic) (
              kfresh:firing{alertname="KafkaConsumerStalled", preceded_by!=""}
              or kfresh:firing{alertname="KafkaConsumerStale"}
                unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:firing{alertname="KafkaConsumerStalled"})
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:consumer_info
            and on (namespace, kafka_cluster, consumer_group, topic) (kfresh:stalled unless kfresh:external_cause)
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaConsumerStalled"}
        keep_firing_for: 1s
        labels: {category: freshness}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} has stopped committing on {{ $labels.topic }}'
          description: >-
            {{ if lt $value 0.0 }}Still open: kfresh cannot confirm a recovery.{{ else -}}
            Records are waiting on at least one partition whose commit does not move.{{ end }}
          cause: *cause
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaconsumerstalled" }}'

      - alert: KafkaConsumerMissing
        expr: |
          kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic)
            kfresh_consumer_status{status="missing"}
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaConsumerMissing"}
        for: 2m
        keep_firing_for: 1s
        labels: {category: freshness}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} is missing{{ with $labels.topic }} from {{ . }}{{ end }}'
          description: The policy expects this group, but it never started or its offsets have expired.
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaconsumermissing" }}'

      # Goes to the topic's owner in place of the blocked groups' own alerts, so it pages if one of those would.
      # Otherwise it has the topic's severity, and at most warns unless a declared group is blocked.
      - alert: KafkaTransactionBlocking
        expr: |
          label_replace(kfresh:topic_check{check="transaction"}, "severity", "critical", "", "")
            and on (namespace, kafka_cluster, topic) (
              (kfresh:consumer_info{severity="critical"} or kfresh_consumer_end_to_end_blame_seconds{severity="critical"})
              and on (namespace, kafka_cluster, consumer_group, topic) kfresh_consumer_status{status="blocked"})
          or on (namespace, kafka_cluster, topic) kfresh:topic_check{check="transaction"} and on (namespace, kafka_cluster, topic) (
            kfresh:consumer_info{declared="true"} and on (namespace, kafka_cluster, consumer_group, topic)
              kfresh_consumer_status{status="blocked"})
          or on (namespace, kafka_cluster, topic)
            label_replace(kfresh:topic_check{check="transaction"}, "severity", "warning", "severity", "critical")
            and on (namespace, kafka_cluster, topic) (
              kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic)
                kfresh_consumer_status{status="blocked"})
          or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaTransactionBlocking"}
        for: 1m
        keep_firing_for: 1s
        labels: {category: freshness}
        annotations:
          summary: An open transaction is blocking the readers of {{ $labels.topic }}
          description: A producer has neither committed nor aborted, and read_committed consumers cannot pass its records.
          # The producer chooses its transactional id, so it is quoted. Sorting makes duplicates adjacent.
          producer: >-
            {{ $previous := "" }}{{ range printf "topk(20, kfresh_blocking_transaction_info{namespace=%q,kafka_cluster=%q,topic=%q})"
            $labels.namespace $labels.kafka_cluster $labels.topic | query | sortByLabel "producer_id" -}}
            {{ if ne .Labels.producer_id $previous }}{{ if $previous }}, {{ end }}{{ $previous = .Labels.producer_id -}}
            producer id {{ $previous }}{{ with .Labels.transactional_id }} (transactional id {{ printf "%q" . }}){{ end -}}
            {{ end }}{{ end }}{{ if not $previous }}unknown{{ end }}
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkatransactionblocking" }}'

      - alert: KafkaTopicSilent
        expr: |
          kfresh:topic_check{check="silence"} * on (namespace, kafka_cluster, topic) group_left ()
            max by (namespace, kafka_cluster, topic) (kfresh_topic_silence_seconds > kfresh_topic_silence_objective_seconds)
          unless on (namespace, kafka_cluster, topic) (
            max_over_time(kfresh:topic_unavailable[2m])
            unless on (namespace, kafka_cluster, topic) kfresh:firing{alertname="KafkaTopicSilent"})
          or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaTopicSilent"}
        keep_firing_for: 1s
        labels: {category: freshness}
        annotations:
          summary: Nothing is being written to {{ $labels.topic }}
          description: >-
            {{ if lt $value 0.0 }}Still open: kfresh cannot confirm a recovery.{{ else -}}
            The last record arrived {{ humanizeDuration $value }} ago. Its consumers look fresh and are not.{{ end }}
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkatopicsilent" }}'

      # ---- Capacity
      - alert: KafkaHotPartition
        expr: |
          kfresh:topic_check{check="hot_partition"} and on (namespace, kafka_cluster, topic) kfresh_hot_partition == 1
          or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaHotPartition"}
        for: 5m
        keep_firing_for: 1s
        labels: {category: capacity, severity: *never_pages}
        annotations:
          summary: Traffic on {{ $labels.topic }} is skewed
          description: >-
            {{ range printf "topk(5, max by (partition, cause) (kfresh_hot_partition{namespace=%q,kafka_cluster=%q,topic=%q}))"
            $labels.namespace $labels.kafka_cluster $labels.topic | query | sortByLabel "partition" -}}
            Partition {{ .Labels.partition }} is hot ({{ .Labels.cause }}). {{ end -}}
            Only one consumer of a group can read a partition.
          command: &keys kfresh keys -- '{{ $labels.topic }}'
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkahotpartition" }}'

      - alert: KafkaRetentionRisk
        expr: |
          kfresh:consumer_info * on (namespace, kafka_cluster, consumer_group, topic) group_left ()
            min by (namespace, kafka_cluster, consumer_group, topic) (kfresh_consumer_retention_headroom_seconds < 3600)
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaRetentionRisk"}
        for: 2m
        keep_firing_for: 1s
        labels: {category: capacity}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} is about to lose unread records of {{ $labels.topic }}'
          description: >-
            {{ if lt $value 0.0 }}Still open: kfresh cannot confirm a recovery.{{ else -}}
            Retention may delete them in {{ humanizeDuration $value }}.{{ end }}
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaretentionrisk" }}'

      # `for` outlasts the range, so that one rolling deployment is no storm.
      - alert: KafkaRebalanceStorm
        expr: |
          kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic)
            increase(kfresh_consumer_rebalances_total[10m]) >= 5
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaRebalanceStorm"}
        for: 15m
        keep_firing_for: 1s
        labels: {category: capacity, severity: *never_pages}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} keeps rebalancing on {{ $labels.topic }}'
          description: Its assignment has been changing every two minutes or faster for a quarter of an hour.
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkarebalancestorm" }}'

      - alert: KafkaIdleConsumers
        expr: |
          kfresh:consumer_info{topic=""} and on (namespace, kafka_cluster, consumer_group) kfresh_consumer_idle_members > 0
          or on (namespace, kafka_cluster, consumer_group) kfresh:held{alertname="KafkaIdleConsumers"}
        for: 30m
        keep_firing_for: 1s
        labels: {category: capacity, severity: *never_pages}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} has members with nothing to read'
          description: Some members hold no partition, so adding more will not make it faster.
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaidleconsumers" }}'

      # ---- Correctness. No `for`: the first occurrence counts.
      - alert: KafkaSequenceGap
        expr: |
          kfresh:topic_finding{check="sequence_gap"}
          or kfresh:topic_check{check="sequence_gap"} and on (namespace, kafka_cluster, topic) kfresh_sequence_open_gaps > 0
          or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaSequenceGap"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: An entity on {{ $labels.topic }} skipped a version
          description: An event was lost or is late, so whatever is built from this topic may be wrong for that entity.
          command: &audit kfresh audit --since 1h -- '{{ $labels.topic }}'
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkasequencegap" }}'

      - alert: KafkaNullKeys
        expr: kfresh:topic_finding{check="null_key"} or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaNullKeys"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: Records without a key are arriving on {{ $labels.topic }}
          description: A null or blank key does not take a record to its entity's partition, so its order is not kept.
          command: *keys
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkanullkeys" }}'

      - alert: KafkaOutOfOrder
        expr: kfresh:topic_finding{check="out_of_order"} or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaOutOfOrder"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: Events on {{ $labels.topic }} were written out of order
          description: An entity's older version follows a newer one in the log, and may overwrite it downstream.
          command: *audit
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaoutoforder" }}'

      - alert: KafkaDuplicateEvents
        expr: kfresh:topic_finding{check="duplicate"} or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaDuplicateEvents"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: An event on {{ $labels.topic }} was written twice
          description: The same version of an entity appears again, and the policy asks to be told.
          command: *audit
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaduplicateevents" }}'

      - alert: KafkaKeySplit
        expr: kfresh:topic_finding{check="key_split"} or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaKeySplit"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: An entity on {{ $labels.topic }} is on more than one partition
          description: Kafka keeps order only within a partition, so its events can be handled in any order.
          command: *keys
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkakeysplit" }}'

      - alert: KafkaKeyMismatch
        expr: kfresh:topic_finding{check="key_mismatch"} or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaKeyMismatch"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: Records on {{ $labels.topic }} have the wrong key
          description: The record key differs from the entity id that the policy names in the payload.
          command: *audit
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkakeymismatch" }}'

      - alert: KafkaInvalidTransition
        expr: kfresh:topic_finding{check="invalid_transition"} or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaInvalidTransition"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: An entity on {{ $labels.topic }} broke its lifecycle
          description: One event type followed another that the policy's transitions do not allow it to follow.
          command: *audit
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkainvalidtransition" }}'

      # Across instances and time, since changes() misses a resize that coincides with a new pod.
      - alert: KafkaPartitionCountChanged
        expr: |
          kfresh:topic_check{check="partition_count"} and on (namespace, kafka_cluster, topic)
            max by (namespace, kafka_cluster, topic) (max_over_time(kfresh_topic_partitions[15m]))
            != min by (namespace, kafka_cluster, topic) (min_over_time(kfresh_topic_partitions[15m]))
          or on (namespace, kafka_cluster, topic) kfresh:held{alertname="KafkaPartitionCountChanged"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: The partition count of {{ $labels.topic }} changed
          description: If it has keys, they have moved, so a group with older records still unread can see an entity out of order.
          command: *keys
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkapartitioncountchanged" }}'

      # On a retry topic that groups share, the record may be another group's: that only warns.
      - alert: KafkaOrderedConsumerDiverting
        expr: |
          kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic)
            kfresh:finding_age_seconds{kind="diversion"}
          or on (namespace, kafka_cluster, consumer_group, topic)
            label_replace(kfresh:consumer_info, "severity", "warning", "severity", "critical")
            and on (namespace, kafka_cluster, consumer_group, topic) kfresh:finding_age_seconds{kind="shared_diversion"}
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaOrderedConsumerDiverting"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} needs order but is setting records of {{ $labels.topic }} aside'
          description: A record reached its retry or dead-letter topic, so later events of that entity can overtake it.
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaorderedconsumerdiverting" }}'

      - alert: KafkaUnreadDataExpired
        expr: |
          kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic)
            kfresh:finding_age_seconds{kind="expired"}
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaUnreadDataExpired"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} has lost records of {{ $labels.topic }}'
          description: They were deleted from the log before the group committed them.
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaunreaddataexpired" }}'

      - alert: KafkaOffsetRewound
        expr: |
          kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic)
            kfresh:finding_age_seconds{kind="rewind"}
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaOffsetRewound"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} went back on {{ $labels.topic }}'
          description: A commit moved backwards, so records are being handled a second time.
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkaoffsetrewound" }}'

      - alert: KafkaCommitAheadOfLog
        expr: |
          kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic) kfresh_consumer_ahead_of_log > 0
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaCommitAheadOfLog"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} has committed past the end of {{ $labels.topic }}'
          description: It shows no lag, yet will miss records or fall back to auto.offset.reset when it next starts.
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkacommitaheadoflog" }}'

      # A consumer's violation goes to the consumer's owner, any other to the topic's.
      - alert: KafkaPolicyViolation
        expr: |
          kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic) kfresh_policy_violation
          or kfresh:topic_check{check="policy"} and on (namespace, kafka_cluster, topic) (
            kfresh_policy_violation unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:consumer_info)
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaPolicyViolation"}
        keep_firing_for: 1s
        labels: {category: correctness}
        annotations:
          summary: >-
            {{ with $labels.consumer_group }}{{ printf "%q" . }}{{ else }}{{ $labels.topic }}{{ end }} breaks the policy
          description: >-
            {{ range printf "max by (rule) (kfresh_policy_violation{namespace=%q,kafka_cluster=%q,consumer_group=%q,topic=%q})"
            $labels.namespace $labels.kafka_cluster $labels.consumer_group $labels.topic | query | sortByLabel "rule" -}}
            Rule {{ .Labels.rule }} is broken. {{ end -}}
            Change the cluster or the policy so that they agree.
          command: kfresh check
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkapolicyviolation" }}'

      # ---- Monitor
      # The last two arms cover a kfresh that Prometheus has never reached, or not for a day.
      - alert: KfreshDown
        expr: |
          kfresh:shards_expected unless on (namespace, kafka_cluster) kfresh_shards
          or max by (namespace) (up{job=~".*kfresh.*"}) == 0 unless on (namespace) kfresh:shards_expected
          or absent(up{job=~".*kfresh.*"}) unless on () kfresh:shards_expected
        for: 2m
        labels: {category: monitor, severity: critical, owner: unowned}
        annotations:
          summary: No kfresh is answering{{ with $labels.kafka_cluster }} for cluster {{ . }}{{ end }}
          description: No new Kafka alert can fire. Those already firing stay open.
          runbook_url: docs/runbook.md#kfreshdown

      - alert: KfreshBlind
        expr: |
          kfresh:shards_blind and on (namespace, kafka_cluster) kfresh_shards
          or (
            kfresh:consumer_info{declared="true"}
            and on (namespace, kafka_cluster, consumer_group, topic) kfresh:unmeasured > 0
            unless on (namespace, kafka_cluster, consumer_group, topic) kfresh_consumer_status{status="missing"}
            unless on (namespace, kafka_cluster, consumer_group, topic) kfresh:external_cause
            unless on (namespace, kafka_cluster) kfresh:shards_blind)
          or on (namespace, kafka_cluster, consumer_group, topic)
            kfresh:held{alertname="KfreshBlind"} and on (namespace, kafka_cluster, consumer_group, topic) kfresh:external_cause
          or on (namespace, kafka_cluster, consumer_group, topic)
            kfresh:held{alertname="KfreshBlind"} and on (namespace, kafka_cluster) kfresh:shards_blind
        for: 2m
        keep_firing_for: 1s
        labels: {category: monitor, severity: critical, owner: '{{ or $labels.owner "unowned" }}'}
        annotations:
          summary: >-
            kfresh cannot measure {{ with $labels.consumer_group }}{{ printf "%q" . }} on {{ end -}}
            cluster {{ $labels.kafka_cluster }}
          description: >-
            {{ if $labels.consumer_group }}Some partitions of {{ $labels.topic }} have no known age.
            {{- else }}At least one shard has no replica with a recent, successful poll.{{ end }}
            Alerts already firing stay open.
          command: kfresh check
          runbook_url: docs/runbook.md#kfreshblind

      # An audit is as good as its best replica, and one that reports nothing is behind. History that
      # did not fit the start-up budget does not count, or a busy topic would alert after every restart.
      - alert: KfreshDegraded
        expr: |
          label_replace(
            max by (namespace, kafka_cluster, topic) (kfresh_topic_check{check="audit"}
              and on (namespace, kafka_cluster, topic) kfresh_topic_partitions)
            unless on (namespace, kafka_cluster, topic) kfresh_audit_lag_seconds <= 300,
            "reason", "audit_behind", "", "")
          or label_replace(max by (namespace, kafka_cluster, topic) (
              kfresh_audit_coverage_ratio / (kfresh_audit_history_ratio > 0)
              or kfresh_audit_coverage_ratio unless kfresh_audit_history_ratio) < 0.9,
            "reason", "audit_partial", "", "")
          or label_replace(min by (namespace, kafka_cluster) (kfresh_policy_reload_successful) == 0,
            "reason", "policy_reload_failed", "", "")
          or label_replace(max by (namespace, kafka_cluster) (kfresh_dropped_series) > 0,
            "reason", "series_dropped", "", "")
          or on (namespace, kafka_cluster, topic, reason) kfresh:held{alertname="KfreshDegraded"}
        for: 5m
        keep_firing_for: 1s
        labels: {category: monitor, severity: warning, owner: unowned}
        annotations:
          summary: 'kfresh is degraded on {{ $labels.kafka_cluster }}: {{ $labels.reason }}{{ with $labels.topic }} ({{ . }}){{ end }}'
          description: It still measures lag, but may miss findings, use an old policy or leave partitions out.
          runbook_url: docs/runbook.md#kfreshdegraded

  # Each evaluation assigns its 30 seconds to one state, so replicas and restarts cannot add or lose time.
  - name: kfresh-slo
    interval: 30s
    rules:
      # While kfresh is down or blind, its targets still apply.
      - record: kfresh:freshness_target
        expr: |
          max by (namespace, kafka_cluster, consumer_group, topic) (kfresh_consumer_freshness_target_ratio)
          or max by (namespace, kafka_cluster, consumer_group, topic) (
            last_over_time(kfresh_consumer_freshness_target_ratio[1d])
            and on (namespace, kafka_cluster) kfresh:shards_blind)

      - record: kfresh:freshness_seconds
        labels: {state: exceeded}
        expr: |
          30 * group by (namespace, kafka_cluster, consumer_group, topic) (
            kfresh_consumer_freshness_state{state="exceeded"}
            and on (namespace, job, instance, kafka_cluster) kfresh:replica_current)
          or 0 * kfresh:freshness_target

      - record: kfresh:freshness_seconds
        labels: {state: within}
        expr: |
          30 * group by (namespace, kafka_cluster, consumer_group, topic) (
            kfresh_consumer_freshness_state{state="within"}
            and on (namespace, job, instance, kafka_cluster) kfresh:replica_current)
          unless ignoring (state) kfresh:freshness_seconds{state="exceeded"} > 0
          or 0 * kfresh:freshness_target

      - record: kfresh:freshness_seconds
        labels: {state: unknown}
        expr: 30 - sum without (state) (kfresh:freshness_seconds{state!="unknown"})

      # The ratio of the 30-day budget that this evaluation spent. Unknown time pages through KfreshBlind instead.
      - record: kfresh:freshness_budget_spent
        expr: |
          sum without (state) (kfresh:freshness_seconds{state="exceeded"}) / (30 * 86400 * (1 - kfresh:freshness_target))

      # Each long window has a short one of a twelfth, which ends the alert soon after a recovery.
      # An incident that another alert has reported does not page again.
      - alert: KafkaFreshnessBudgetBurn
        expr: |
          kfresh:consumer_info and on (namespace, kafka_cluster, consumer_group, topic) (
            sum_over_time(kfresh:freshness_budget_spent[1h]) > 0.02
              and sum_over_time(kfresh:freshness_budget_spent[5m]) > 0.02 / 12
            or sum_over_time(kfresh:freshness_budget_spent[6h]) > 0.05
              and sum_over_time(kfresh:freshness_budget_spent[30m]) > 0.05 / 12)
          unless on (namespace, kafka_cluster, consumer_group, topic)
            max_over_time(ALERTS{alertname=~"KafkaConsumerStale|KafkaConsumerStalled", alertstate="firing"}[35m])
          unless on (namespace, kafka_cluster, consumer_group, topic) max_over_time(kfresh:external_cause[35m])
          or on (namespace, kafka_cluster, consumer_group, topic)
            label_replace(kfresh:consumer_info, "severity", "warning", "severity", "critical")
            and on (namespace, kafka_cluster, consumer_group, topic) sum_over_time(kfresh:freshness_budget_spent[3d]) > 0.1
            and on (namespace, kafka_cluster, consumer_group, topic) sum_over_time(kfresh:freshness_budget_spent[6h]) > 0.1 / 12
          or on (namespace, kafka_cluster, consumer_group, topic) kfresh:held{alertname="KafkaFreshnessBudgetBurn"}
        for: 2m
        keep_firing_for: 1s
        labels: {category: freshness}
        annotations:
          summary: '{{ printf "%q" $labels.consumer_group }} is spending its freshness budget on {{ $labels.topic }}'
          description: >-
            {{ if lt $value 0.0 }}Still open: kfresh cannot confirm a recovery.{{ else -}}
            At this rate it will miss its freshnessTarget over 30 days.{{ end }}
          command: *explain
          runbook_url: '{{ or $labels.runbook_url "docs/runbook.md#kafkafreshnessbudgetburn" }}'
