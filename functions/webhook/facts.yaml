# What this function must be allowed, besides its hooks' `permissions`. After a change, run infra/generate.

secret: hooks
reads:
  namespaceObject:
    - {resource: namespaces, verbs: get, within: "{namespaces}"}
  logs:
    - {resource: pods, verbs: get, within: "{namespaces}"}
    - {resource: pods/log, verbs: get, within: "{namespaces}"}
  workloadObject:
    - {resource: pods, verbs: get, within: "{namespaces}"}
    - {group: apps, resource: daemonsets, verbs: get, within: "{namespaces}"}
    - {group: apps, resource: deployments, verbs: get, within: "{namespaces}"}
    - {group: apps, resource: replicasets, verbs: get, within: "{namespaces}"}
    - {group: apps, resource: statefulsets, verbs: get, within: "{namespaces}"}
    - {group: batch, resource: cronjobs, verbs: get, within: "{namespaces}"}
    - {group: batch, resource: jobs, verbs: get, within: "{namespaces}"}
  involvedObject:
    - {resource: pods, verbs: get, within: "{namespaces}"}
    - {group: apps, resource: daemonsets, verbs: get, within: "{namespaces}"}
    - {group: apps, resource: deployments, verbs: get, within: "{namespaces}"}
    - {group: apps, resource: replicasets, verbs: get, within: "{namespaces}"}
    - {group: apps, resource: statefulsets, verbs: get, within: "{namespaces}"}
    - {group: batch, resource: cronjobs, verbs: get, within: "{namespaces}"}
    - {group: batch, resource: jobs, verbs: get, within: "{namespaces}"}
    - {resource: endpoints, verbs: get, within: "{namespaces}"}
    - {resource: namespaces, verbs: get, within: "{namespaces}"}
    - {resource: persistentvolumeclaims, verbs: get, within: "{namespaces}"}
    - {resource: services, verbs: get, within: "{namespaces}"}
    - {resource: nodes, verbs: get}
    - {resource: persistentvolumes, verbs: get}
    - {group: autoscaling, resource: horizontalpodautoscalers, verbs: get, within: "{namespaces}"}
    - {group: coordination.k8s.io, resource: leases, verbs: get, within: "{namespaces}"}
    - {group: networking.k8s.io, resource: ingresses, verbs: get, within: "{namespaces}"}
    - {group: policy, resource: poddisruptionbudgets, verbs: get, within: "{namespaces}"}

deployment:
  needsOneOf: [hooks]
  routesFrom: hooks
  examples:
    - settings: "hooks: {nodes: {watch: {apiVersion: v1, kind: Node}, fields: [spec], url: {awsSecret: hook-url}}}"
