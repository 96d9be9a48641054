# What this function must be allowed follows from its rules. After a change, run infra/generate.
connection: true
deployment:
  needsOneOf: [rules]
  routesFrom: rules
  writesObjects: true
  examples:
    - settings: "rules: {previews: {watch: {apiVersion: v1, kind: Namespace, labelSelector: preview}, delete: true}}"
