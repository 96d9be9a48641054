# Deletes each Namespace with the label `preview=true`, and all that is in it, when it is three days old.
# This file writes to the cluster, so read what `watchpost plan` shows before you run it.
cluster: my-cluster
functions:
  apply:
    sink: local
    rules:
      previews:
        watch: {apiVersion: v1, kind: Namespace, labelSelector: preview=true}
        at: timestamp(object.metadata.creationTimestamp) + duration("3d")
        delete: true
