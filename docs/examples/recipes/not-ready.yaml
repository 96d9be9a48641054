# Tells Slack when a Node has not been Ready for five minutes, and when that ends.
# Set SLACK_URL to the address of an incoming webhook, and start `watchpost run`.

cluster: my-cluster

functions:
  webhook:
    sink: local
    hooks:
      not-ready:
        watch: {apiVersion: v1, kind: Node}
        fields: ["status.conditions[type=Ready].status"]
        when: object.status.conditions.exists(c, c.type == "Ready" && c.status != "True")
        for: 5m
        events: [added, deleted]
        url: {env: SLACK_URL}
        slack: "Node {{ object.metadata.name }} has not been Ready for five minutes"
        onDeleted:
          slack: 'Node {{ object.metadata.name }} {{ event.cause == "unselected" ? "is Ready again" : "is gone" }}'
