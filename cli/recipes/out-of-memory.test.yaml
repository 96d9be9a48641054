# `watchpost test` runs these, with no cluster.
tests:
  - name: running out of memory is reported once for each hour
    only: [out-of-memory]
    steps:
      - put:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, namespace: shop}
          status:
            containerStatuses:
              - {name: app, lastState: {terminated: {exitCode: 137, reason: OOMKilled, finishedAt: "2026-01-01T00:00:00Z"}}}
      - wait: 10m
      - expect: [{route: out-of-memory, contains: [Pod shop/web ran out of memory, in the container app]}]
      - patch:
          kind: Pod
          metadata: {name: web, namespace: shop}
          status:
            containerStatuses:
              - {name: app, lastState: {terminated: {exitCode: 137, reason: OOMKilled, finishedAt: "2026-01-01T00:10:00Z"}}}
      - wait: 50m
      - expect: []
      - patch:
          kind: Pod
          metadata: {name: web, namespace: shop}
          status:
            containerStatuses:
              - {name: app, lastState: {terminated: {exitCode: 137, reason: OOMKilled, finishedAt: "2026-01-01T01:00:00Z"}}}
      - wait: 1m
      - expect: [{route: out-of-memory}]
