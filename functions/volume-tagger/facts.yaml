# What this function must be allowed. After a change, run infra/generate.

connection: true

kubernetes:
  - rules:
      - {resource: persistentvolumeclaims, verbs: get}
      - {resource: persistentvolumes, verbs: get list}
      - {group: events.k8s.io, resource: events, verbs: create}
  - if: [{namespaceLabels: true}]
    rules:
      - {resource: namespaces, verbs: get}
      - {resource: persistentvolumeclaims, verbs: list}

aws:
  - {Effect: Allow, Action: ["ec2:DescribeTags", "ec2:DescribeVolumes"], Resource: ["*"]}
  # The EBS CSI driver's volumes, and the in-tree driver's.
  - Effect: Allow
    Action: ["ec2:CreateTags", "ec2:DeleteTags"]
    Resource: ["arn:*:ec2:*:*:volume/*"]
    Condition:
      "ForAllValues:StringLike": {"aws:TagKeys": "{tags}"}
      # `ForAllValues` passes a call that names no key, and such a DeleteTags deletes every tag.
      "Null": {"aws:TagKeys": "false", "aws:ResourceTag/kubernetes.io/cluster/{cluster}": "false"}
  # EKS Auto Mode's.
  - Effect: Allow
    Action: ["ec2:CreateTags", "ec2:DeleteTags"]
    Resource: ["arn:*:ec2:*:*:volume/*"]
    Condition:
      "ForAllValues:StringLike": {"aws:TagKeys": "{tags}"}
      "Null": {"aws:TagKeys": "false"}
      StringEquals: {"aws:ResourceTag/eks:eks-cluster-name": "{cluster}"}

google: [compute.disks.get, compute.disks.setLabels, compute.regionOperations.get, compute.zoneOperations.get]

deployment:
  needsOneOf: [labels, annotations, namespaceLabels]
  tagsFrom: [labels, annotations, namespaceLabels]
  examples:
    - settings: "labels: [team]"
    - if: [{namespaceLabels: true}]
      settings: "namespaceLabels: [team]"
