# Reports when a Deployment has rolled out new images, or is stuck past its progressDeadlineSeconds.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      rollouts:
        watch: {apiVersion: apps/v1, kind: Deployment}
        fields:
          - spec.template.spec.containers[*].image
          - spec.template.spec.initContainers[*].image
          - status.conditions[type=Progressing].reason
        # While a rollout runs, `previous` keeps the state in which the last one ended.
        when: rollout(object) != "running"
        events: [changed]
        previous: true
        to: alerts
        text: |-
          {{ workload.title }} {{ rollout(object) == "stuck" ? "is stuck" : "has rolled out" }} in {{ event.cluster }}.
          {{ imageChanges(previous, object).join(", ") }}
