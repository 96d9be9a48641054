{{- /*
What the forwarder and each function must be allowed. A test holds this equal to `watchpost rbac`.
Each template gives items of one YAML list.
*/}}

{{- /* Takes namespaces (a list, comma-separated text, or none for all), a group, a resource, verbs, and maybe a name. */}}
{{- define "watchpost.rule" }}
{{- $namespaces := index . 0 | default list }}
{{- if kindIs "string" $namespaces }}{{ $namespaces = nospace $namespaces | splitList "," | compact }}{{ end }}
{{- $rule := dict "apiGroups" (list (index . 1)) "resources" (list (index . 2)) "verbs" (splitList " " (index . 3)) }}
{{- if gt (len .) 4 }}{{ $_ := set $rule "resourceNames" (list (index . 4)) }}{{ end }}
{{- range $namespaces | default (list "") }}
- {{ dict "namespace" . "rule" $rule | toJson }}
{{- end }}
{{- end }}

{{- /* Takes NAMESPACE/NAME, a group, a resource and verbs. */}}
{{- define "watchpost.ruleOn" }}
{{- include "watchpost.rule" (concat (list (dir (first .))) (rest .) (list (base (first .)))) }}
{{- end }}

{{- /* Takes namespaces, a group and a resource. Only the loss of its CRD proves that a custom kind is gone. */}}
{{- define "watchpost.watch" }}
{{- include "watchpost.rule" (append . "list watch") }}
{{- $group := index . 1 }}
{{- $builtIn := `^(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io$` }}
{{- if and (contains "." $group) (not (regexMatch $builtIn $group)) }}
{{- include "watchpost.rule" (list "" "apiextensions.k8s.io" "customresourcedefinitions" "get" (printf "%s.%s" (index . 2) $group)) }}
{{- end }}
{{- end }}

{{- define "watchpost.plural" }}
{{- $kind := lower .kind }}
{{- if .resource }}{{ .resource }}
{{- else if eq $kind "endpoints" }}{{ $kind }}
{{- else if regexMatch "[^aeiou]y$" $kind }}{{ trimSuffix "y" $kind }}ies
{{- else if regexMatch "(s|x|ch|sh)$" $kind }}{{ $kind }}es
{{- else }}{{ $kind }}s
{{- end }}
{{- end }}

{{- /* Takes the configuration, and the Lease's NAMESPACE/NAME. */}}
{{- define "watchpost.forwarder.needs" }}
{{- $config := first . }}
{{- range $config.routes }}
{{- $group := ternary (dir .watch.apiVersion) "" (contains "/" .watch.apiVersion) }}
{{- include "watchpost.watch" (list .watch.namespaces $group (include "watchpost.plural" .watch)) }}
{{- end }}
{{- include "watchpost.rule" (list "" "" "namespaces" "get" "kube-system") }}
{{- with $config.checkpoint.secret }}
{{- include "watchpost.rule" (list (dir .) "" "secrets" "get list create delete") }}
{{- include "watchpost.ruleOn" (list . "" "secrets" "update") }}
{{- end }}
{{- include "watchpost.rule" (list (dir (last .)) "coordination.k8s.io" "leases" "create") }}
{{- include "watchpost.ruleOn" (list (last .) "coordination.k8s.io" "leases" "get update") }}
{{- end }}

{{- /* The rest take a function's settings. `watches` is for the forwarder, and `needs` for the function. */}}

{{- define "watchpost.node-tagger.watches" }}
{{- include "watchpost.watch" (list "" "" "nodes") }}
{{- end }}

{{- define "watchpost.node-tagger.needs" }}
{{- include "watchpost.rule" (list "" "" "nodes" "get") }}
{{- include "watchpost.rule" (list "default" "events.k8s.io" "events" "create") }}
{{- end }}

{{- define "watchpost.namespace-values.watches" }}
{{- include "watchpost.watch" (list "" "" "namespaces") }}
{{- include "watchpost.watch" (list "" "helm.toolkit.fluxcd.io" "helmreleases") }}
{{- end }}

{{- define "watchpost.namespace-values.needs" }}
{{- include "watchpost.rule" (list "" "" "namespaces" "get list") }}
{{- include "watchpost.rule" (list "" "helm.toolkit.fluxcd.io" "helmreleases" "get list patch") }}
{{- include "watchpost.rule" (list "" "events.k8s.io" "events" "create") }}
{{- end }}

