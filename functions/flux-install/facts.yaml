# What this function must be allowed. After a change, run infra/generate.

connection: true

kubernetes:
  # The operator is bound to cluster-admin, and nobody can grant more than they hold.
  - rules: [{group: "*", resource: "*", verbs: "*"}]

deployment:
  needsOneOf: [request]
  watchesWithin: "{request}"
  examples:
    - settings: "request: watchpost/flux-install"
