apiVersion: v2
name: kfresh
description: Kafka consumer freshness, partition skew and per-key ordering monitor for Prometheus
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [kafka, prometheus, monitoring]
