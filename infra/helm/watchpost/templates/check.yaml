{{- /*
Runs the forwarder's own command line with `--check`, before Helm changes anything. The Job gets none of the user's
variables and volumes, since what those refer to may be made only after it, or be held by a running Pod.
*/}}
{{- if .Values.check.enabled }}
{{- $name := printf "%s-check" .Release.Name }}
{{- $metadata := set (include "watchpost.metadata" (list .) | fromYaml) "name" $name }}
{{- $files := include "watchpost.files" (list . $name) | fromJson }}
{{- /* So it looks for the scripts' programs only if no volume or variable of the user's can be what leads to them. */}}
{{- $needsMore := or .Values.volumeMounts .Values.envFrom .Values.envSecret }}
{{- range .Values.env }}{{ $needsMore = or $needsMore (has .name (list "PATH" "WATCHPOST_SCRIPT_FOLDER")) }}{{ end }}
{{- $check := ternary "--check=programs" "--check=file" (empty $needsMore) }}
{{- /* An argument that names a variable can't be judged without it. */}}
{{- $extraArgs := ternary list .Values.extraArgs (contains "$(" (toJson .Values.extraArgs)) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- dict "watchpost.yaml" (include "watchpost.config" .) | toYaml | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- toYaml $metadata | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  # Argo CD has no timeout of its own, and would wait for ever on an image that can't be pulled.
  activeDeadlineSeconds: 900
  # A Job that failed stays for a day, for its log.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      {{- /* With another name, the Pod is in neither the Service nor the disruption budget. A mesh's sidecar would never end. */}}
      {{- $labels := include "watchpost.labels" (list . .Values.podLabels) | fromYaml }}
      labels:
        {{- mergeOverwrite $labels (dict "app.kubernetes.io/name" "watchpost-check" "sidecar.istio.io/inject" "false") | toYaml | nindent 8 }}
      annotations:
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      {{- /* The account may bring the right to pull the image, but a first install has not made it yet. */}}
      {{- $account := include "watchpost.serviceAccount" . }}
      {{- if lookup "v1" "ServiceAccount" .Release.Namespace $account }}
      serviceAccountName: {{ quote $account }}
      {{- end }}
      automountServiceAccountToken: false
      containers:
        - name: check
          {{- include "watchpost.program" (list . (append $extraArgs $check)) | nindent 10 }}
          env: {{ toJson $files.env }}
          volumeMounts: {{ toJson $files.mounts }}
          terminationMessagePolicy: FallbackToLogsOnError
      volumes: {{ toJson $files.volumes }}
      affinity: {{ pick (include "watchpost.affinity" . | fromJson) "nodeAffinity" | toJson }}
      {{- include "watchpost.podSettings" . | nindent 6 }}
{{- end }}
