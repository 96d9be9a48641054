{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "watchpost.metadata" (list .) | nindent 2 }}
spec:
  clusterIP: None
  # An unready leader is the one whose metrics matter most.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: {{ .Values.listen.port }}, targetPort: http}
  selector:
    {{- include "watchpost.selector" . | nindent 4 }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "watchpost.metadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  endpoints:
    - port: http
  selector:
    matchLabels:
      {{- include "watchpost.selector" . | nindent 6 }}
{{- end }}
