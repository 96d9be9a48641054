# Reports each Job that has failed for good.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      failed-jobs:
        watch: {apiVersion: batch/v1, kind: Job}
        when: condition(object, "Failed").status == "True"
        events: [added]
        changesOnly: true
        to: alerts
        text: >-
          Job {{ object.metadata.namespace }}/{{ object.metadata.name }} has failed in {{ event.cluster }}:
          {{ condition(object, "Failed").message }}
