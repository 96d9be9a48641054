{{- /* A role and its binding for each namespace that the rules name, and for the whole cluster. */}}
{{- define "watchpost.roles" }}
{{- $scopes := dict }}
{{- range fromYamlArray .rules }}
{{- $_ := set $scopes .namespace (append (get $scopes .namespace | default list) .rule | uniq) }}
{{- end }}
{{- /*
A Role can't be made in a Namespace that is missing, and one team's mistake must not fail everyone's upgrade. `lookup`
finds nothing at all where Helm has no cluster, as under `helm template`.
*/}}
{{- if and .root.Release.IsUpgrade (lookup "v1" "Namespace" "" "kube-system") }}
{{- range $namespace := without (keys $scopes) "" }}
{{- $phase := dig "status" "phase" "" (lookup "v1" "Namespace" "" $namespace) }}
{{- if ne $phase "Active" }}{{ $_ := unset $scopes $namespace }}{{ end }}
{{- end }}
{{- end }}
{{- range $namespace, $rules := $scopes }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" $.name "labels" (include "watchpost.labels" (list $.root) | fromYaml) }}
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

{{- /* The roles of a function or a consumer that reaches in from outside the cluster. */}}
{{- define "watchpost.outsider" }}
{{- $release := .root.Release.Name }}
{{- $subjects := get .root.Values.rbac.subjects .name | default (list (dict "kind" "Group" "name" (printf "%s:%s" $release .name))) }}
{{- include "watchpost.roles" (dict "root" .root "name" (printf "%s-%s" $release .name) "subjects" $subjects "rules" .rules) }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $config := include "watchpost.config" . | fromYaml }}
{{- $connection := (get ($config.clusters | default dict) $config.cluster | default dict).api }}
{{- $catalog := .Files.Get "catalog.json" | fromJson }}
{{- $forwarder := "" }}
{{- range $config.routes }}
{{- $forwarder = print $forwarder (include "watchpost.watch" (list .watch $catalog)) }}
{{- end }}
{{- $own := dict "checkpoint" $config.checkpoint "lease" (include "watchpost.lease" .) }}
{{- $forwarder = print $forwarder (include "watchpost.rules" (list $own $catalog.forwarder)) }}
{{- range $name, $settings := $config.functions }}
{{- $facts := get $catalog.functions $name }}
{{- $forwarder = print $forwarder (include "watchpost.rules" (list $settings $facts.watches)) }}
{{- $needs := include "watchpost.rules" (list $settings $facts.kubernetes) }}
{{- $reachesBack := or $connection $facts.connection }}
{{- range get $settings $facts.deployment.routesFrom | default dict }}
{{- $forwarder = print $forwarder (include "watchpost.watch" (list .watch $catalog)) }}
{{- $own := print (include "watchpost.reads" (list . $facts.reads)) (include "watchpost.permissions" (.permissions | default list)) }}
{{- if $facts.deployment.writesObjects }}
{{- $forwarder = print $forwarder (include "watchpost.watchesOfRule" (list . $catalog)) }}
{{- $own = print $own (include "watchpost.rightsOfRule" .) }}
{{- end }}
{{- $needs = print $needs $own }}
{{- $reachesBack = or $reachesBack $own }}
{{- end }}
{{- if eq $settings.sink "local" }}
{{- $forwarder = print $forwarder $needs }}
{{- else if $reachesBack }}
{{- include "watchpost.outsider" (dict "root" $ "name" $name "rules" $needs) }}
{{- end }}
{{- end }}
{{- range $name, $permissions := .Values.rbac.consumers }}
{{- if hasKey ($config.functions | default dict) $name }}{{ fail (printf "rbac.consumers.%s has the name of a function; give it another" $name) }}{{ end }}
{{- include "watchpost.outsider" (dict "root" $ "name" $name "rules" (include "watchpost.permissions" $permissions)) }}
{{- end }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "watchpost.serviceAccount" .) "namespace" .Release.Namespace }}
{{- include "watchpost.roles" (dict "root" . "name" .Release.Name "subjects" (list $account) "rules" $forwarder) }}
{{- end }}
