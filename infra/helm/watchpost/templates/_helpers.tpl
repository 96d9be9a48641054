{{- define "watchpost.selector" -}}
app.kubernetes.io/name: watchpost
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- /* Takes the root, and any more labels. Ours win over those, and those over commonLabels. */}}
{{- define "watchpost.labels" -}}
{{- $root := first . -}}
{{- $ours := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $more := rest . | first | default dict -}}
{{ mergeOverwrite dict ($root.Values.commonLabels | default dict) $more $ours (include "watchpost.selector" $root | fromYaml) | toYaml }}
{{- end }}

{{- /* Takes the root, and any more labels. */}}
{{- define "watchpost.metadata" -}}
name: {{ (first .).Release.Name | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "watchpost.labels" . | nindent 2 }}
{{- end }}

{{- /* Keeps Pods to nodes that can run the image, unless the values have a nodeAffinity of their own. */}}
{{- define "watchpost.affinity" -}}
{{- $architectures := .Values.image.architectures }}
{{- $term := dict "matchExpressions" (list (dict "key" "kubernetes.io/arch" "operator" "In" "values" ($architectures | default (list "amd64")))) }}
{{- $nodes := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "preference" $term)) }}
{{- if $architectures }}
{{- $nodes = dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" (list $term)) }}
{{- end }}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- if not $affinity.nodeAffinity }}{{ $_ := set $affinity "nodeAffinity" $nodes }}{{ end }}
{{- toJson $affinity }}
{{- end }}

{{- /* Gives nothing unless the forwarder itself starts programs of the user's. */}}
{{- define "watchpost.runsUsersCode" -}}
{{- $catalog := .Files.Get "catalog.json" | fromJson }}
{{- range $name, $settings := .Values.config.functions }}
{{- if and (eq $settings.sink "local") (get $catalog.functions $name).deployment.runsUsersCode }}yes{{ end }}
{{- end }}
{{- end }}

{{- /* Gives nothing unless the forwarder can do without the code of every function. */}}
{{- define "watchpost.isLean" -}}
{{- $hasLocal := false }}
{{- range .Values.config.functions }}{{ $hasLocal = or $hasLocal (eq .sink "local") }}{{ end }}
{{- if not (or $hasLocal .Values.image.fullProgram) }}yes{{ end }}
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
