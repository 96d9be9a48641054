{{- /* Turns the value `config`, which is either text or keys and values, into the text of the forwarder's file. */}}
{{- define "watchpost.config" }}
{{- $given := .Values.config | default dict }}
{{- $isText := kindIs "string" $given }}
{{- $catalog := .Files.Get "catalog.json" | fromJson }}
{{- $config := dict }}
{{- if and $isText .Values.recipes }}
  {{- /* Merging would have Helm read the text by its own rules, and write it anew. */}}
  {{- fail "`recipes` can't be added to a config that is text; write them into your file with `watchpost init`, or give config as keys and values" }}
{{- else if $isText }}
  {{- $config = fromYaml $given }}
  {{- with $config.Error }}{{ fail (printf "config is not valid YAML; `watchpost check` shows the place (%s)" .) }}{{ end }}
{{- else }}
  {{- /* A section whose entries are all commented out has no value. */}}
  {{- range $section, $entries := $given }}
    {{- if not (kindIs "invalid" $entries) }}{{ $_ := set $config $section $entries }}{{ end }}
  {{- end }}
  {{- include "watchpost.refuseMisread" (dict "path" "config" "key" "" "value" $config "typedKeys" $catalog.typedKeys) }}
{{- end }}
{{- if .Values.recipes }}{{ $config = include "watchpost.withRecipes" (list . $config) | fromYaml }}{{ end }}
{{- include "watchpost.refuseIncomplete" (list $config $catalog) }}

{{- $usesOurSecret := include "watchpost.usesOurSecret" (list . $config.checkpoint) }}
{{- if $usesOurSecret }}
  {{- $_ := set $config "checkpoint" (dict "secret" (printf "%s/%s-state" .Release.Namespace .Release.Name)) }}
{{- end }}
{{- include "watchpost.refuseSharedNamespace" (list . $config) }}

{{- if not $isText }}
  {{- toYaml $config }}
{{- else if $usesOurSecret }}
  {{- include "watchpost.withCheckpoint" (list $given $config) }}
{{- else }}
  {{- $given }}
{{- end }}
{{- end }}

{{- /* Takes a configuration and the catalog. Fails for what the chart itself can't do without. */}}
{{- define "watchpost.refuseIncomplete" }}
{{- $config := first . }}
{{- $known := (last .).functions }}
{{- if not $config.cluster }}{{ fail "config.cluster is missing; set it to the name that messages should use for this cluster" }}{{ end }}
{{- if not (kindIs "string" $config.cluster) }}{{ fail "Helm does not read config.cluster as text; put it in quotes" }}{{ end }}
{{- if not (or $config.functions $config.routes) }}{{ fail "there is nothing to watch; add recipes, config.functions or config.routes" }}{{ end }}
{{- range $name, $settings := $config.functions }}
  {{- if not (hasKey $known $name) }}
    {{- fail (printf "config.functions.%s is unknown; the functions are %s" $name (keys $known | sortAlpha | join ", ")) }}
  {{- end }}
  {{- if not (include "watchpost.setting" (list $settings "sink")) }}
    {{- fail (printf "config.functions.%s has no `sink`; write `sink: local`, or name one from `sinks:`" $name) }}
  {{- end }}
{{- end }}
{{- end }}

{{- /*
Helm parses values before a template sees them, and by the older rules of YAML. So `no` arrives as false, 1.10 as 1.1,
007 as 7, the key `y` as "true", and `!has(x)` as empty text. What was typed is lost, so this fails for each value that
may have been changed. It takes a value with its `path` and `key`, and the `typedKeys`, which do take a number or a boolean.
*/}}
{{- define "watchpost.refuseMisread" }}
{{- $asText := "give the configuration as text, with `config: |` or `--set-file config=watchpost.yaml`" }}
{{- $inBody := or .inBody (regexMatch `\.hooks\..+\.body$|\.rules\.[^.]+\.(create|patch)$` .path) }}
{{- if kindIs "map" .value }}
  {{- range $key, $value := .value }}
    {{- if or (has $key (list "true" "false")) (and $inBody (regexMatch `^-?[0-9][0-9.e+-]*$` $key)) }}
      {{- fail (printf "Helm read a key of %s as %s, which may not be what you typed; %s" $.path $key $asText) }}
    {{- end }}
    {{- $inner := dict "path" (print $.path "." $key) "key" $key "value" $value "inBody" $inBody "typedKeys" $.typedKeys }}
    {{- include "watchpost.refuseMisread" $inner }}
  {{- end }}
{{- else if kindIs "slice" .value }}
  {{- range $index, $value := .value }}
    {{- $inner := dict "path" (printf "%s[%d]" $.path $index) "key" "" "value" $value "inBody" $inBody "typedKeys" $.typedKeys }}
    {{- include "watchpost.refuseMisread" $inner }}
  {{- end }}
{{- else if kindIs "invalid" .value }}
  {{- /* These two have no settings that must be given. */}}
  {{- if not (regexMatch `^config\.(sinks\..+\.stdout|clusters\.[^.]+)$` .path) }}
    {{- fail (printf "%s has no value; give it one, or remove the key" .path) }}
  {{- end }}
{{- else if kindIs "string" .value }}
  {{- if and (empty .value) (not $inBody) (has .key (list "when" "if" "labelSelector" "releaseSelector")) }}
    {{- fail (printf "%s is empty, and Helm drops a value that begins with `!`; put it in quotes, or remove the key" .path) }}
  {{- end }}
{{- else if or $inBody (not (has .key .typedKeys)) }}
  {{- fail (printf "Helm read %s as %s, which may not be what you typed; put it in quotes if it is text, or %s" .path (toJson .value) $asText) }}
{{- end }}
{{- end }}

