# Scales the Deployment `billing` to the desired member count of the group `billing`. It needs the rule in
# prometheus-adapter-values.yaml. See docs/scaling.md.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: billing
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: billing
  minReplicas: 1
  maxReplicas: 12
  metrics:
    - type: External
      external:
        metric:
          name: kfresh_consumer_desired_members
          selector:
            matchLabels:
              kafka_cluster: default
              consumer_group: billing
        target:
          type: AverageValue
          # The number of group members in one pod.
          averageValue: "1"
