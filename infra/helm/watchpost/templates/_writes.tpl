{{- /* The rights that follow from a rule's `create`, `patch`, `delete` and `from`. A test holds them equal to `watchpost rbac`. */}}

{{- /* Takes a rule. Gives its target as a `watch` in JSON, with `onlyName` if that is literal, or nothing if it is the trigger. */}}
{{- define "watchpost.target" }}
{{- $body := .create | default .patch | default dict }}
{{- if $body.kind }}
{{- $metadata := $body.metadata | default dict }}
{{- include "watchpost.refuseMisreadNames" (list "metadata" (list $metadata.name $metadata.namespace)) }}
{{- $target := dict "apiVersion" $body.apiVersion "kind" $body.kind "resource" .resource }}
{{- if not (contains "{{" ($metadata.name | default "")) }}{{ $_ := set $target "onlyName" $metadata.name }}{{ end }}
{{- $_ := set $target "namespaces" (ternary .watch.namespaces $metadata.namespace (contains "{{" ($metadata.namespace | default ""))) }}
{{- toJson $target }}
{{- end }}
{{- end }}

{{- /* Takes a rule's `from`. Gives it as a `watch` in JSON. */}}
{{- define "watchpost.source" }}
{{- include "watchpost.refuseMisreadNames" (list "from" (list .name .namespace)) }}
{{- toJson (dict "apiVersion" .apiVersion "kind" .kind "resource" .resource "namespaces" .namespace "onlyName" .name) }}
{{- end }}

{{- /* Takes a rule, and the catalog. Gives what the forwarder needs to watch the rule's target and source. */}}
{{- define "watchpost.watchesOfRule" }}
{{- $catalog := last . }}
{{- with include "watchpost.target" (first .) }}{{ include "watchpost.watch" (list (fromJson .) $catalog) }}{{ end }}
{{- with (first .).from }}{{ include "watchpost.watch" (list (include "watchpost.source" . | fromJson) $catalog) }}{{ end }}
{{- end }}

{{- /* Takes a rule. Gives what the function needs. */}}
{{- define "watchpost.rightsOfRule" }}
{{- $target := include "watchpost.target" . | fromJson }}
{{- if not $target.kind }}{{ $target = .watch }}{{ end }}
{{- include "watchpost.onWatched" (list .watch "list") }}
{{- with .from }}{{ include "watchpost.onWatched" (list (include "watchpost.source" . | fromJson) "get") }}{{ end }}
{{- if .create }}
{{- include "watchpost.onWatched" (list $target "get create patch update") }}
{{- if not (has $target.kind (list "Namespace" "PersistentVolumeClaim" "PersistentVolume" "CustomResourceDefinition")) }}
{{- include "watchpost.onWatched" (list $target "list delete") }}
{{- end }}
{{- else if .patch }}{{ include "watchpost.onWatched" (list $target "get patch") }}
{{- else }}{{ include "watchpost.onWatched" (list .watch "delete") }}
{{- end }}
{{- end }}
