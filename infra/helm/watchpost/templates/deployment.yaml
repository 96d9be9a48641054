{{- $image := .Values.image }}
{{- $repository := required "image.repository is missing; docs/deploy.md shows how to build and push the image" $image.repository }}
{{- $version := ternary (printf ":%s" ($image.tag | default .Chart.AppVersion)) (printf "@%s" $image.digest) (empty $image.digest) }}
{{- $env := list (dict "name" "WATCHPOST_CONFIG" "value" "/etc/watchpost/watchpost.yaml") }}
{{- $mounts := list (dict "name" "config" "mountPath" "/etc/watchpost" "readOnly" true) }}
{{- $volumes := list (dict "name" "config" "configMap" (dict "name" .Release.Name)) }}
{{- if include "watchpost.runsUsersCode" . }}
{{- /* Programs run in the image's WORKDIR. Their kubeconfigs are kept in memory, off the node's disk. */}}
{{- $env = append $env (dict "name" "WATCHPOST_SCRIPT_FOLDER" "value" ".") }}
{{- $env = append $env (dict "name" "TMPDIR" "value" "/run/watchpost") }}
{{- $mounts = append $mounts (dict "name" "scratch" "mountPath" "/run/watchpost") }}
{{- $volumes = append $volumes (dict "name" "scratch" "emptyDir" (dict "medium" "Memory")) }}
{{- end }}
{{- /* An identity in the account's annotations reaches only new Pods, as the file does. */}}
{{- $checksum := print (include "watchpost.config" .) (toJson .Values.serviceAccount.annotations) | sha256sum -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "watchpost.metadata" (list .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "watchpost.selector" . | nindent 6 }}
  # A leader that is unready, as with a missing CRD, must not hold up a rollout.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  template:
    metadata:
      labels:
        {{- include "watchpost.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        {{- mergeOverwrite (deepCopy .Values.podAnnotations) (dict "checksum/config" $checksum) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "watchpost.serviceAccount" . | quote }}
      # Its variables for a Service called `watchpost` would look like ours.
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      containers:
        - name: forwarder
          image: {{ print $repository $version | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          {{- if include "watchpost.isLean" . }}
          command: [/usr/local/bin/watchpost-forward]
          {{- end }}
          args:
            {{- if not (include "watchpost.isLean" .) }}
            - forward
            {{- end }}
            - --leader-elect
            - --lease={{ include "watchpost.lease" . }}
            - "--listen={{ .Values.listen.host }}:{{ .Values.listen.port }}"
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            {{- concat $env .Values.env | toYaml | nindent 12 }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: http, containerPort: {{ .Values.listen.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            {{- concat $mounts .Values.volumeMounts | toYaml | nindent 12 }}
        {{- range .Values.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        {{- concat $volumes .Values.volumes | toYaml | nindent 8 }}
      topologySpreadConstraints:
        {{- $ourPods := dict "matchLabels" (include "watchpost.selector" . | fromYaml) }}
        {{- range .Values.topologySpreadConstraints }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $ourPods) | toJson }}
        {{- end }}
      affinity: {{ include "watchpost.affinity" . }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
