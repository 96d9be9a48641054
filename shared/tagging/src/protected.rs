//! Tags and labels by which other programs find or classify their VMs and volumes. None is ever written or deleted.

/// The protected EC2 tags, in lower case. An entry that ends in `/` or `:` is a prefix.
const EC2_TAGS: [&str; 27] = [
    // AWS, EKS and Kubernetes' cloud provider
    "aws:",
    "eks:",
    "kubernetes.io/cluster/",
    "kubernetescluster",
    // Karpenter, whose other `karpenter.k8s.aws/` keys are labels that describe the instance
    "karpenter.sh/",
    "karpenter.k8s.aws/ec2nodeclass",
    "karpenter.k8s.aws/cluster",
    // Cluster Autoscaler, and the Node Termination Handler
    "k8s.io/cluster-autoscaler/",
    "aws-node-termination-handler/",
    // eksctl
    "alpha.eksctl.io/",
    "eksctl.io/",
    "eksctl.cluster.k8s.io/",
    // kOps
    "k8s.io/role/",
    "kops.k8s.io/",
    // Cluster API, and Gardener
    "sigs.k8s.io/cluster-api-provider-aws/",
    "machinename",
    "kubernetes.io/role/",
    // The VPC CNI and its resource controller, and the load balancer controller
    "cluster.k8s.amazonaws.com/",
    "node.k8s.amazonaws.com/",
    "vpcresources.k8s.aws/",
    "elbv2.k8s.aws/",
    // The EBS CSI driver, and the in-tree one before it
    "ebs.csi.aws.com/",
    "csivolumename",
    "csivolumesnapshotname",
    "kubernetes.io/created-for/",
    // Spot Ocean, and CAST AI
    "spotinst:",
    "cast:",
];

/// The prefixes of protected GCE labels: Google's and GKE's own, then Karpenter's, kOps' and Cluster API's.
const GCE_LABELS: [&str; 8] = [
    "goog-",
    "karpenter-sh",
    "karpenter-k8s-gcp_gcenodeclass",
    "karpenter-k8s-gcp-gcenodeclass",
    "k8s-io-cluster-name",
    "k8s-io-instance-group",
    "k8s-io-role-",
    "capg-",
];

pub(crate) fn is_protected_tag(tag: &str) -> bool {
    let tag = tag.to_lowercase();
    EC2_TAGS.iter().any(|known| if known.ends_with(['/', ':']) { tag.starts_with(known) } else { tag == *known })
}

pub(crate) fn is_protected_label(label: &str) -> bool {
    GCE_LABELS.iter().any(|prefix| label.starts_with(prefix))
}
