{{- define "watchpost.selector" -}}
app.kubernetes.io/name: watchpost
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "watchpost.labels" -}}
{{ include "watchpost.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* Takes the root, and any more labels. */}}
{{- define "watchpost.metadata" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- mergeOverwrite (deepCopy (rest . | first | default dict)) (include "watchpost.labels" $root | fromYaml) | toYaml | nindent 2 }}
{{- end }}

{{- define "watchpost.serviceAccount" -}}
{{ .Values.serviceAccount.name | default .Release.Name }}
{{- end }}

{{- define "watchpost.lease" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{- define "watchpost.config" -}}
{{- $config := deepCopy .Values.config }}
{{- if not $config.cluster }}{{ fail "config.cluster is missing; it names the source of every event" }}{{ end }}
{{- if not (or $config.functions $config.routes) }}{{ fail "there is nothing to watch; add config.functions or config.routes" }}{{ end }}
{{- if not $config.checkpoint }}
{{- $_ := set $config "checkpoint" (dict "secret" (printf "%s/%s-state" .Release.Namespace .Release.Name)) }}
{{- end }}
{{- toYaml $config }}
{{- end }}
