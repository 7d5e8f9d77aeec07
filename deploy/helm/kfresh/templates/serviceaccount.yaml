apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kfresh.metadata" (list . "") | nindent 2 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
automountServiceAccountToken: false
