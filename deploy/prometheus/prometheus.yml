# Prometheus beside kfresh and Alertmanager on one host:
#   prometheus --config.file=deploy/prometheus/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - ../../alerts/kfresh.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # List every replica and shard. KfreshDown looks for "kfresh" in the job's name.
  - job_name: kfresh
    static_configs:
      - targets: ["127.0.0.1:9408"]
