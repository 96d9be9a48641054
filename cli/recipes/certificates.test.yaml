# `watchpost test` runs these, with no cluster.
tests:
  - name: a Certificate is reported 14 days before it expires, and when it is renewed
    only: [certificates]
    start: "2026-01-01T00:00:00Z"
    given:
      - apiVersion: cert-manager.io/v1
        kind: Certificate
        metadata: {name: www, namespace: shop}
        status: {notAfter: "2026-01-22T00:00:00Z"}
    steps:
      - wait: 6d
      - expect: []
      - wait: 1d
      - expect: [{route: certificates, contains: [Certificate shop/www, expires at 2026-01-22]}]
      - patch: {kind: Certificate, metadata: {name: www, namespace: shop}, status: {notAfter: "2026-04-08T00:00:00Z"}}
      - expect: [{route: certificates, contains: has been renewed}]
