image:
  repository: registry.example.com/kfresh
shards: 2
config:
  brokers: kafka.example.com:9093
  cluster-name: live
kafkaSecret: kfresh-kafka
policy:
  files:
    search.yml:
      groups:
        search-indexer: {owner: search, freshness: 2m}
serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
  runbookUrl: https://wiki.example.com/kfresh/runbook
dashboards:
  enabled: true
