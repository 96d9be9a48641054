# Reports each change to a Deployment's images, from what to what.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      image-changes:
        watch: {apiVersion: apps/v1, kind: Deployment}
        fields: ["spec.template.spec.containers[*].image", "spec.template.spec.initContainers[*].image"]
        events: [changed]
        previous: true
        # Containers that were only put in another order are no news.
        if: imageChanges(previous, object) != []
        to: alerts
        text: '{{ workload.title }} in {{ event.cluster }}: {{ imageChanges(previous, object).join(", ") }}'