{{- define "watchpost.jenkins-libraries.source" }}
{{- .source | default (ternary "configMaps" "operator" (all .url .credentials)) }}
{{- end }}

{{- define "watchpost.jenkins-libraries.watches" }}
{{- if eq (include "watchpost.jenkins-libraries.source" .) "operator" }}
{{- include "watchpost.watch" (list .namespaces "v2.edp.epam.com" "jenkins") }}
{{- include "watchpost.watch" (list .namespaces "v2.edp.epam.com" "jenkinssharedlibraries") }}
{{- else }}
{{- include "watchpost.watch" (list .namespaces "" "configmaps") }}
{{- end }}
{{- end }}

{{- define "watchpost.jenkins-libraries.needs" }}
{{- $edp := "v2.edp.epam.com" }}
{{- include "watchpost.rule" (list .namespaces "events.k8s.io" "events" "create") }}
{{- if eq (include "watchpost.jenkins-libraries.source" .) "operator" }}
{{- include "watchpost.rule" (list .namespaces $edp "jenkins" "list") }}
{{- include "watchpost.rule" (list .namespaces $edp "jenkinssharedlibraries" "list patch") }}
{{- include "watchpost.rule" (list .namespaces $edp "jenkinssharedlibraries/status" "patch") }}
{{- include "watchpost.rule" (list .namespaces "" "namespaces" "get") }}
{{- else }}
{{- include "watchpost.rule" (list .namespaces "" "configmaps" "list") }}
{{- end }}
{{- if eq (toString .mode) "relay" }}
{{- $name := "jenkins-shared-libraries-controller" }}
{{- include "watchpost.rule" (list .namespaces "" "configmaps" "create") }}
{{- include "watchpost.rule" (list .namespaces "" "configmaps" "get patch" $name) }}
{{- include "watchpost.rule" (list .namespaces $edp "jenkinsscripts" "create") }}
{{- include "watchpost.rule" (list .namespaces $edp "jenkinsscripts" "get delete" $name) }}
{{- else }}
{{- if not .url }}
{{- include "watchpost.rule" (list .namespaces "networking.k8s.io" "ingresses" "get") }}
{{- include "watchpost.rule" (list .namespaces "route.openshift.io" "routes" "get") }}
{{- end }}
{{- if not .credentials }}
{{- include "watchpost.rule" (list .namespaces "" "secrets" "get") }}
{{- else if .credentials.secret }}
{{- include "watchpost.ruleOn" (list .credentials.secret "" "secrets" "get") }}
{{- end }}
{{- end }}
{{- end }}

{{- define "watchpost.flux-install.watches" }}
{{- $namespace := required "flux-install needs `request`" .request | dir }}
{{- include "watchpost.watch" (list $namespace "" "configmaps") }}
{{- include "watchpost.watch" (list $namespace "" "secrets") }}
{{- include "watchpost.watch" (list "" "apiextensions.k8s.io" "customresourcedefinitions") }}
{{- include "watchpost.watch" (list "" "apps" "deployments") }}
{{- include "watchpost.watch" (list "" "fluxcd.controlplane.io" "fluxinstances") }}
{{- end }}

{{- define "watchpost.flux-install.needs" }}
{{- include "watchpost.rule" (list "" "*" "*" "*") }}
{{- end }}

{{- define "watchpost.release-report.watches" }}
{{- include "watchpost.watch" (list "" "helm.toolkit.fluxcd.io" "helmreleases") }}
{{- include "watchpost.watch" (list "" "" "secrets") }}
{{- end }}

{{- define "watchpost.release-report.needs" }}
{{- include "watchpost.rule" (list "" "helm.toolkit.fluxcd.io" "helmreleases" "get list") }}
{{- include "watchpost.rule" (list "" "" "secrets" "get list") }}
{{- include "watchpost.rule" (list "" "events.k8s.io" "events" "get create") }}
{{- with (.notify).service }}
{{- include "watchpost.ruleOn" (list (printf "%s:80" .) "" "services/proxy" "create") }}
{{- end }}
{{- end }}
