global: {scrape_interval: 15s, evaluation_interval: 15s}
# This relative path resolves to the rule files both in the checkout and in the container.
rule_files: [../../alerts/kfresh.rules.yml]
alerting:
  alertmanagers: [{static_configs: [{targets: ["alertmanager:9093"]}]}]
scrape_configs:
  - {job_name: kfresh, static_configs: [{targets: ["kfresh:9408"]}]}
