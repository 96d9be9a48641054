# Tells Slack when a Job has failed for good.
# Set SLACK_URL to the address of an incoming webhook, and start `watchpost run`.

cluster: my-cluster

functions:
  webhook:
    sink: local
    hooks:
      failed-jobs:
        watch: {apiVersion: batch/v1, kind: Job}
        fields: ["status.conditions[type=Failed].status", "status.conditions[type=Failed].reason"]
        when: object.status.conditions.exists(c, c.type == "Failed" && c.status == "True")
        events: [added]
        changesOnly: true
        url: {env: SLACK_URL}
        slack: >-
          Job {{ object.metadata.namespace }}/{{ object.metadata.name }} failed:
          {{ object.status.conditions[0].?reason.orValue("no reason given") }}
