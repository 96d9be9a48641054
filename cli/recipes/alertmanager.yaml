# Raises an alert in Alertmanager for each workload whose containers keep failing, and resolves it afterwards.
# Correct Alertmanager's URL.
cluster: my-cluster
functions:
  webhook:
    sink: local
    hooks:
      alertmanager:
        watch: {apiVersion: v1, kind: Pod}
        when: failure.down
        keepFor: 5m
        groupBy: workload
        # Alertmanager resolves an alert that is not repeated within five minutes.
        resync: 1m
        url: http://alertmanager.monitoring:9093/api/v2/alerts
        body:
          # The labels identify the alert, so whatever may change goes in the annotations.
          - labels: &workload-labels
              alertname: WorkloadFailing
              severity: warning
              cluster: "{{ event.cluster }}"
              namespace: "{{ object.metadata.namespace }}"
              workload: "{{ group.key }}"
            annotations:
              summary: "{{ workload.title }} keeps failing"
              description: "Failing Pods: {{ group.size }}. Container {{ failure.container }}: {{ failure.why }}"
        onDeleted:
          body: [{labels: *workload-labels, endsAt: "{{ event.time }}"}]
