# A chart that takes these outputs waits for the functions, which must be upgraded first.

output "helm_values" {
  description = "The chart's values as YAML, by cluster. For a cluster with an `account_id`, the submodule gives them."
  value       = { for name, cluster in module.cluster : name => cluster.helm_values }
  depends_on  = [aws_lambda_event_source_mapping.this]
}

output "config" {
  description = "The configuration file by cluster, for `watchpost check` and `watchpost doctor`."
  value       = { for name, cluster in module.cluster : name => cluster.config }
}

output "hub" {
  description = "For the `cluster` submodule. Its content is not an interface."
  value       = local.hub
  depends_on  = [aws_lambda_event_source_mapping.this, aws_sqs_queue_policy.other_accounts]
}

output "function_config" {
  description = "The configuration file in each function's layer."
  value       = local.function_config
}

output "function_role_arns" {
  description = "Each function's own role."
  value       = { for name, role in aws_iam_role.function : name => role.arn }
}

output "queue_urls" {
  description = "By function or consumer."
  value       = { for name, queue in aws_sqs_queue.events : name => queue.url }
}
