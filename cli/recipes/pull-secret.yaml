# Keeps a copy of the Secret platform/registry in each Namespace with the label `team`.
# This file writes to the cluster, so read what `watchpost plan` shows before you run it.
cluster: my-cluster
functions:
  apply:
    sink: local
    rules:
      pull-secret:
        watch: {apiVersion: v1, kind: Namespace, labelSelector: team}
        from: {apiVersion: v1, kind: Secret, namespace: platform, name: registry}
        create:
          apiVersion: v1
          kind: Secret
          metadata: {name: registry, namespace: "{{ object.metadata.name }}"}
          type: "{{ source.type }}"
          data: "{{ source.data }}"
