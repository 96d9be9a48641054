# `watchpost test` runs these, with no cluster.
tests:
  - name: the tagger hears of a Node's team, and of no other label
    only: [node-tagger]
    steps:
      - put: {apiVersion: v1, kind: Node, metadata: {name: worker-1, labels: {team: payments}}}
      - expect: [{route: node-tagger, change: added, contains: payments}]
      - patch: {kind: Node, metadata: {name: worker-1, labels: {rack: seven}}}
      - expect: []
      - patch: {kind: Node, metadata: {name: worker-1, labels: {team: risk}}}
      - expect: [{route: node-tagger, change: changed, contains: risk}]
