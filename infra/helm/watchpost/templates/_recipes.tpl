{{- /* Takes the root and a configuration. Gives the chosen recipes, with that configuration laid over them. */}}
{{- define "watchpost.withRecipes" }}
{{- $root := first . }}
{{- $config := last . }}
{{- $recipes := $root.Files.Get "recipes.json" | fromJson }}
{{- $whole := dict }}
{{- range $name := $root.Values.recipes }}
  {{- if not (hasKey $recipes $name) }}
    {{- fail (printf "there is no recipe called %s; the recipes are %s" $name (keys $recipes | sortAlpha | join ", ")) }}
  {{- end }}
  {{- $whole = mergeOverwrite $whole (omit (get $recipes $name | fromYaml) "cluster") }}
{{- end }}

{{- /* The user's channel replaces a recipe's. Merged, it could name two services. */}}
{{- $channels := dig "functions" "webhook" "channels" dict $whole }}
{{- range $name, $_ := dig "functions" "webhook" "channels" dict $config }}{{ $_ := unset $channels $name }}{{ end }}
{{- /* Likewise, the user's choice of namespaces replaces the recipe's choice of all. */}}
{{- if dig "functions" "restart" "namespaces" nil $config }}
  {{- $_ := unset (dig "functions" "restart" dict $whole) "allNamespaces" }}
{{- end }}
{{- $whole = mergeOverwrite $whole (deepCopy $config) }}

{{- include "watchpost.refuseUnfinishedRecipes" (list $root $whole) }}
{{- toYaml $whole }}
{{- end }}

{{- /* Takes the root and a configuration. Fails if a recipe still lacks what its comments ask the user for. */}}
{{- define "watchpost.refuseUnfinishedRecipes" }}
{{- $values := (first .).Values }}
{{- $config := last . }}
{{- range $name, $hook := dig "functions" "webhook" "hooks" dict $config }}
  {{- if and (has $name $values.recipes) (contains ".example.org/" (toString $hook.url)) }}
    {{- fail (printf "the recipe %s has a made-up URL; give yours in config.functions.webhook.hooks.%s.url" $name $name) }}
  {{- end }}
{{- end }}
{{- $variable := regexFind `\{"env":"\w+` (toJson $config) | trimPrefix `{"env":"` }}
{{- if and $variable (not (or $values.envSecret $values.envFrom $values.env)) }}
  {{- fail (printf "the configuration needs the variable %s; put it in a Secret, and name that with `--set envSecret=NAME`" $variable) }}
{{- end }}
{{- end }}
