# Reports each workload whose containers keep failing, with the reason and the last log lines, and says when that is over.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      crashes:
        watch: {apiVersion: v1, kind: Pod}
        when: failure.down
        # A crashing container runs for a while between its crashes.
        keepFor: 5m
        groupBy: workload
        to: alerts
        # Logs can hold secrets. If the channel's readers should not see them, remove the last line.
        text: |-
          {{ workload.title }} keeps failing in {{ event.cluster }}, in {{ group.size }} {{ group.size == 1 ? "Pod" : "Pods" }}.
          Container {{ failure.container }}: {{ failure.why }}
          {{ logs }}
        onDeleted: {text: "{{ workload.title }} has no failing Pods any more in {{ event.cluster }}."}
