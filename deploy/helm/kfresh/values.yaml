image:
  # Required: build deploy/Dockerfile and push it to your own registry.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Replicas per shard. They run independently, and the rules merge them.
replicas: 2
# Topics are divided among this many StatefulSets.
shards: 1

# The --config file. It needs `brokers`, or `clusters`. It is stored in a ConfigMap, so keep secrets out.
config: {}

policy:
  # A map of file name to content, one file per team. Changes are picked up without a restart.
  files: {}
  # Or a ConfigMap of such files that is managed elsewhere.
  existingConfigMap: ""

# A Secret with a `client.properties` key. It is mounted at /etc/kfresh/kafka, with any certificates beside it.
kafkaSecret: ""
# A Secret with a `web-config.yml` key, for TLS and basic auth. It is mounted at /etc/kfresh/web.
webSecret: ""
# A Secret with a `key-secret` key, under which record keys are hashed. Left empty, one is generated and kept
# across upgrades. Set it if you deploy with `helm template`, as Argo CD does, which would make a new one each time.
keySecret: ""

# These three need the Prometheus operator, or Grafana's dashboard sidecar.
serviceMonitor:
  enabled: false
  labels: {}
  # Merged into the endpoint, so it also takes scheme, tlsConfig and basicAuth.
  endpoint:
    interval: 15s
# Enable it in one release for each Prometheus: the rules cover every kfresh that it scrapes.
prometheusRule:
  enabled: false
  labels: {}
  # Where you publish docs/runbook.md.
  runbookUrl: ""
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

serviceAccount:
  annotations: {}

# The request covers 20,000 group-partition pairs and the audit's buffers. The limit covers 420,000
# pairs and the default 256 MiB of ordering state.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 768Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# By default a shard's replicas prefer different nodes.
affinity: {}
