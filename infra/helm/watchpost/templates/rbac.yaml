{{- /* A role and its binding for each namespace that the rules name, and for the whole cluster. */}}
{{- define "watchpost.roles" }}
{{- $scopes := dict }}
{{- range fromYamlArray .rules }}
{{- $_ := set $scopes .namespace (append (get $scopes .namespace | default list) .rule | uniq) }}
{{- end }}
{{- range $namespace, $rules := $scopes }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $.name "labels" (include "watchpost.labels" $.root | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $.name }}}
subjects:
  {{- toYaml $.subjects | nindent 2 }}
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $config := include "watchpost.config" . | fromYaml }}
{{- $connection := (get ($config.clusters | default dict) $config.cluster | default dict).api }}
{{- $forwarder := include "watchpost.forwarder.needs" (list $config (include "watchpost.lease" .)) }}
{{- range $name, $settings := $config.functions }}
{{- $forwarder = print $forwarder (include (printf "watchpost.%s.watches" $name) $settings) }}
{{- $needs := include (printf "watchpost.%s.needs" $name) $settings }}
{{- if eq $settings.sink "local" }}
{{- $forwarder = print $forwarder $needs }}
{{- else if or $connection (ne $name "node-tagger") }}
{{- $subjects := get $.Values.rbac.subjects $name | default (list (dict "kind" "Group" "name" (printf "%s:%s" $.Release.Name $name))) }}
{{- include "watchpost.roles" (dict "root" $ "name" (printf "%s-%s" $.Release.Name $name) "subjects" $subjects "rules" $needs) }}
{{- end }}
{{- end }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "watchpost.serviceAccount" .) "namespace" .Release.Namespace }}
{{- include "watchpost.roles" (dict "root" . "name" .Release.Name "subjects" (list $account) "rules" $forwarder) }}
{{- end }}
