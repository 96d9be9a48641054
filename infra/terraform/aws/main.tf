data "aws_caller_identity" "this" {}
data "aws_partition" "this" {}
data "aws_region" "this" {}

module "settings" {
  source    = "../settings"
  functions = var.functions
  consumers = var.consumers
}

locals {
  partition = data.aws_partition.this.partition

  clusters = { for cluster in var.clusters : cluster.name => merge(cluster, {
    eks_name   = coalesce(cluster.eks_name, cluster.name)
    region     = coalesce(cluster.region, data.aws_region.this.region)
    account_id = coalesce(cluster.account_id, data.aws_caller_identity.this.account_id)
  }) }
  elsewhere = [for cluster in var.clusters : cluster.name if cluster.account_id != null]

  # The submodule makes these roles, unless they are given. Their names are agreed here, so that neither side waits for the other.
  cluster_roles = { for name, cluster in local.clusters : name => {
    for user in setunion(module.settings.remote, local.connected_consumers, ["forwarder"]) :
    user => lookup(cluster.roles, user, "arn:${local.partition}:iam::${cluster.account_id}:role${var.iam_path}${var.name}-${name}-${user}")
  } }

  sinks = { for name, queue in aws_sqs_queue.events : name => {
    sqs = merge({ queueUrl = queue.url }, contains(module.settings.with_heartbeat, name) ? { heartbeat = "${var.heartbeat_minutes}m" } : {})
  } }

  # An ARN ends in six random characters.
  secret_arns = { for name, ids in module.settings.secrets_in.awsSecret : name => [
    for id in ids : startswith(id, "arn:") ? id : "arn:*:secretsmanager:*:*:secret:${id}-??????"
  ] }

  # The second is for a secret under a customer's key, whichever key that is.
  read_secrets = { for name, arns in local.secret_arns : name => flatten([for arn in arns : [
    { Effect = "Allow", Action = ["secretsmanager:GetSecretValue"], Resource = [arn] },
    {
      Effect    = "Allow", Action = ["kms:Decrypt"], Resource = ["*"]
      Condition = { StringLike = { "kms:ViaService" = "secretsmanager.*", "kms:EncryptionContext:SecretARN" = arn } }
    },
  ]]) }

  hub = {
    name     = var.name
    iam_path = var.iam_path
    clusters = local.clusters
    functions = merge(
      { for name in module.settings.acting_in_aws : name => { role_arn = local.function_roles[name], connected = contains(module.settings.connected, name) } },
      { for name, arn in local.consumer_roles : name => { role_arn = arn, connected = true } },
    )
    consumers    = module.settings.consumer_permissions
    local        = module.settings.local
    also         = module.settings.also
    tag_names_of = module.settings.tag_names_of
    forwarder_statements = [for statement in concat(
      [for queue in aws_sqs_queue.events : { Effect = "Allow", Action = ["sqs:SendMessage"], Resource = [queue.arn] }],
      [for name in module.settings.local : concat(local.read_secrets[name], local.cloud_permissions[name])]...
    ) : jsonencode(statement)]
    # Apart from those, since how many there are must be known before a new key's ARN is.
    key_statements = [for statement in [local.encrypt_messages] : jsonencode(statement) if var.kms_key_arn != null]
    config         = jsonencode({ sinks = local.sinks, functions = module.settings.functions, routes = module.settings.routes })
    tags           = var.tags
  }
}

module "cluster" {
  source   = "./cluster"
  for_each = setsubtract(keys(local.clusters), local.elsewhere)
  hub      = local.hub
  name     = each.key

  permissions_boundary = var.permissions_boundary
}
