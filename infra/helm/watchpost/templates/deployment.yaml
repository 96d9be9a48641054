{{- $files := include "watchpost.files" (list . (include "watchpost.mountedConfigMap" .)) | fromJson }}
{{- /* An identity in the account's annotations reaches only new Pods. */}}
{{- $checksum := toJson .Values.serviceAccount.annotations | sha256sum -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "watchpost.metadata" (list .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "watchpost.selector" . | nindent 6 }}
  # A leader that is unready, as with a missing CRD, must not hold up a rollout. But the last old Pod
  # goes only once a new one is ready, which it is as soon as it stands by.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 (gt (int .Values.replicas) 1) }}}
  template:
    metadata:
      labels:
        {{- include "watchpost.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        {{- mergeOverwrite (deepCopy .Values.podAnnotations) (dict "checksum/account" $checksum) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "watchpost.serviceAccount" . | quote }}
      containers:
        - name: forwarder
          {{- include "watchpost.program" (list . .Values.extraArgs) | nindent 10 }}
          env:
            {{- concat $files.env .Values.env | toYaml | nindent 12 }}
          {{- $envFrom := .Values.envFrom | default list }}
          {{- with .Values.envSecret }}{{ $envFrom = append $envFrom (dict "secretRef" (dict "name" .)) }}{{ end }}
          envFrom: {{ toJson $envFrom }}
          ports:
            - {name: http, containerPort: {{ .Values.listen.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          volumeMounts:
            {{- concat $files.mounts .Values.volumeMounts | toYaml | nindent 12 }}
        {{- range .Values.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        {{- concat $files.volumes .Values.volumes | toYaml | nindent 8 }}
      topologySpreadConstraints:
        {{- $ourPods := dict "matchLabels" (include "watchpost.selector" . | fromYaml) }}
        {{- range .Values.topologySpreadConstraints }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $ourPods) | toJson }}
        {{- end }}
      affinity: {{ include "watchpost.affinity" . }}
      {{- include "watchpost.podSettings" . | nindent 6 }}
