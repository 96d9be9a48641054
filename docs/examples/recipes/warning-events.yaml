# Tells Slack of each new Warning Event. A repeat only raises the Event's count, which is no field here.
# Set SLACK_URL to the address of an incoming webhook, and start `watchpost run`.

cluster: my-cluster

functions:
  webhook:
    sink: local
    hooks:
      warning-events:
        watch: {apiVersion: v1, kind: Event, fieldSelector: type=Warning}
        fields: [reason, message, involvedObject.kind, involvedObject.name]
        events: [added]
        changesOnly: true
        url: {env: SLACK_URL}
        slack: >-
          {{ object.?reason.orValue("Warning") }} on {{ object.involvedObject.kind }}
          {{ object.metadata.namespace }}/{{ object.involvedObject.name }}: {{ object.?message.orValue("") }}
