# Reports a HelmRelease that has failed, and says when it has recovered.
# Set SLACK_URL to the address of an incoming webhook.
cluster: my-cluster
functions:
  webhook:
    sink: local
    channels:
      alerts: {slack: {env: SLACK_URL}}
    hooks:
      helm-releases:
        watch: {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease}
        # A release that waits for another has not failed.
        when: condition(object, "Ready").status == "False" && condition(object, "Ready").reason != "DependencyNotReady"
        # Each retry sets Ready to Unknown, which is no recovery.
        until: condition(object, "Ready").status == "True"
        for: 2m
        events: [added, deleted]
        to: alerts
        text: |-
          {{ workload.title }} is failing in {{ event.cluster }}.
          {{ condition(object, "Ready").message }}
        onDeleted:
          text: '{{ workload.title }} in {{ event.cluster }} {{ event.cause == "unselected" ? "has recovered" : "is gone" }}.'
