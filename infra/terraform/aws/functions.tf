locals {
  in_vpc = var.vpc == null ? toset([]) : coalesce(var.vpc.functions, module.settings.connected)

  # Each function assumes a role of its own in each cluster's account, so each has its own file.
  function_config = { for name in module.settings.remote : name => jsonencode({
    sinks     = { (name) = local.sinks[name] }
    functions = { (name) = module.settings.functions[name] }
    clusters = { for key, cluster in local.clusters : key => merge(
      { aws = merge(
        { region = cluster.region, clusterName = cluster.eks_name },
        { for assumed_in, arn in local.assumed_roles[name] : "roleArn" => arn if assumed_in == key },
      ) },
      contains(module.settings.connected, name) ? { api = { eks = { name = cluster.eks_name } } } : {},
    ) }
  }) }

  # What each Lambda is made of.
  builds = merge(
    { for name in module.settings.remote : name => {
      code = local.our_code[name], runtime = "provided.al2023", memory_size = var.memory_size, layers = [], environment = {}
    } },
    { for name, zip in archive_file.code : name => {
      code        = { filename = zip.output_path, s3_bucket = null, s3_key = null, hash = zip.output_base64sha256 }
      runtime     = var.script.runtime
      memory_size = var.script.memory_size
      layers      = [aws_lambda_layer_version.wrapper[name].arn]
      environment = local.script_environment
    } },
  )
}

# A data source would write the zip at plan time, and the apply may run on another machine.
resource "archive_file" "config" {
  for_each    = module.settings.remote
  type        = "zip"
  output_path = "${path.root}/.terraform/watchpost/${var.name}-${each.key}.zip"

  source {
    filename = "watchpost.yaml"
    content  = local.function_config[each.key]
  }
}

# Lambda's environment holds 4 KB, which a fleet outgrows. A function keeps a layer that is deleted, so this
# needs no `create_before_destroy`. That would spread to the queues, whose replacement it would then delete.
resource "aws_lambda_layer_version" "config" {
  for_each         = module.settings.remote
  layer_name       = "${var.name}-${each.key}-config"
  filename         = archive_file.config[each.key].output_path
  source_code_hash = archive_file.config[each.key].output_base64sha256
}

resource "aws_cloudwatch_log_group" "function" {
  for_each          = module.settings.remote
  name              = "/aws/lambda/${var.name}-${each.key}"
  retention_in_days = var.log_retention_days
  kms_key_id        = var.kms_key_arn
  tags              = var.tags
}

resource "aws_lambda_function" "this" {
  for_each      = module.settings.remote
  function_name = "${var.name}-${each.key}"
  role          = local.function_roles[each.key]
  runtime       = local.builds[each.key].runtime
  handler       = "bootstrap"
  architectures = [var.architecture]
  layers        = concat([aws_lambda_layer_version.config[each.key].arn], local.builds[each.key].layers)
  memory_size   = local.builds[each.key].memory_size
  timeout       = var.timeout
  tags          = var.tags

  filename         = local.builds[each.key].code.filename
  s3_bucket        = local.builds[each.key].code.s3_bucket
  s3_key           = local.builds[each.key].code.s3_key
  source_code_hash = local.builds[each.key].code.hash

  environment {
    variables = merge(var.environment, local.builds[each.key].environment, { WATCHPOST_CONFIG = "/opt/watchpost.yaml" })
  }

  dynamic "vpc_config" {
    for_each = contains(local.in_vpc, each.key) ? [var.vpc] : []
    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  lifecycle {
    precondition {
      condition     = contains(keys(local.zips_in_s3), each.key) || fileexists(local.zips[each.key])
      error_message = "There is no ${local.zips[each.key]}. Build it with infra/package."
    }
  }

  depends_on = [aws_iam_role_policy.function, aws_iam_role_policy.logs, aws_iam_role_policy_attachment.vpc]
}
