# `watchpost test` runs these, with no cluster.
tests:
  - name: a rollout is reported when it has finished or is stuck, and scaling is not
    only: [rollouts]
    given:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: &web {name: web, namespace: shop}
        spec: {replicas: 1, template: {spec: {containers: [{name: app, image: "web:1"}]}}}
        status:
          observedGeneration: 1
          replicas: 1
          updatedReplicas: 1
          availableReplicas: 1
          conditions: [{type: Progressing, reason: NewReplicaSetAvailable}]
    steps:
      - patch: {kind: Deployment, metadata: *web, spec: {replicas: 2}}
      - patch: {kind: Deployment, metadata: *web, status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2}}
      - patch: {kind: Deployment, metadata: *web, spec: {template: {spec: {containers: [{name: app, image: "web:2"}]}}}}
      - expect: []
      - patch: {kind: Deployment, metadata: *web, status: {observedGeneration: 3}}
      - expect: [{route: rollouts, contains: [shop/web has rolled out, "web:1 → web:2"]}]
      - patch: {kind: Deployment, metadata: *web, spec: {template: {spec: {containers: [{name: app, image: "web:3"}]}}}}
      - patch:
          kind: Deployment
          metadata: *web
          status: {observedGeneration: 4, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}
      - expect: [{route: rollouts, contains: [shop/web is stuck, "web:2 → web:3"]}]
