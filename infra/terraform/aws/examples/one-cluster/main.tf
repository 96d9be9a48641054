# From an EKS cluster to tagged nodes.

terraform {
  required_version = ">= 1.10"

  required_providers {
    aws  = { source = "hashicorp/aws", version = "~> 6.46" }
    helm = { source = "hashicorp/helm", version = "~> 3.1" }
  }
}

variable "cluster" {
  description = "The EKS cluster's name."
  type        = string
}

variable "image" {
  description = "The repository that you pushed the image to."
  type        = string
}

module "watchpost" {
  source    = "../.."
  packages  = "${path.root}/../../../../../dist"
  clusters  = [{ name = var.cluster }]
  functions = { node-tagger = { labels = ["team", "topology.kubernetes.io/zone"] } }
}

data "aws_eks_cluster" "this" {
  name = var.cluster
}

ephemeral "aws_eks_cluster_auth" "this" {
  name = var.cluster
}

provider "helm" {
  kubernetes = {
    host                   = data.aws_eks_cluster.this.endpoint
    cluster_ca_certificate = base64decode(data.aws_eks_cluster.this.certificate_authority[0].data)
    token                  = ephemeral.aws_eks_cluster_auth.this.token
  }
}

resource "helm_release" "watchpost" {
  name             = "watchpost"
  chart            = "${path.root}/../../../../helm/watchpost"
  namespace        = "watchpost"
  create_namespace = true
  values           = [module.watchpost.helm_values[var.cluster], yamlencode({ image = { repository = var.image } })]
}
