# Tells Slack when a Deployment's images change, and from what to what.
# Set SLACK_URL to the address of an incoming webhook, and start `watchpost run`.

cluster: my-cluster

functions:
  webhook:
    sink: local
    hooks:
      image-changes:
        watch: {apiVersion: apps/v1, kind: Deployment}
        fields: ["spec.template.spec.containers[*].name", "spec.template.spec.containers[*].image"]
        events: [changed]
        previous: true
        # Containers that were only renamed or put in another order are no news.
        if: >-
          object.spec.template.spec.containers.map(c, c.image).sort() !=
          previous.spec.template.spec.containers.map(c, c.image).sort()
        url: {env: SLACK_URL}
        # It names only the containers that differ. One that is new comes from "nothing".
        slack: >-
          {{ object.metadata.namespace }}/{{ object.metadata.name }} went
          from {{ [previous.spec.template.spec.containers.filter(c, !(c in object.spec.template.spec.containers))
          .map(c, c.image).join(", "), "nothing"].filter(text, text != "")[0] }}
          to {{ [object.spec.template.spec.containers.filter(c, !(c in previous.spec.template.spec.containers))
          .map(c, c.image).join(", "), "nothing"].filter(text, text != "")[0] }}
