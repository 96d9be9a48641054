# `watchpost test` runs these, with no cluster.
tests:
  - name: a workload is restarted when its Secret's data changes, and not for a label
    only: [restart]
    given:
      - {apiVersion: v1, kind: Secret, metadata: {name: db, namespace: default}, stringData: {password: one}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: default, annotations: {watchpost/restart: "true"}}
        spec:
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec: {containers: [{name: app, image: "web:1", envFrom: [{secretRef: {name: db}}]}]}
    steps:
      - patch: {kind: Secret, metadata: {name: db, namespace: default, labels: {tier: gold}}}
      - expect: []
      - patch: {kind: Secret, metadata: {name: db, namespace: default}, stringData: {password: two}}
      - expect: [{route: restart, change: changed, object: Deployment/default/web}]
