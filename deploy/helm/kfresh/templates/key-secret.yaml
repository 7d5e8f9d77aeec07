{{- if not .Values.keySecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (printf "%s-key" (include "kfresh.name" .)) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "kfresh.metadata" (list . "-key") | nindent 2 }}
  annotations:
    # A new secret changes every key hash, so this one outlives the release.
    helm.sh/resource-policy: keep
data:
  key-secret: {{ dig "data" "key-secret" (randAlphaNum 48 | b64enc) $kept | quote }}
{{- end }}
