output "helm_values" {
  description = "The chart's values as YAML, by cluster."
  value = { for name, cluster in local.clusters : name => yamlencode({
    config         = local.config[name]
    serviceAccount = { name = cluster.service_account }
    rbac = {
      subjects  = { for user in local.connected : user => [{ kind = "User", name = local.accounts[user] }] }
      consumers = module.settings.consumer_permissions
    }
    allowSharedNamespace = cluster.allow_shared_namespace
  }) }

  # A topic drops what is published before it has a subscription, and functions must be upgraded first.
  depends_on = [google_pubsub_subscription.events, google_pubsub_topic_iam_member.forwarder, google_project_iam_member.function]
}

output "config" {
  description = "The configuration file by cluster, for `watchpost check` and `watchpost doctor`."
  value       = { for name, config in local.config : name => yamlencode(config) }
}

output "function_config" {
  description = "The configuration file of each function."
  value       = local.function_config
}

output "consumer_config" {
  description = "For each consumer with `permissions`, a `clusters:` section that leads to each cluster."
  value       = local.consumer_config
}

output "function_accounts" {
  description = "Each function's service account."
  value       = local.function_accounts
}
