{{- if .Values.dashboard.enabled }}
{{- $ours := printf "{namespace=%q,job=%q}" .Release.Namespace .Release.Name }}
{{- $panels := list }}
{{- range $at, $panel := list
  (list "Sent" "ops" "sum by (route) (rate(watchpost_events_sent_total%s[$__rate_interval]))")
  (list "Suppressed" "ops" "sum by (route) (rate(watchpost_events_suppressed_total%s[$__rate_interval]))")
  (list "Failed attempts" "ops" "sum by (route) (rate(watchpost_events_failed_total%s[$__rate_interval]))")
  (list "Rejected" "ops" "sum by (route) (rate(watchpost_events_rejected_total%s[$__rate_interval]))")
  (list "Backlog" "short" "max by (route) (watchpost_backlog%s)")
  (list "Oldest unsent change" "s" "max by (route) (watchpost_oldest_unsent_age_seconds%s)")
  (list "Objects" "short" "max by (route) (watchpost_objects%s)")
  (list "Watch silence" "s" "max by (route) (watchpost_watch_silence_seconds%s)")
}}
{{- $panels = append $panels (dict
  "id" (add1 $at) "type" "timeseries" "title" (first $panel) "datasource" (dict "uid" "${source}")
  "gridPos" (dict "w" 12 "h" 8 "x" (mod $at 2 | mul 12) "y" (div $at 2 | mul 8))
  "fieldConfig" (dict "defaults" (dict "unit" (index $panel 1)))
  "targets" (list (dict "refId" "A" "expr" (printf (last $panel) $ours) "legendFormat" "{{route}}"))
) }}
{{- end }}
{{- $source := dict "name" "source" "type" "datasource" "query" "prometheus" }}
{{- $title := printf "watchpost: %s/%s" .Release.Namespace .Release.Name -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- set (include "watchpost.metadata" (list . .Values.dashboard.labels) | fromYaml) "name" (print .Release.Name "-dashboard") | toYaml | nindent 2 }}
data:
  watchpost.json: {{ dict "title" $title "schemaVersion" 39 "panels" $panels "templating" (dict "list" (list $source)) | toJson | quote }}
{{- end }}
