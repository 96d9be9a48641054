# Reports a cert-manager Certificate that expires within 14 days, and says when it has been renewed.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      certificates:
        watch: {apiVersion: cert-manager.io/v1, kind: Certificate}
        at: timestamp(object.status.notAfter) - duration("14d")
        events: [added, deleted]
        to: alerts
        text: >-
          Certificate {{ object.metadata.namespace }}/{{ object.metadata.name }} in {{ event.cluster }}
          expires at {{ object.status.notAfter }}.
        onDeleted:
          text: >-
            Certificate {{ object.metadata.namespace }}/{{ object.metadata.name }} in {{ event.cluster }}
            {{ event.cause == "unselected" ? "has been renewed" : "is gone" }}.
