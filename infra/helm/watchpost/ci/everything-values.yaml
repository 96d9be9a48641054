image: {repository: registry.example.org/watchpost}
networkPolicy: {enabled: true}
serviceMonitor: {enabled: true}
alerts: {enabled: true}
dashboard: {enabled: true}
rbac: {consumers: {images: [{apiGroups: [""], resources: [pods], verbs: [get]}]}}
config:
  cluster: lab
  sinks:
    reports: {sqs: {queueUrl: "https://sqs.eu-west-1.amazonaws.com/111122223333/reports.fifo", heartbeat: 5m}}
    console: {stdout: {}}
  functions:
    node-tagger: {sink: local, labels: [team]}
    volume-tagger: {sink: local, labels: [team], namespaceLabels: [cost-centre]}
    namespace-values: {sink: local, allReleases: true}
    jenkins-libraries: {sink: local, mode: relay, namespaces: [ci]}
    flux-install: {sink: local, request: default/flux}
    release-report: {sink: reports}
    script:
      sink: local
      scripts:
        quota:
          watch: {apiVersion: v1, kind: Namespace}
          fields: [metadata.labels]
          command: [python3, quota.py]
          permissions: [{apiGroups: [""], resources: [resourcequotas], verbs: [create, patch]}]
    webhook:
      sink: local
      hooks:
        nodes: {watch: {apiVersion: v1, kind: Node}, fields: [spec], url: {env: SLACK_URL}, slack: "{{ object.metadata.name }}"}
  routes:
    - {name: images, watch: {apiVersion: v1, kind: Pod, namespaces: [default]}, sink: console}
  tuning: {outboxBytes: 16777216}
