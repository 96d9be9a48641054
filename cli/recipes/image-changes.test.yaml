# `watchpost test` runs these, with no cluster.
tests:
  - name: a new image is reported, even if it came while the forwarder was stopped
    only: [image-changes]
    steps:
      - put:
          apiVersion: apps/v1
          kind: Deployment
          metadata: &web {name: web, namespace: shop}
          spec: {template: {spec: {containers: [{name: app, image: "web:1"}]}}}
      - patch: {kind: Deployment, metadata: *web, spec: {replicas: 3}}
      - expect: []
      - forwarder: stop
      - patch: {kind: Deployment, metadata: *web, spec: {template: {spec: {containers: [{name: app, image: "web:2"}]}}}}
      - forwarder: start
      - expect: [{route: image-changes, contains: [Deployment shop/web, "web:1 → web:2"]}]
