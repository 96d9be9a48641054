# Copies each Node's label `team` onto its VM, as a tag. A tag is deleted only when watchpost sees its label removed.
# This file writes to your cloud, so read what `watchpost plan` shows before you run it.
cluster: my-cluster
functions:
  node-tagger:
    sink: local
    labels: [team]
