{{- /* One StatefulSet per shard, so that a rollout never restarts all of a shard's replicas at once. */}}
{{- $name := include "kfresh.name" . }}
{{- $hasPolicy := or .Values.policy.files .Values.policy.existingConfigMap }}
{{- range $shard := until (int .Values.shards) }}
{{- with $ }}
{{- $selector := include "kfresh.shardSelector" (list . $shard) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "kfresh.metadata" (list . (printf "-shard-%d" $shard)) | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      # Service links would set KFRESH_* variables, which are kfresh's settings.
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- $selector | nindent 20 }}
        {{- end }}
      containers:
        - name: kfresh
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/kfresh/config/kfresh.yml
            - "--listen=[::]:9408"
            - --shard={{ $shard }}/{{ .Values.shards }}
            - --key-secret-file=/etc/kfresh/key/key-secret
            {{- /* With several clusters, the config names each one's policy and properties. */}}
            {{- if not .Values.config.clusters }}
            {{- if $hasPolicy }}
            - --policy=/etc/kfresh/policy
            {{- end }}
            {{- if .Values.kafkaSecret }}
            - -F
            - /etc/kfresh/kafka/client.properties
            {{- end }}
            {{- end }}
            {{- if .Values.webSecret }}
            - --web-config-file=/etc/kfresh/web/web-config.yml
            {{- end }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 9408}
          livenessProbe: {httpGet: {port: http, path: /healthz}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {port: http, path: /readyz}, timeoutSeconds: 5}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            {{- range $volume, $used := dict "config" true "key" true "policy" $hasPolicy "kafka" .Values.kafkaSecret "web" .Values.webSecret }}
            {{- if $used }}
            - {name: {{ $volume }}, mountPath: /etc/kfresh/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- if $hasPolicy }}
        - name: policy
          configMap: {name: {{ .Values.policy.existingConfigMap | default (printf "%s-policy" $name) | quote }}}
        {{- end }}
        {{- range $volume, $secret := dict "key" (.Values.keySecret | default (printf "%s-key" $name)) "kafka" .Values.kafkaSecret "web" .Values.webSecret }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 288} # 0440
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kfresh.metadata" (list . (printf "-shard-%d" $shard)) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
