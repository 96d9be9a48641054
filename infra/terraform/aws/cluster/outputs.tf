output "helm_values" {
  description = "The chart's values, as YAML."
  value = yamlencode({
    config = local.config
    serviceAccount = {
      name        = local.cluster.service_account
      annotations = local.uses_irsa ? { "eks.amazonaws.com/role-arn" = local.role_arns.forwarder } : {}
    }
    rbac = {
      subjects  = { for name in local.connected : name => [{ kind = "Group", name = "${var.hub.name}:${name}" }] }
      consumers = local.consumers
    }
    allowSharedNamespace = try(local.cluster.allow_shared_namespace, false)
  })

  # A Pod gets its identity only when it is created.
  depends_on = [time_sleep.pod_identity, aws_iam_role_policy.forwarder, aws_iam_role_policy.function, aws_eks_access_entry.function, aws_eks_access_entry.given_role]
}

output "config" {
  description = "The configuration file, for `watchpost check` and `watchpost doctor`."
  value       = yamlencode(local.config)
}

output "forwarder_role_arn" {
  description = "The forwarder's role."
  value       = local.role_arns.forwarder
}

output "policies" {
  description = "For roles of your own: the policy of the forwarder's, and of each function's in this account."
  value       = local.policies
}