{{- /*
Takes the root, and the `checkpoint` as it was given. Gives nothing if that stays as it is. A relative path, as a file
for a laptop has, would lie in the read-only folder of the configuration, so the release's Secret takes its place.
*/}}
{{- define "watchpost.usesOurSecret" }}
{{- $values := (first .).Values }}
{{- $checkpoint := last . }}
{{- $file := include "watchpost.setting" (list $checkpoint "file") }}
{{- if not $checkpoint }}
  {{- "yes" }}
{{- else if isAbs $file }}
  {{- $isOnAVolume := false }}
  {{- range $values.volumeMounts }}
    {{- $folder := printf "%s/" (clean .mountPath) }}
    {{- $isOnAVolume = or $isOnAVolume (and (not .readOnly) (hasPrefix $folder (clean $file))) }}
  {{- end }}
  {{- if not $isOnAVolume }}
    {{- fail (printf "config.checkpoint.file is %s, which is on no writable volume; remove `checkpoint`, and the chart keeps it in a Secret" $file) }}
  {{- end }}
{{- else if $file }}
  {{- range $values.volumes }}
    {{- if or .persistentVolumeClaim .hostPath .nfs }}
      {{- fail (printf "config.checkpoint.file is %s; give its whole path if it is on the volume %s, or remove `checkpoint`, and the chart keeps it in a Secret" $file .name) }}
    {{- end }}
  {{- end }}
  {{- "yes" }}
{{- end }}
{{- end }}

{{- /* Takes a file's text, and the configuration that it should come to. Changes only the text's `checkpoint`. */}}
{{- define "watchpost.withCheckpoint" }}
{{- $text := first . }}
{{- $wanted := last . }}
{{- $line := printf "checkpoint: {secret: %s}" $wanted.checkpoint.secret }}
{{- $entry := `(?m)^checkpoint:.*(\n[ \t]+\S.*)*` }}
{{- if regexMatch $entry $text }}
  {{- $text = regexReplaceAllLiteral $entry $text $line }}
{{- else if hasSuffix "\n" $text }}
  {{- $text = print $text $line "\n" }}
{{- else }}
  {{- /* A line break at the end would become part of a last value that is a block of text. */}}
  {{- $text = regexReplaceAllLiteral `(?m)^cluster:` $text (print $line "\ncluster:") }}
{{- end }}
{{- if not (deepEqual (fromYaml $text) $wanted) }}
  {{- fail (printf "the chart can't put the checkpoint into config as that is laid out; write `%s` there yourself" $line) }}
{{- end }}
{{- $text }}
{{- end }}

{{- /* Takes the root and a configuration. RBAC can't limit the rights on the checkpoint's parts to their names. */}}
{{- define "watchpost.refuseSharedNamespace" }}
{{- $root := first . }}
{{- $shared := list "default" "kube-system" }}
{{- $danger := "where the forwarder could read and delete every Secret" }}
{{- $toStay := "To keep a release that is already so, set allowSharedNamespace=true" }}
{{- $secretsNamespace := include "watchpost.setting" (list (last .) "checkpoint.secret") | splitList "/" | first }}
{{- if not $root.Values.allowSharedNamespace }}
  {{- if has $root.Release.Namespace $shared }}
    {{- fail (printf "the release is in the namespace %s, %s; give it its own, with `--namespace watchpost --create-namespace`. %s" $root.Release.Namespace $danger $toStay) }}
  {{- else if has $secretsNamespace $shared }}
    {{- fail (printf "config.checkpoint is in the namespace %s, %s; remove `checkpoint`, and the chart keeps it in the release's. %s" $secretsNamespace $danger $toStay) }}
  {{- end }}
{{- end }}
{{- end }}
