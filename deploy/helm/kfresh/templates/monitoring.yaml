{{- if .Values.serviceMonitor.enabled }}
{{- /* A pod's name, unlike its address, survives a restart. */}}
{{- $byPod := dict "action" "replace" "sourceLabels" (list "__meta_kubernetes_pod_name") "targetLabel" "instance" }}
{{- $endpoint := .Values.serviceMonitor.endpoint }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "kfresh.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kfresh.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {{- merge (dict "port" "http" "relabelings" (prepend ($endpoint.relabelings | default list) $byPod)) $endpoint | toYaml | nindent 6 }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $runbook := .Values.prometheusRule.runbookUrl | default "docs/runbook.md" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kfresh.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/kfresh.rules.yml" | replace "docs/runbook.md#" (printf "%s#" $runbook) | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $suffix := base $path | trimPrefix "kfresh" | trimSuffix ".json" | printf "-dashboard%s" }}
  {{- include "kfresh.metadata" (list $ $suffix $.Values.dashboards.labels) | nindent 2 }}
  annotations: {{- toYaml $.Values.dashboards.annotations | nindent 4 }}
data:
  {{ base $path }}: |{{ $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
