# `watchpost test` runs these, with no cluster.
tests:
  - name: a copy follows its source, and comes back if it is deleted
    only: [pull-secret]
    given:
      - {apiVersion: v1, kind: Namespace, metadata: {name: platform}}
      - {apiVersion: v1, kind: Secret, metadata: {name: registry, namespace: platform}, stringData: {token: one}}
    steps:
      - put: {apiVersion: v1, kind: Namespace, metadata: {name: bystander}}
      - put: {apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {team: blue}}}
      - expect: [{route: pull-secret, change: added, object: Secret/blue/registry, contains: "data.token: b25l"}]
      - patch: {kind: Secret, metadata: {name: registry, namespace: platform}, stringData: {token: two}}
      - expect: [{route: pull-secret, change: changed, object: Secret/blue/registry, contains: "data.token: dHdv"}]
      - delete: {kind: Secret, namespace: blue, name: registry}
      - expect: [{route: pull-secret, change: added, object: Secret/blue/registry}]
