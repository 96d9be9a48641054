# Raises a PagerDuty alert when a Deployment has had no Pod to serve for five minutes, and resolves it afterwards.
# Set PAGERDUTY_KEY to the key of an Events API v2 integration.
cluster: my-cluster
functions:
  webhook:
    sink: local
    hooks:
      unavailable:
        watch: {apiVersion: apps/v1, kind: Deployment}
        fields: [metadata.name]
        when: object.spec.replicas > 0 && object.?status.?availableReplicas.orValue(0) == 0
        for: 5m
        # A crashing container with no readiness probe counts as available each time that it starts.
        keepFor: 2m
        url: https://events.pagerduty.com/v2/enqueue
        secrets: {key: {env: PAGERDUTY_KEY}}
        body:
          routing_key: "{{ secrets.key }}"
          event_action: trigger
          # PagerDuty takes all events with one key for one alert, so a repeat is harmless.
          dedup_key: "{{ object.metadata.uid }}"
          payload:
            summary: "Deployment {{ object.metadata.namespace }}/{{ object.metadata.name }} is unavailable in {{ event.cluster }}"
            source: "{{ event.cluster }}"
            severity: critical
        onDeleted:
          body:
            routing_key: "{{ secrets.key }}"
            event_action: resolve
            dedup_key: "{{ object.metadata.uid }}"
