# `watchpost test` runs these, with no cluster.
tests:
  - name: a Node is reported after five minutes, and again when it is back
    only: [not-ready]
    given:
      - {apiVersion: v1, kind: Node, metadata: {name: worker}, status: {conditions: [{type: Ready, status: "True"}]}}
    steps:
      - patch: {kind: Node, metadata: {name: worker}, status: {conditions: [{type: Ready, status: Unknown}]}}
      - wait: 4m
      - expect: []
      - wait: 1m
      - expect: [{route: not-ready, contains: [Node worker, has not been Ready]}]
      - patch: {kind: Node, metadata: {name: worker}, status: {conditions: [{type: Ready, status: "True"}]}}
      - expect: [{route: not-ready, contains: is Ready again}]
