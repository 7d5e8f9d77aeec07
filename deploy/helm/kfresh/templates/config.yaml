apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kfresh.metadata" (list . "") | nindent 2 }}
data:
  kfresh.yml: {{ toYaml .Values.config | quote }}
{{- with .Values.policy.files }}
{{- if $.Values.policy.existingConfigMap }}{{ fail "set policy.files or policy.existingConfigMap, not both" }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kfresh.metadata" (list $ "-policy") | nindent 2 }}
data:
  {{- range $file, $content := . }}
  {{ quote $file }}: {{ kindIs "string" $content | ternary $content (toYaml $content) | quote }}
  {{- end }}
{{- end }}
