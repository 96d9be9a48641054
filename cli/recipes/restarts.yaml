# Restarts each workload with the annotation `watchpost/restart: "true"` when a ConfigMap or a Secret that it uses changes.
# This file writes to the cluster, so read what `watchpost plan` shows before you run it.
cluster: my-cluster
functions:
  restart:
    sink: local
    # The forwarder can then read every Secret. To narrow that, list `namespaces` instead.
    allNamespaces: true
