# Selects every pod, for Prometheus scrapes.
apiVersion: v1
kind: Service
metadata:
  {{- include "kfresh.metadata" (list . "" (dict "app.kubernetes.io/component" "metrics")) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "kfresh.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9408, targetPort: http}
{{- range $shard := until (int .Values.shards) }}
---
# Any one replica of a shard, for the page, the API and /metrics/compat.
apiVersion: v1
kind: Service
metadata:
  {{- include "kfresh.metadata" (list $ (printf "-shard-%d" $shard)) | nindent 2 }}
spec:
  sessionAffinity: ClientIP
  selector: {{- include "kfresh.shardSelector" (list $ $shard) | nindent 4 }}
  ports:
    - {name: http, port: 9408, targetPort: http}
{{- end }}
