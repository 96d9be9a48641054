# One kind stands for many: these have the fields of Pods, Services, HelmReleases and ConfigMaps.
- apiVersion: example.org/v1
  kind: Widget
  metadata:
    name: web-7d4b9
    namespace: default
    labels: {team: shop, env: prod, days: "45", app.kubernetes.io/name: web}
    annotations: {example.org/owners: "ana, bo,cy", example.org/expires: "2026-03-01T12:30:00Z", example.org/ttl: 36h}
    finalizers: [example.org/cleanup]
  spec:
    replicas: 3
    ratio: 0.75
    suspend: false
    version: 1.30.2-eks.1
    url: "https://git.example.org:8443/shop/my charts?ref=main&tag=a&tag=b"
    clusterIP: 10.96.0.10
    sourceRanges: [10.0.0.0/8, 192.168.1.0/24]
    ports: [80, 443, 8080]
    initContainers:
      - {name: setup, image: "registry.example.org/tools:1.4"}
    containers:
      - name: app
        image: "registry.example.org/web:2.1.0"
        env: [{name: MODE, value: live}, {name: TOKEN, valueFrom: {secretKeyRef: {name: web}}}]
        resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {cpu: "1", memory: 2Gi}}
        securityContext: {runAsNonRoot: true, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}
      - {name: proxy, image: "envoy:latest", resources: {requests: {cpu: 100m, memory: 64Mi}}}
    volumes: [{name: logs, hostPath: {path: /var/log}}]
  status:
    observedGeneration: 1
    readyReplicas: 2
    conditions:
      - {type: Released, status: "True", reason: UpgradeSucceeded, lastTransitionTime: "2026-01-05T08:00:00Z"}
      - {type: Ready, status: "False", reason: TestFailed, message: "Helm test failed: 2 of 5", lastTransitionTime: "2026-01-05T08:10:30Z"}
  data: {tier: gold, size: "10", greeting: Grüße}
- apiVersion: example.org/v1
  kind: Widget
  metadata:
    name: batch
    namespace: default
    labels: {team: data, env: dev, days: never}
    annotations: {example.org/ttl: soon}
  spec:
    replicas: 0
    ratio: 1.5
    suspend: true
    version: v1.28
    url: /healthz
    clusterIP: "fe80::1"
    sourceRanges: ["2001:db8::/32"]
    ports: []
    containers:
      - name: job
        image: "busybox@sha256:0123abcd"
        resources: {requests: {cpu: "2", memory: 1G}, limits: {memory: 512Mi}}
        securityContext: {privileged: true}
  status:
    conditions: [{type: Ready, status: "True", reason: Idle, lastTransitionTime: "2025-12-31T23:59:59Z"}]
  data: {}
- apiVersion: example.org/v1
  kind: Widget
  metadata: {name: bare, namespace: default}
