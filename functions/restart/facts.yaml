# What this function must be allowed. After a change, run infra/generate.
connection: true
kubernetes:
  - rules:
      - {group: apps, resource: daemonsets, verbs: list patch, within: "{namespaces}"}
      - {group: apps, resource: deployments, verbs: list patch, within: "{namespaces}"}
      - {group: apps, resource: statefulsets, verbs: list patch, within: "{namespaces}"}
deployment:
  needsOneOf: [namespaces, allNamespaces]
  watchesWithin: "{namespaces}"
  examples:
    - settings: "namespaces: [shop]"
