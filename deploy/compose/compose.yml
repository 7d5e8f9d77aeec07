# KFRESH_BROKERS=kafka.example.com:9092 docker compose up, or KFRESH_COMMAND=demo docker compose up
name: kfresh

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kfresh:
    <<: *service
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: ["${KFRESH_COMMAND:-run}", "--listen=[::]:9408"]
    environment:
      - KFRESH_BROKERS
      - KFRESH_POLICY=/etc/kfresh/policy
    read_only: true
    volumes: ["./policy:/etc/kfresh/policy:ro"]
    ports: ["127.0.0.1:9408:9408"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    # An SLO covers 30 days, and the default retention is 15.
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, --storage.tsdb.retention.time=31d]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts:/alerts:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    volumes:
      - ../../alerts/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/kfresh-overview.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/kfresh.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/kfresh.yml:ro
      - ../../dashboards:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  prometheus:
  alertmanager:
