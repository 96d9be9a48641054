# The configuration file, as text: `--set-file config=watchpost.yaml`, or as below. Without the `|` it is keys and values,
# which Helm merges with those of other files. The checkpoint goes in a Secret in the release's namespace.
#config: |
#  cluster: prod-eu
#  functions:
#    node-tagger: {sink: local, labels: [team]}

# Recipes to turn on, by the names that `watchpost init` lists, as in [crashes, rollouts]. `config` must then be keys and
# values, not text. It must give `cluster`, and its other settings override the recipes'.
recipes: []

# A Secret in the release's namespace, whose keys become environment variables. Most recipes need the key SLACK_URL.
envSecret: ""

# Before an install or an upgrade changes anything, a Job has the image check the configuration.
check:
  enabled: true

# Allows `default` and `kube-system`, though the forwarder may then read and delete every Secret there.
allowSharedNamespace: false

image:
  repository: "" # required: where you pushed the image
  tag: "" # default: the chart's appVersion
  digest: "" # used in place of the tag
  pullPolicy: IfNotPresent
  # The CPU architectures in the image, as in [amd64, arm64]. With none, amd64 nodes are preferred.
  architectures: []
  # Unless a function is local, the smaller watchpost-forward runs. Set this for an image of your own that lacks it.
  fullProgram: false
imagePullSecrets: []

# One sends, and the others stand by.
replicas: 2

serviceAccount:
  create: true
  name: "" # default: the release's name
  annotations: {}

rbac:
  create: true
  # The identity that each function or consumer uses to call the cluster, as in {release-report: [{kind: User, name: EMAIL}]}.
  # The default is the group RELEASE:NAME.
  subjects: {}
  # Roles for consumers of your own, as in {audit: [{apiGroups: [""], resources: [pods], verbs: [get]}]}.
  consumers: {}

# For the probes and the metrics. This host serves both IPv4 and IPv6.
listen:
  host: "[::]"
  port: 8080

# The request covers 5,000 Nodes, and the limit 150,000 Pods through an outage of the sink. See docs/performance.md.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Lets in only the metrics port, and lets out only DNS, HTTPS, the API server and the node's identity agent.
networkPolicy:
  enabled: false
  from: [] # who may scrape; by default, anyone
  extraEgress: []

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# One with no labelSelector gets that of the release's Pods.
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}

commonLabels: {}
extraArgs: []
extraContainers: []
env: []
envFrom: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
priorityClassName: ""
