{{- /* Takes the root and the user's configuration. Gives that configuration with the chosen recipes added. */}}
{{- define "watchpost.withRecipes" }}
{{- $root := first . }}
{{- $config := deepCopy (last .) }}
{{- $texts := $root.Files.Get "recipes.json" | fromJson }}
{{- $recipes := dict }}
{{- /* `--set` keeps the spaces in {a, b}, and makes one empty name of {}. */}}
{{- range $name := compact $root.Values.recipes }}
  {{- $text := get $texts (trim $name) }}
  {{- if not $text }}
    {{- fail (printf "there is no recipe called %q; the recipes are %s" $name (keys $texts | sortAlpha | join ", ")) }}
  {{- end }}
  {{- $recipes = mergeOverwrite $recipes (omit (fromYaml $text) "cluster") }}
{{- end }}

{{- include "watchpost.refuseUnusedChannels" (list $recipes $config) }}
{{- range $function, $settings := $config.functions }}
  {{- include "watchpost.dropWhatIsReplaced" (list (dig "functions" $function dict $recipes) $settings) }}
{{- end }}
{{- $whole := mergeOverwrite $recipes $config }}
{{- include "watchpost.refuseUnfinishedRecipes" (list $root.Values $whole) }}
{{- toYaml $whole }}
{{- end }}

{{- /*
Takes a function's settings in the recipes and in the user's configuration. Removes from the first whatever the user has
replaced, since a deep merge would mix the two: a channel would get two services, or a secret two sources.
*/}}
{{- define "watchpost.dropWhatIsReplaced" }}
{{- $ours := first . }}
{{- $theirs := last . }}
{{- if $theirs.namespaces }}{{ $_ := unset $ours "allNamespaces" }}{{ end }}
{{- range $name, $_ := $theirs.channels }}{{ $_ := unset ($ours.channels | default dict) $name }}{{ end }}
{{- range $section := list "hooks" "rules" }}
  {{- $entries := get $ours $section | default dict }}
  {{- range $name, $entry := get $theirs $section | default dict }}
    {{- if dig "watch" "kind" "" $entry }}
      {{- /* An entry that says what it watches is complete. */}}
      {{- $_ := unset $entries $name }}
    {{- else if hasKey $entries $name }}
      {{- range $key := without (keys $entry) "watch" }}{{ $_ := unset (get $entries $name) $key }}{{ end }}
    {{- else }}
      {{- fail (printf "`%s` in config has no `watch.kind`, and the recipes' %s are: %s" $name $section (keys $entries | sortAlpha | join ", ")) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Takes the recipes and the user's configuration. A channel that nothing posts to was meant to replace theirs. */}}
{{- define "watchpost.refuseUnusedChannels" }}
{{- $ours := dig "functions" "webhook" "channels" dict (first .) }}
{{- $webhook := dig "functions" "webhook" dict (last .) }}
{{- range $name, $_ := $webhook.channels }}
  {{- if not (or $webhook.hooks (hasKey $ours $name)) }}
    {{- fail (printf "nothing posts to the channel %s; to have the recipes post there, call it `alerts`" $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Takes the values and a configuration. Fails if a recipe still lacks what its comments ask the user for. */}}
{{- define "watchpost.refuseUnfinishedRecipes" }}
{{- $values := first . }}
{{- $config := last . }}
{{- if contains "//cmdb.example.org/" (dig "functions" "webhook" "hooks" "inventory" "url" "" $config | toString) }}
  {{- fail "the recipe inventory has a made-up URL; give yours in config.functions.webhook.hooks.inventory.url" }}
{{- end }}
{{- if not (or $values.envSecret $values.envFrom) }}
  {{- $given := list }}
  {{- range $values.env }}{{ $given = append $given .name }}{{ end }}
  {{- range regexFindAll `\{"env":"\w+` (toJson $config) -1 }}
    {{- $variable := trimPrefix `{"env":"` . }}
    {{- if not (has $variable $given) }}
      {{- fail (printf "the configuration needs the variable %s; put it in a Secret, and name that with `--set envSecret=NAME`" $variable) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
