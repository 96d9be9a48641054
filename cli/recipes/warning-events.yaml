# Reports new Warning Events, once for each workload and reason.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      warning-events:
        watch: {apiVersion: v1, kind: Event, fieldSelector: type=Warning}
        # Healthy rollouts cause a few of these.
        when: >-
          !(object.?reason.orValue("") in ["Unhealthy", "FailedToUpdateEndpoint", "FailedToUpdateEndpointSlices"])
          || object.count >= 10
        groupBy: '[workload, object.?reason.orValue("")]'
        changesOnly: true
        to: alerts
        text: '{{ object.?reason.orValue("Warning") }} on {{ workload.title }} in {{ event.cluster }}: {{ object.?message }}'
