{{- /* Turns the rules in catalog.json into items of one YAML list. A test holds them equal to `watchpost rbac`. */}}

{{- /* Takes settings, and a path such as notify.service. Gives that setting as text, which is empty if it is not given. */}}
{{- define "watchpost.setting" }}
{{- $value := first . }}
{{- range splitList "." (last .) }}
{{- if kindIs "map" $value }}{{ $value = get $value . | default "" }}{{ else }}{{ $value = "" }}{{ end }}
{{- end }}
{{- if kindIs "slice" $value }}{{ join "," $value }}{{ else }}{{ $value }}{{ end }}
{{- end }}

{{- /* Takes a key, and the names under it. Helm reads the name 007 as 7, and a role must not be for the wrong object. */}}
{{- define "watchpost.refuseMisreadNames" }}
{{- $key := first . }}
{{- $names := last . }}
{{- range ternary $names (list $names) (kindIs "slice" $names) }}
{{- if not (or (kindIs "string" .) (kindIs "invalid" .)) }}
{{- fail (printf "Helm read a name in `%s` as %s; put it in quotes" $key (toJson .)) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes settings and a text. Replaces a leading {PATH} with that setting. */}}
{{- define "watchpost.fill" }}
{{- $text := last . | default "" }}
{{- $placeholder := regexFind `^\{.*\}` $text }}
{{- if $placeholder }}{{ include "watchpost.setting" (list (first .) (trimAll "{}" $placeholder)) }}{{ end }}
{{- trimPrefix $placeholder $text }}
{{- end }}

{{- /* Takes settings and a rule set's `if`. Gives nothing unless there is no case, or every setting in some case is as expected. */}}
{{- define "watchpost.applies" }}
{{- $settings := first . }}
{{- range $case := last . | default (list dict) }}
{{- $isMet := true }}
{{- range $path, $expected := $case }}
{{- $found := include "watchpost.setting" (list $settings $path) }}
{{- if kindIs "bool" $expected }}{{ $found = ne $found "" }}{{ end }}
{{- $isMet = and $isMet (eq $found $expected) }}
{{- end }}
{{- if $isMet }}yes{{ end }}
{{- end }}
{{- end }}

{{- /* Takes settings and one rule. Gives an item for each of its namespaces, or one for the whole cluster. */}}
{{- define "watchpost.rule" }}
{{- $settings := first . }}
{{- $pattern := last . }}
{{- include "watchpost.refuseMisreadNames" (list "namespaces" $settings.namespaces) }}
{{- $rule := dict "apiGroups" (list ($pattern.group | default "")) "resources" (list $pattern.resource) "verbs" (splitList " " $pattern.verbs) }}
{{- with include "watchpost.fill" (list $settings $pattern.name) }}{{ $_ := set $rule "resourceNames" (list (base .)) }}{{ end }}
{{- $places := include "watchpost.fill" (list $settings $pattern.within) | nospace | splitList "," | compact }}
{{- range $places | default (list "") }}
- {{ dict "namespace" (splitList "/" . | first) "rule" $rule | toJson }}
{{- end }}
{{- end }}

{{- /* Takes settings and a list of rule sets. */}}
{{- define "watchpost.rules" }}
{{- $settings := first . }}
{{- range last . }}
{{- if include "watchpost.applies" (list $settings (get . "if")) }}
{{- range .rules }}{{ include "watchpost.rule" (list $settings .) }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes a list of `permissions`, as a script or a consumer has. */}}
{{- define "watchpost.permissions" }}
{{- range $permission := . }}
{{- include "watchpost.refuseMisreadNames" (list "resourceNames" $permission.resourceNames) }}
{{- range $group := $permission.apiGroups }}
{{- range $resource := $permission.resources }}
{{- range $name := $permission.resourceNames | default (list "") }}
{{- $pattern := dict "group" $group "resource" $resource "verbs" (join " " $permission.verbs) "name" (toString $name) "within" "{namespaces}" }}
{{- include "watchpost.rule" (list $permission $pattern) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes a hook, and its function's `reads`. Gives the rules for each variable that its expressions name, outside quotes. */}}
{{- define "watchpost.reads" }}
{{- $hook := first . }}
{{- $inTemplates := regexFindAll `\{\{.*?\}\}` (toRawJson $hook) -1 }}
{{- $expressions := append $inTemplates (get $hook "if" | toRawJson | trimPrefix `"`) | join " " }}
{{- $code := regexReplaceAll `\\".*?\\"|'.*?'|\\[nt]` $expressions " " }}
{{- range $variable, $patterns := last . }}
{{- if regexMatch (printf `(^|[^.?\w])%s\b` $variable) $code }}
{{- range $patterns }}{{ include "watchpost.rule" (list $hook.watch .) }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes the `watch` of a user's route, and the catalog. Only the loss of its CRD proves that a custom kind is gone. */}}
{{- define "watchpost.watch" }}
{{- $watch := first . }}
{{- if not (and (include "watchpost.setting" (list $watch "apiVersion")) (include "watchpost.setting" (list $watch "kind"))) }}
{{- fail "a route, hook or script in config lacks `watch.apiVersion` or `watch.kind`; `watchpost check` shows which" }}
{{- end }}
{{- $group := ternary (dir $watch.apiVersion) "" (contains "/" $watch.apiVersion) }}
{{- $plural := include "watchpost.plural" $watch }}
{{- include "watchpost.onWatched" (list $watch "list watch") }}
{{- if and (contains "." $group) (not (has $group (last .).builtInGroups)) }}
{{- $crd := dict "group" "apiextensions.k8s.io" "resource" "customresourcedefinitions" "verbs" "get" "name" (printf "%s.%s" $plural $group) }}
{{- include "watchpost.rule" (list $watch $crd) }}
{{- end }}
{{- end }}

{{- /* Takes a `watch`, and verbs. Gives those on the objects that it covers. */}}
{{- define "watchpost.onWatched" }}
{{- $watch := first . }}
{{- $group := ternary (dir $watch.apiVersion) "" (contains "/" $watch.apiVersion) }}
{{- $pattern := dict "group" $group "resource" (include "watchpost.plural" $watch) "verbs" (last .) "name" $watch.onlyName "within" "{namespaces}" }}
{{- include "watchpost.rule" (list $watch $pattern) }}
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
