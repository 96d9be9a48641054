{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "watchpost.metadata" (list .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "watchpost.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .Values.listen.port }}}]
      from: {{ toJson .Values.networkPolicy.from }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53}]
    # The API server and the clouds, whose addresses a chart can't know.
    - ports: [{port: 443}, {port: 6443}]
    # The identity agents of EKS and GKE.
    - to: [{ipBlock: {cidr: 169.254.170.23/32}}, {ipBlock: {cidr: "fd00:ec2::23/128"}}, {ipBlock: {cidr: 169.254.169.254/32}}]
      ports: [{port: 80}]
    - to: [{ipBlock: {cidr: 169.254.169.252/32}}]
      ports: [{port: 988}]
    {{- range .Values.networkPolicy.extraEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
