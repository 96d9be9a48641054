module "settings" {
  source    = "../settings"
  functions = var.functions
  consumers = var.consumers
}

locals {
  clusters = { for cluster in var.clusters : cluster.name => merge(cluster, {
    gke_name = coalesce(cluster.gke_name, cluster.name)
    project  = coalesce(cluster.project, var.project)
  }) }
  projects = toset([for cluster in local.clusters : cluster.project])
  queues   = setunion(module.settings.remote, keys(var.consumers))

  sinks = { for name in local.queues : name => { pubsub = merge(
    # Pub/Sub keeps order only within one region.
    { topic = "projects/${var.project}/topics/${google_pubsub_topic.events[name].name}", endpoint = "https://${var.region}-pubsub.googleapis.com" },
    contains(module.settings.remote, name) ? { heartbeat = "${var.heartbeat_minutes}m" } : {},
  ) } }

  config = { for name, cluster in local.clusters : name => {
    cluster   = name
    clusters  = { (name) = { google = { project = cluster.project } } }
    sinks     = local.sinks
    functions = module.settings.functions
    routes    = module.settings.routes
  } }
}

data "google_project" "this" {
  for_each   = setunion(local.projects, [var.project])
  project_id = each.key
}

resource "google_project_service" "this" {
  for_each           = toset(["iam", "logging", "monitoring", "pubsub", "run"])
  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}
