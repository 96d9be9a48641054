{{- $metadata := include "watchpost.metadata" (list .) | fromYaml }}
{{- $data := dict "watchpost.yaml" (include "watchpost.config" .) -}}
# A copy under a name that stays the same, for `watchpost status` and the other commands.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}

{{- /* Helm deletes what a release stops listing. So the file of each earlier Pod stays listed while that Pod may restart. */}}
{{- $mounted := dict (include "watchpost.mountedConfigMap" .) $data }}
{{- $ourNames := printf "^%s-config-[0-9a-f]{10}$" (regexQuoteMeta .Release.Name) }}
{{- range $replicaSet := (lookup "apps/v1" "ReplicaSet" .Release.Namespace "").items }}
  {{- if or $replicaSet.spec.replicas $replicaSet.status.replicas }}
    {{- range $volume := $replicaSet.spec.template.spec.volumes }}
      {{- $name := dig "configMap" "name" "" $volume }}
      {{- if and (regexMatch $ourNames $name) (not (hasKey $mounted $name)) }}
        {{- with lookup "v1" "ConfigMap" $.Release.Namespace $name }}{{ $_ := set $mounted $name .data }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $name, $data := $mounted }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- set $metadata "name" $name | toYaml | nindent 2 }}
  annotations:
    # Argo CD looks nothing up. With this, it deletes an earlier file only once the new Pods are healthy.
    argocd.argoproj.io/sync-options: PruneLast=true
data:
  {{- toYaml $data | nindent 2 }}
immutable: true
{{- end }}
