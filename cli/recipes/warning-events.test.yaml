# `watchpost test` runs these, with no cluster.
tests:
  - name: a workload's warnings make one message, and one failed probe makes none
    only: [warning-events]
    steps:
      - put: &warning
          apiVersion: v1
          kind: Event
          metadata: {name: first, namespace: shop}
          type: Warning
          reason: FailedMount
          message: secret "db" not found
          count: 1
          involvedObject: {kind: Pod, namespace: shop, name: db-0}
      - put: {<<: *warning, metadata: {name: second, namespace: shop}, involvedObject: {kind: Pod, namespace: shop, name: db-1}}
      - put: {<<: *warning, metadata: {name: probe, namespace: shop}, reason: Unhealthy}
      - put: {<<: *warning, metadata: {name: fine, namespace: shop}, reason: Pulled, type: Normal}
      - wait: 1m
      - expect: [{route: warning-events, contains: [FailedMount on StatefulSet shop/db, secret "db" not found]}]
