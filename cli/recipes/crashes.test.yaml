# `watchpost test` runs these, with no cluster.
tests:
  - name: crashing replicas make one alert, and one all-clear
    only: [crashes]
    steps:
      - put: &crashing
          apiVersion: v1
          kind: Pod
          metadata: &of-db
            name: db-0
            namespace: shop
            ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
          status: {containerStatuses: [{name: app, state: {terminated: {exitCode: 1, reason: Error}}}]}
      - put: {<<: *crashing, metadata: {<<: *of-db, name: db-1}}
      - wait: 1m
      - expect:
          - route: crashes
            contains: [StatefulSet shop/db keeps failing, in 2 Pods, "Container app: Error, exit code 1"]
      - forwarder: restart
      - delete: {kind: Pod, namespace: shop, name: db-1}
      - put: {<<: *crashing, status: {containerStatuses: [{name: app, state: {running: {}}}]}}
      - wait: 4m
      - expect: []
      - wait: 2m
      - expect: [{route: crashes, contains: has no failing Pods any more}]
