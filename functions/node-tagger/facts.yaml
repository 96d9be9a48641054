# What this function must be allowed. After a change, run infra/generate.

# It works from its events alone, and reads a Node afresh only where it has a connection.
connection: false

kubernetes:
  - rules:
      - {resource: nodes, verbs: get}
      - {group: events.k8s.io, resource: events, verbs: create, within: default}

aws:
  - {Effect: Allow, Action: ["ec2:DescribeInstanceStatus", "ec2:DescribeTags"], Resource: ["*"]}
  - Effect: Allow
    Action: ["ec2:CreateTags", "ec2:DeleteTags"]
    Resource: ["arn:*:ec2:*:*:instance/*"]
    Condition:
      "ForAllValues:StringLike": {"aws:TagKeys": "{tags}"}
      # `ForAllValues` passes a call that names no key, and such a DeleteTags deletes every tag.
      "Null": {"aws:TagKeys": "false", "aws:ResourceTag/kubernetes.io/cluster/{cluster}": "false"}

google: [compute.instances.get, compute.instances.setLabels, compute.zoneOperations.get]

deployment:
  needsOneOf: [labels, annotations]
  tagsFrom: [labels, annotations]
  examples:
    - settings: "labels: [team]"
  sam: {enabled: true}
