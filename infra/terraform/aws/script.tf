# On Lambda, `script` is the user's folder under a managed runtime, which starts our program from a layer.

locals {
  scripts_on_lambda = setintersection(module.settings.remote, ["script"])

  script_environment = {
    AWS_LAMBDA_EXEC_WRAPPER = "/opt/bootstrap"
    WATCHPOST_SCRIPT_FOLDER = "."
    # The zip's times void its .pyc files, and the code's folder is read-only. Python would compile at every event.
    PYTHONPYCACHEPREFIX = "/tmp/pycache"
  }

  code_hash = { for name in local.scripts_on_lambda : name => sha256(jsonencode({
    for file in fileset(var.script.code, "**") : file => filesha256("${var.script.code}/${file}")
  })) }

  # What each function may do in this account because the user says so.
  cloud_permissions = { for name in keys(var.functions) : name => [for statement in var.script.cloud_permissions : statement if name == "script"] }
}

# Its name changes with its content, so that the zip is written by the apply that deploys it.
resource "archive_file" "code" {
  for_each    = local.scripts_on_lambda
  type        = "zip"
  source_dir  = var.script.code
  output_path = "${path.root}/.terraform/watchpost/${var.name}-code-${local.code_hash[each.key]}.zip"

  # Lambda runs programs as a user that owns none of them.
  output_file_mode = "0755"
}

resource "aws_lambda_layer_version" "wrapper" {
  for_each         = local.scripts_on_lambda
  layer_name       = "${var.name}-${each.key}"
  filename         = local.our_code[each.key].filename
  s3_bucket        = local.our_code[each.key].s3_bucket
  s3_key           = local.our_code[each.key].s3_key
  source_code_hash = local.our_code[each.key].hash
}
