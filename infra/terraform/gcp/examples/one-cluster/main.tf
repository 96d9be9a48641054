# From a GKE cluster to labelled nodes.

terraform {
  required_version = ">= 1.9"

  required_providers {
    google = { source = "hashicorp/google", version = "~> 7.33" }
    helm   = { source = "hashicorp/helm", version = "~> 3.1" }
  }
}

variable "project" {
  description = "The project's id."
  type        = string
}

variable "region" {
  description = "The cluster's region."
  type        = string
}

variable "zone" {
  description = "The cluster's zone, if it is a zonal one."
  type        = string
  default     = null
}

variable "cluster" {
  description = "The GKE cluster's name."
  type        = string
}

variable "image" {
  description = "The repository that you pushed the image to."
  type        = string
}

locals {
  location = coalesce(var.zone, var.region)
  chart    = "${path.root}/../../../../helm/watchpost"
}

module "watchpost" {
  source    = "../.."
  project   = var.project
  region    = var.region
  image     = "${var.image}:${yamldecode(file("${local.chart}/Chart.yaml")).appVersion}"
  clusters  = [{ name = var.cluster, location = local.location }]
  functions = { node-tagger = { labels = ["team"] } }
}

data "google_client_config" "this" {}

data "google_container_cluster" "this" {
  project  = var.project
  location = local.location
  name     = var.cluster
}

provider "helm" {
  kubernetes = {
    host                   = "https://${data.google_container_cluster.this.endpoint}"
    cluster_ca_certificate = base64decode(data.google_container_cluster.this.master_auth[0].cluster_ca_certificate)
    token                  = data.google_client_config.this.access_token
  }
}

resource "helm_release" "watchpost" {
  name             = "watchpost"
  chart            = local.chart
  namespace        = "watchpost"
  create_namespace = true
  values           = [module.watchpost.helm_values[var.cluster], yamlencode({ image = { repository = var.image } })]
}
