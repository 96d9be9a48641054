# What this function must be allowed. After a change, run infra/generate.

connection: true

kubernetes:
  - rules:
      - {resource: namespaces, verbs: get list}
      - {group: helm.toolkit.fluxcd.io, resource: helmreleases, verbs: get list patch}
      - {group: events.k8s.io, resource: events, verbs: create}

deployment:
  needsOneOf: [releaseSelector, allReleases]
  examples:
    - settings: "releaseSelector: platform=tenant"
