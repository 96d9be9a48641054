# `watchpost check` validates this file, and `watchpost schema` prints its schema for your editor.

# Names the source of every event.
cluster: my-cluster

# Where events can go. The built-in sink `local` runs a function inside the forwarder.
#sinks:
#  tags: {sqs: {queueUrl: "https://sqs.eu-west-1.amazonaws.com/111122223333/tags.fifo"}}
#  audit: {pubsub: {topic: projects/acme/topics/audit}}
#  console: {stdout: {}}

functions:
  # Copies these labels of each Node onto its VM. A tag is deleted only when its label is seen to go.
  node-tagger: {sink: local, labels: [team]}
  # Copies these labels of each PersistentVolumeClaim, and of its Namespace, onto its disk.
  #volume-tagger: {sink: local, labels: [team], namespaceLabels: [cost-centre]}
  # Restarts the workloads that ask for it when a ConfigMap or a Secret changes.
  #restart: {sink: local, namespaces: [shop]}
  # Creates, patches and deletes objects by rules. `watchpost init --help` lists recipes for it.
  #apply: {sink: local, rules: {done: {watch: {apiVersion: v1, kind: Namespace, labelSelector: done=true}, delete: true}}}
  # Copies a Namespace's annotations into the values of these HelmReleases.
  #namespace-values: {sink: local, releaseSelector: platform=tenant}
  # Keeps Jenkins' global libraries equal to those declared in the cluster.
  #jenkins-libraries: {sink: local, mode: relay, namespaces: [ci]}
  # Installs Flux when this ConfigMap asks for it. It needs cluster-admin.
  #flux-install: {sink: local, request: watchpost/flux-install}
  # Reports HelmReleases that disagree with Helm's storage.
  #release-report: {sink: local}
  # Runs a program of yours, in any language, for each event.
  #script: {sink: local, scripts: {namespaces: {watch: {apiVersion: v1, kind: Namespace}, fields: [metadata.labels], command: [cat]}}}
  # Makes an HTTP request from each event. `watchpost init --help` lists recipes for Slack, PagerDuty and an inventory.
  #webhook: {sink: local, hooks: {namespaces: {watch: {apiVersion: v1, kind: Namespace}, fields: [metadata.labels], url: {env: HOOK_URL}}}}

# For consumers of your own. An event is sent only when a listed field changes. Try fields with `watchpost tail`.
#routes:
#  - name: images
#    watch: {apiVersion: v1, kind: Pod, namespaces: [default]}
#    fields: ["spec.containers[*].image"]
#    sink: console
