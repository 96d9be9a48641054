# Keeps an inventory equal to the cluster's Ingresses, with a PUT for each and a DELETE when it goes.
# Correct the inventory's URL, and set INVENTORY_TOKEN.

cluster: my-cluster

functions:
  webhook:
    sink: local
    hooks:
      inventory:
        watch: {apiVersion: networking.k8s.io/v1, kind: Ingress}
        fields: ["spec.rules[*].host"]
        # This overwrites changes that others have made to the entries.
        resync: 24h
        url: "https://cmdb.example.org/ingresses/{{ object.metadata.uid }}"
        method: PUT
        secrets: {token: {env: INVENTORY_TOKEN}}
        headers: {Authorization: "Bearer {{ secrets.token }}"}
        body:
          cluster: "{{ event.cluster }}"
          name: "{{ object.metadata.namespace }}/{{ object.metadata.name }}"
          hosts: "{{ object.?spec.?rules.orValue([]).map(rule, rule.host) }}"
        onDeleted: {method: DELETE}
