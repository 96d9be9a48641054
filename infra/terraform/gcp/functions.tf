locals {
  gke = { for key, cluster in local.clusters : key => {
    project         = cluster.project
    location        = cluster.location
    name            = cluster.gke_name
    dnsEndpoint     = cluster.dns_endpoint
    privateEndpoint = cluster.private_endpoint
  } }

  function_config = { for name in module.settings.remote : name => jsonencode({
    sinks     = { (name) = local.sinks[name] }
    functions = { (name) = module.settings.functions[name] }
    tuning    = { functionTimeout = "${var.timeout}s" }
    clusters = { for key, cluster in local.clusters : key => merge(
      { google = { project = cluster.project } },
      contains(module.settings.connected, name) ? { api = { gke = local.gke[key] } } : {},
    ) }
  }) }

  # Each of the other scripts keeps one slot to itself.
  slots_for_one_script = try(max(1, var.functions.script.concurrency - length(var.functions.script.scripts) + 1), 4)

  consumer_config = { for name in keys(module.settings.consumer_permissions) : name => jsonencode({
    clusters = { for key in keys(local.clusters) : key => { api = { gke = local.gke[key] } } }
  }) }
}

resource "google_cloud_run_v2_service" "this" {
  for_each            = module.settings.remote
  project             = var.project
  location            = var.region
  name                = "${var.name}-${each.key}"
  labels              = var.labels
  ingress             = "INGRESS_TRAFFIC_INTERNAL_ONLY"
  deletion_protection = false

  template {
    service_account = local.function_accounts[each.key]
    encryption_key  = try(var.kms.key, null)
    timeout         = "${local.ack_deadline}s"

    # A request that waits for a script's slot would use up its deadline, and with that one of its attempts.
    max_instance_request_concurrency = each.key == "script" ? local.slots_for_one_script : null

    scaling {
      max_instance_count = var.max_instances
    }

    containers {
      image = each.key == "script" ? var.script.image : var.image
      # Cloud Run checks the caller itself, and may strip the token's signature.
      args = ["serve", each.key, "--auth", "platform"]

      resources {
        limits   = { cpu = "1", memory = each.key == "script" ? var.script.memory : "256Mi" }
        cpu_idle = true
      }

      dynamic "env" {
        for_each = merge(var.environment, { WATCHPOST_CONFIG_YAML = local.function_config[each.key] })
        content {
          name  = env.key
          value = env.value
        }
      }
    }

    dynamic "vpc_access" {
      for_each = var.vpc != null && contains(module.settings.connected, each.key) ? [var.vpc] : []
      content {
        egress = "PRIVATE_RANGES_ONLY"

        network_interfaces {
          network    = vpc_access.value.network
          subnetwork = vpc_access.value.subnetwork
        }
      }
    }
  }

  depends_on = [google_project_service.this, google_kms_crypto_key_iam_member.agent]
}
