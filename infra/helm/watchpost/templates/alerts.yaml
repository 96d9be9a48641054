{{- if .Values.alerts.enabled }}
{{- $ours := printf "{namespace=%q,job=%q}" .Release.Namespace .Release.Name -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "watchpost.metadata" (list . .Values.alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: watchpost
      rules:
        - alert: WatchpostNoLeader
          expr: absent(watchpost_leader{{ $ours }} == 1)
          for: 5m
          labels: {severity: critical}
          annotations: {summary: No forwarder is sending.}
        - alert: WatchpostWatchSilent
          expr: watchpost_watch_silence_seconds{{ $ours }} > 300
          labels: {severity: warning}
          annotations: {summary: "The API server has not answered the route {{ `{{ $labels.route }}` }} for five minutes."}
        - alert: WatchpostRouteHeld
          expr: max by (route) (watchpost_route_held{{ $ours }}) > 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "The route {{ `{{ $labels.route }}` }} sends nothing, for a wrong path or a missing secret. `watchpost status` says which."}
        - alert: WatchpostEventsStuck
          expr: watchpost_oldest_unsent_age_seconds{{ $ours }} > 900
          labels: {severity: warning}
          annotations: {summary: "A change has waited 15 minutes for the sink {{ `{{ $labels.sink }}` }}."}
        - alert: WatchpostEventsFailing
          expr: max by (route) (watchpost_events_failing{{ $ours }}) > 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "An event of the route {{ `{{ $labels.route }}` }} keeps failing. `watchpost status` says why."}
        - alert: WatchpostEventsLetGo
          expr: increase(watchpost_objects_let_go_total{{ $ours }}[15m]) > 0
          labels: {severity: warning}
          annotations: {summary: "The route {{ `{{ $labels.route }}` }} has dropped events, since too many waited for its target."}
        - alert: WatchpostRejections
          expr: increase(watchpost_events_rejected_total{{ $ours }}[15m]) > 0
          labels: {severity: warning}
          annotations: {summary: "An object on the route {{ `{{ $labels.route }}` }} asks for the impossible."}
        - alert: WatchpostCheckpointFailing
          expr: increase(watchpost_checkpoint_failures_total{{ $ours }}[5m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: The checkpoint can't be saved.}
{{- end }}
