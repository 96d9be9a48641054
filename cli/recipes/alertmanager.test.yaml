# `watchpost test` runs these, with no cluster.
tests:
  - name: an alert is raised, repeated each minute, and resolved
    only: [alertmanager]
    steps:
      - put:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, namespace: shop}
          status: {containerStatuses: [{name: app, state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}
      - wait: 45s
      - expect: [{route: alertmanager, contains: ["workload: Pod/web", "OOMKilled, exit code 137"], lacks: endsAt}]
      - wait: 10m
      - expect: [{route: alertmanager, change: resynced, times: 10}]
      - wait: 20s
      - expect: [{route: alertmanager, change: resynced}]
      - delete: {kind: Pod, namespace: shop, name: web}
      - wait: 1h
      - expect: [{route: alertmanager, contains: ["workload: Pod/web", endsAt]}]
