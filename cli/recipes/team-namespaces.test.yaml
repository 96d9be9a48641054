# `watchpost test` runs these, with no cluster.
tests:
  - name: a team's Namespace has a quota and a policy for as long as it has the label
    only: [quota, default-deny]
    steps:
      - put: {apiVersion: v1, kind: Namespace, metadata: {name: bystander}}
      - put: {apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {team: blue}}}
      - expect:
          - {route: quota, change: added, object: ResourceQuota/blue/team, contains: "spec.hard.pods: 100"}
          - {route: default-deny, change: added, object: NetworkPolicy/blue/default-deny, contains: "policyTypes[0]: Ingress"}
      - patch: {kind: NetworkPolicy, metadata: {name: default-deny, namespace: blue}, spec: {ingress: [{}]}}
      - expect: [{route: default-deny, change: changed, object: NetworkPolicy/blue/default-deny}]
      - patch: {kind: Namespace, metadata: {name: blue, labels: {pods: "20"}}}
      - expect: [{route: quota, change: changed, object: ResourceQuota/blue/team, contains: "spec.hard.pods: 20"}]
      - patch: {kind: Namespace, metadata: {name: blue, labels: {team: null}}}
      - expect:
          - {route: quota, change: deleted, object: ResourceQuota/blue/team}
          - {route: default-deny, change: deleted, object: NetworkPolicy/blue/default-deny}
