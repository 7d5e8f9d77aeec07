# Scales the Deployment `billing` to the desired member count of the group `billing`. See docs/scaling.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
spec:
  scaleTargetRef:
    name: billing
  # A group without members has no desired count, so it could not be scaled up from 0.
  minReplicaCount: 1
  maxReplicaCount: 12
  # Without a `fallback`, a failed query leaves the replica count unchanged.
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # `max` merges kfresh's replicas, after `and` drops those whose polls have stopped.
        query: |
          max(
            kfresh_consumer_desired_members{kafka_cluster="default",consumer_group="billing"}
            and ignoring (consumer_group)
            time() - kfresh_last_poll_timestamp_seconds < 3 * kfresh_poll_interval_seconds + 90
          )
        # The number of group members in one pod.
        threshold: "1"
        # By default KEDA reads an absent series as 0, and scales down.
        ignoreNullValues: "false"
