# Reports a Node that has not been Ready for five minutes, and says when that ends.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      not-ready:
        watch: {apiVersion: v1, kind: Node}
        when: condition(object, "Ready").status != "True"
        for: 5m
        events: [added, deleted]
        to: alerts
        text: "Node {{ object.metadata.name }} in {{ event.cluster }} has not been Ready for five minutes."
        onDeleted:
          text: 'Node {{ object.metadata.name }} in {{ event.cluster }} {{ event.cause == "unselected" ? "is Ready again" : "is gone" }}.'
