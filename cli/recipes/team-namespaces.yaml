# Gives each Namespace with the label `team` a quota, and a policy that admits no traffic from outside it.
# This file writes to the cluster, so read what `watchpost plan` shows before you run it.
cluster: my-cluster
functions:
  apply:
    sink: local
    rules:
      quota:
        watch: {apiVersion: v1, kind: Namespace, labelSelector: team}
        create:
          apiVersion: v1
          kind: ResourceQuota
          metadata: {name: team, namespace: "{{ object.metadata.name }}"}
          # Whoever can label the Namespace can choose this number.
          spec: {hard: {pods: '{{ object.metadata.labels.?pods.orValue("100") }}'}}
      default-deny:
        watch: {apiVersion: v1, kind: Namespace, labelSelector: team}
        create:
          apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: {name: default-deny, namespace: "{{ object.metadata.name }}"}
          spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{from: [{podSelector: {}}]}]}
