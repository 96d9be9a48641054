# `watchpost test` runs these, with no cluster.
tests:
  - name: a failed Job is reported once, even if it has gone by the time the chat is back
    only: [failed-jobs]
    steps:
      - put: {apiVersion: batch/v1, kind: Job, metadata: &migrate {name: migrate, namespace: shop}, status: {failed: 1}}
      - expect: []
      - down: failed-jobs
      - patch:
          kind: Job
          metadata: *migrate
          status: {conditions: [{type: Failed, status: "True", message: Job has reached the specified backoff limit}]}
      - wait: 1h
      - delete: {kind: Job, namespace: shop, name: migrate}
      - up: failed-jobs
      - wait: 5m
      - expect: [{route: failed-jobs, contains: [Job shop/migrate has failed, backoff limit]}]
