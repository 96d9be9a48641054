# A made-up operator, with the names that an install relies on. It is out of order on purpose.
apiVersion: apps/v1
kind: Deployment
metadata: {name: flux-operator, namespace: flux-system}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: flux-operator}}
  template:
    metadata: {labels: {app.kubernetes.io/name: flux-operator, own: kept}}
    spec:
      containers:
        - {name: manager, image: "operator:1", env: [{name: REPORTING_INTERVAL, value: 5m}]}
---
apiVersion: v1
kind: Service
metadata: {name: flux-operator, namespace: flux-system}
spec: {selector: {old: label}, ports: [{port: 8080}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: fluxinstances.fluxcd.controlplane.io}
spec:
  group: fluxcd.controlplane.io
  scope: Namespaced
  names: {kind: FluxInstance, plural: fluxinstances}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: v1
kind: Namespace
metadata: {name: flux-system}
