# For the contrib distribution of the OpenTelemetry Collector. Older releases call the exporter prometheusremotewrite.
receivers:
  prometheus:
    config:
      scrape_configs:
        - job_name: kfresh
          scrape_interval: 15s
          static_configs:
            - targets: ["${env:KFRESH_ADDRESS:-127.0.0.1:9408}"]

exporters:
  prometheus_remote_write:
    endpoint: ${env:REMOTE_WRITE_URL:-http://127.0.0.1:9090/api/v1/write}

service:
  pipelines:
    metrics:
      receivers: [prometheus]
      exporters: [prometheus_remote_write]
