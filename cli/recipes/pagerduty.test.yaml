# `watchpost test` runs these, with no cluster.
tests:
  - name: five minutes with no Pod raise an alert, and two with one resolve it
    only: [unavailable]
    steps:
      - put: {apiVersion: apps/v1, kind: Deployment, metadata: &web {name: web, namespace: shop}, spec: {replicas: 2}}
      - wait: 4m
      - expect: []
      - wait: 1m
      - expect: [{route: unavailable, contains: ["event_action: trigger", shop/web is unavailable]}]
      - patch: {kind: Deployment, metadata: *web, status: {availableReplicas: 1}}
      - wait: 1m
      - expect: []
      - wait: 1m
      - expect: [{route: unavailable, contains: "event_action: resolve"}]
