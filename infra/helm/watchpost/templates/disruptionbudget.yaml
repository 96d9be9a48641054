apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "watchpost.metadata" (list .) | nindent 2 }}
spec:
  # Never blocks a drain, even with one replica: the checkpoint covers the gap.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "watchpost.selector" . | nindent 6 }}
