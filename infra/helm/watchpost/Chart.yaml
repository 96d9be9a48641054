apiVersion: v2
name: watchpost
description: Forwards a cluster's meaningful changes to queues and functions
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
