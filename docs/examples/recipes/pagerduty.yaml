# Raises a PagerDuty alert when a Deployment has been unavailable for five minutes, and resolves it afterwards.
# Set PAGERDUTY_KEY to the key of an Events API v2 integration, and start `watchpost run`.

cluster: my-cluster

functions:
  webhook:
    sink: local
    hooks:
      unavailable:
        watch: {apiVersion: apps/v1, kind: Deployment}
        fields: ["status.conditions[type=Available].status"]
        when: object.status.conditions.exists(c, c.type == "Available" && c.status == "False")
        for: 5m
        url: https://events.pagerduty.com/v2/enqueue
        secrets: {key: {env: PAGERDUTY_KEY}}
        body:
          routing_key: "{{ secrets.key }}"
          event_action: trigger
          # PagerDuty takes all events with one key for one alert, so a repeat is harmless.
          dedup_key: "{{ object.metadata.uid }}"
          payload:
            summary: "Deployment {{ object.metadata.namespace }}/{{ object.metadata.name }} is unavailable"
            source: "{{ event.cluster }}"
            severity: critical
        onDeleted:
          body:
            routing_key: "{{ secrets.key }}"
            event_action: resolve
            dedup_key: "{{ object.metadata.uid }}"
