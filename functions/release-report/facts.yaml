# What this function must be allowed. After a change, run infra/generate.

connection: true

kubernetes:
  - rules:
      - {group: helm.toolkit.fluxcd.io, resource: helmreleases, verbs: get list, within: "{namespaces}"}
      - {resource: secrets, verbs: get list, within: "{namespaces}"}
      - {group: events.k8s.io, resource: events, verbs: get create, within: "{namespaces}"}
  - if: [{notify.service: true}]
    rules: [{resource: services/proxy, verbs: create, within: "{notify.service}", name: "{notify.service}:80"}]

deployment:
  watchesWithin: "{namespaces}"
  examples:
    - settings: "grace: 5m, namespaces: [apps]"
