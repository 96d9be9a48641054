apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "watchpost.metadata" (list .) | nindent 2 }}
data:
  watchpost.yaml: |
    {{- include "watchpost.config" . | nindent 4 }}
