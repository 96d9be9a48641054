# Reports each workload that has run out of memory, at most once for each hour in which it did.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      out-of-memory:
        watch: {apiVersion: v1, kind: Pod}
        # A container that stays down is left to the recipe `crashes`.
        when: failure.reason == "OOMKilled" && !failure.down
        # A time's first 13 characters are its hour.
        groupBy: "[workload, failure.time.substring(0, 13)]"
        changesOnly: true
        to: alerts
        text: "{{ workload.title }} ran out of memory in {{ event.cluster }}, in the container {{ failure.container }}."
