# `watchpost test` runs these, with no cluster.
tests:
  - name: a preview is deleted after three days, unless it has lost its label
    only: [previews]
    steps:
      - put: {apiVersion: v1, kind: Namespace, metadata: {name: bystander}}
      - put: {apiVersion: v1, kind: Namespace, metadata: {name: promoted, labels: {preview: "true"}}}
      - patch: {kind: Namespace, metadata: {name: promoted, labels: {preview: "false"}}}
      - put: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {preview: "true"}}}
      - wait: 71h
      - expect: []
      - wait: 1h
      - expect: [{route: previews, change: deleted, object: Namespace/pr-7}]
