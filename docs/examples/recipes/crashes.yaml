# Tells Slack of containers that run out of memory or keep crashing, at most twice an hour for each Pod.
# Set SLACK_URL to the address of an incoming webhook, and start `watchpost run`.

cluster: my-cluster

functions:
  webhook:
    sink: local
    hooks:
      out-of-memory:
        watch: {apiVersion: v1, kind: Pod}
        fields:
          - status.containerStatuses[*].name
          - status.containerStatuses[*].restartCount
          - status.containerStatuses[*].lastState.terminated.reason
          - status.containerStatuses[*].state.terminated.reason
        when: >-
          object.status.containerStatuses.exists(c,
            c.?state.?terminated.?reason.orValue("") == "OOMKilled" ||
            c.?lastState.?terminated.?reason.orValue("") == "OOMKilled")
        events: [added, changed]
        changesOnly: true
        cooldown: 30m
        url: {env: SLACK_URL}
        slack: >-
          {{ object.metadata.namespace }}/{{ object.metadata.name }} ran out of memory in
          {{ object.status.containerStatuses.filter(c,
            c.?state.?terminated.?reason.orValue("") == "OOMKilled" ||
            c.?lastState.?terminated.?reason.orValue("") == "OOMKilled").map(c, c.name).join(", ") }}

      crash-loops:
        watch: {apiVersion: v1, kind: Pod}
        fields: ["status.containerStatuses[*].restartCount"]
        when: object.status.containerStatuses.exists(c, c.?state.?waiting.?reason.orValue("") == "CrashLoopBackOff")
        events: [added, changed]
        changesOnly: true
        # A Pod leaves the selection each time that its container starts again, and the cooldown runs on.
        cooldown: 30m
        url: {env: SLACK_URL}
        slack: >-
          {{ object.metadata.namespace }}/{{ object.metadata.name }} keeps crashing:
          {{ math.greatest(object.status.containerStatuses.map(c, c.restartCount)) }} restarts
