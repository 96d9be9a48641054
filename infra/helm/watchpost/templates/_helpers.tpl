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
{{- range $name, $settings := (include "watchpost.config" . | fromYaml).functions }}
{{- if and (eq $settings.sink "local") (get $catalog.functions $name).deployment.runsUsersCode }}yes{{ end }}
{{- end }}
{{- end }}

{{- /* Gives nothing unless the forwarder can do without the code of every function. */}}
{{- define "watchpost.isLean" -}}
{{- $hasLocal := false }}
{{- range (include "watchpost.config" . | fromYaml).functions }}{{ $hasLocal = or $hasLocal (eq .sink "local") }}{{ end }}
{{- if not (or $hasLocal .Values.image.fullProgram) }}yes{{ end }}
{{- end }}

{{- define "watchpost.serviceAccount" -}}
{{ .Values.serviceAccount.name | default .Release.Name }}
{{- end }}

{{- define "watchpost.lease" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{- /* What the forwarder's container and the check's have in common. Takes the root, and any more arguments. */}}
{{- define "watchpost.program" -}}
{{- $root := first . }}
{{- $image := $root.Values.image }}
{{- $repository := required "image.repository is missing; docs/deploy.md shows how to build and push the image" $image.repository }}
{{- $version := ternary (printf ":%s" ($image.tag | default $root.Chart.AppVersion)) (printf "@%s" $image.digest) (empty $image.digest) }}
{{- $isLean := include "watchpost.isLean" $root -}}
image: {{ print $repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- if $isLean }}
command: [/usr/local/bin/watchpost-forward]
{{- end }}
args:
  {{- if not $isLean }}
  - forward
  {{- end }}
  - --leader-elect
  - --lease={{ include "watchpost.lease" $root }}
  - "--listen={{ $root.Values.listen.host }}:{{ $root.Values.listen.port }}"
  {{- range last . }}
  - {{ toJson . }}
  {{- end }}
resources:
  {{- toYaml $root.Values.resources | nindent 2 }}
securityContext: {{ toJson $root.Values.securityContext }}
{{- end }}

{{- /* Takes the root and a ConfigMap's name. Gives the `env`, `mounts` and `volumes` for that file, and for any scripts. */}}
{{- define "watchpost.files" -}}
{{- $env := list (dict "name" "WATCHPOST_CONFIG" "value" "/etc/watchpost/watchpost.yaml") }}
{{- $mounts := list (dict "name" "config" "mountPath" "/etc/watchpost" "readOnly" true) }}
{{- $volumes := list (dict "name" "config" "configMap" (dict "name" (last .))) }}
{{- if include "watchpost.runsUsersCode" (first .) }}
{{- /* Programs run in the image's WORKDIR. Their kubeconfigs are kept in memory, off the node's disk. */}}
{{- $env = append $env (dict "name" "WATCHPOST_SCRIPT_FOLDER" "value" ".") }}
{{- $env = append $env (dict "name" "TMPDIR" "value" "/run/watchpost") }}
{{- $mounts = append $mounts (dict "name" "scratch" "mountPath" "/run/watchpost") }}
{{- $volumes = append $volumes (dict "name" "scratch" "emptyDir" (dict "medium" "Memory")) }}
{{- end }}
{{- dict "env" $env "mounts" $mounts "volumes" $volumes | toJson }}
{{- end }}

{{- /* What the forwarder's Pods and the check's have in common. */}}
{{- define "watchpost.podSettings" -}}
# Its variables for a Service called `watchpost` would look like ours.
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The ConfigMap that Pods mount is named by its content, so that an upgrade never changes the file of a running Pod. */}}
{{- define "watchpost.mountedConfigMap" -}}
{{ .Release.Name }}-config-{{ include "watchpost.config" . | sha256sum | trunc 10 }}
{{- end }}
