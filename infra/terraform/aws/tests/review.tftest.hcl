# What a security review asks for.

mock_provider "aws" {
  mock_data "aws_caller_identity" { defaults = { account_id = "111122223333" } }
  mock_data "aws_partition" { defaults = { partition = "aws" } }
  mock_data "aws_region" { defaults = { region = "eu-west-1" } }
  mock_resource "aws_lambda_layer_version" { defaults = { arn = "arn:aws:lambda:eu-west-1:111122223333:layer:mock:1" } }
}

mock_provider "time" {}

variables {
  packages = "s3://zips/watchpost/"
}

run "with_roles_of_ones_own_the_module_makes_none" {
  variables {
    functions = { release-report = {} }
    roles     = { release-report = "arn:aws:iam::111122223333:role/report" }
    clusters = [{ name = "prod", roles = {
      forwarder      = "arn:aws:iam::111122223333:role/sender"
      release-report = "arn:aws:iam::111122223333:role/report"
    } }]
  }

  assert {
    condition     = length(aws_iam_role.function) == 0 && aws_lambda_function.this["release-report"].role == var.roles.release-report
    error_message = "The function has the role that it was given."
  }
  assert {
    condition     = keys(jsondecode(output.function_config.release-report).clusters.prod.aws) == ["clusterName", "region"]
    error_message = "A role need not assume itself."
  }
  assert {
    condition     = keys(output.policies) == ["forwarder@prod", "release-report", "release-report@prod"]
    error_message = "Each role's policy is there to attach."
  }
  assert {
    condition     = aws_lambda_function.this["release-report"].s3_key == "watchpost/x86_64/release-report.zip"
    error_message = "The zip comes from S3."
  }
}

run "nor_does_the_submodule" {
  module { source = "./cluster" }
  variables {
    hub  = run.with_roles_of_ones_own_the_module_makes_none.hub
    name = "prod"
  }

  assert {
    condition     = length(aws_iam_role.forwarder) + length(aws_iam_role.function) + length(aws_iam_role_policy.forwarder) == 0
    error_message = "It made a role or a policy."
  }
  assert {
    condition     = endswith(aws_eks_pod_identity_association.forwarder[0].role_arn, "/sender") && endswith(aws_eks_access_entry.given_role["release-report"].principal_arn, "/report")
    error_message = "EKS must know the given roles."
  }
}

run "local_functions_need_no_packages" {
  command = plan
  variables {
    packages  = null
    functions = { release-report = { sink = "local" } }
    clusters  = [{ name = "prod" }]
  }

  assert {
    condition     = length(aws_lambda_function.this) == 0
    error_message = "Nothing runs on Lambda."
  }
}
