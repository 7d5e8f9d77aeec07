{{/* Contains "kfresh", which KfreshDown matches in the job label. Truncated to fit a shard and a revision hash. */}}
{{- define "kfresh.name" -}}
{{- if and (contains "kfresh" .Release.Name) (le (len .Release.Name) 42) -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name | trunc 35 | trimSuffix "-" }}-kfresh
{{- end -}}
{{- end }}

{{- define "kfresh.selector" -}}
app.kubernetes.io/name: kfresh
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Arguments: the root context and a shard index. */}}
{{- define "kfresh.shardSelector" -}}
{{ include "kfresh.selector" (first .) }}
kfresh-shard: {{ last . | quote }}
{{- end }}

{{/* Arguments: the root context, a suffix for the name, and optionally more labels. */}}
{{- define "kfresh.metadata" -}}
{{- $root := first . -}}
name: {{ include "kfresh.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "kfresh.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- range slice . 2 }}{{ with . }}{{ toYaml . | nindent 2 }}{{ end }}{{ end }}
{{- end }}
