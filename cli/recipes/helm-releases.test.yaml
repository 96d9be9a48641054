# `watchpost test` runs these, with no cluster.
tests:
  - name: a failing release is reported once through its retries, and when it recovers
    only: [helm-releases]
    steps:
      - put: &failing
          apiVersion: helm.toolkit.fluxcd.io/v2
          kind: HelmRelease
          metadata: {name: web, namespace: shop}
          status: {conditions: [{type: Ready, status: "False", reason: UpgradeFailed, message: timed out}]}
      - wait: 2m
      - expect: [{route: helm-releases, contains: [HelmRelease shop/web is failing, timed out]}]
      - put: {<<: *failing, status: {conditions: [{type: Ready, status: Unknown, reason: Progressing}]}}
      - put: *failing
      - wait: 1h
      - expect: []
      - put: {<<: *failing, status: {conditions: [{type: Ready, status: "True", reason: UpgradeSucceeded}]}}
      - expect: [{route: helm-releases, contains: has recovered}]
