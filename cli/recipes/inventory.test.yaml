# `watchpost test` runs these, with no cluster.
tests:
  - name: each Ingress is put, and deleted even if it went while the forwarder was stopped
    only: [inventory]
    given:
      - apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: www, namespace: shop, uid: its-uid}
        spec: {rules: [{host: shop.example.org}]}
    steps:
      - expect: [{route: inventory, contains: [PUT, /its-uid, "name: shop/www", shop.example.org]}]
      - wait: 25h
      - expect: [{route: inventory, change: resynced}]
      - forwarder: stop
      - delete: {kind: Ingress, namespace: shop, name: www}
      - forwarder: start
      - expect: [{route: inventory, contains: [DELETE, /its-uid]}]
