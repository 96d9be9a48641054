mock_provider "aws" {
  mock_data "aws_caller_identity" { defaults = { account_id = "111122223333" } }
  mock_data "aws_partition" { defaults = { partition = "aws" } }
  mock_data "aws_region" { defaults = { region = "eu-west-1" } }
  mock_resource "aws_iam_role" { defaults = { arn = "arn:aws:iam::111122223333:role/mock" } }
  mock_resource "aws_sqs_queue" { defaults = { arn = "arn:aws:sqs:eu-west-1:111122223333:mock.fifo" } }
  mock_resource "aws_lambda_layer_version" { defaults = { arn = "arn:aws:lambda:eu-west-1:111122223333:layer:mock:1" } }
  mock_resource "aws_lambda_function" { defaults = { arn = "arn:aws:lambda:eu-west-1:111122223333:function:mock" } }
}

mock_provider "time" {}

variables {
  packages  = ".terraform/packages"
  clusters  = [{ name = "prod" }]
  functions = { node-tagger = { labels = ["team"] } }
}

run "packages" {
  module { source = "./tests/packages" }
}

run "a_fleet_shares_one_set_of_functions" {
  variables {
    clusters = [
      { name = "prod" },
      { name = "irsa", region = "us-east-2", identity = "irsa", oidc_provider_arn = "arn:aws:iam::111122223333:oidc-provider/oidc.example.org/id/1" },
      { name = "shop", eks_name = "prod", account_id = "444455556666" },
    ]
    functions = {
      node-tagger      = { labels = "team" }
      release-report   = {}
      namespace-values = { sink = "local", allReleases = true }
    }
    consumers = {
      images = { function_name = "mine", role_name = "mine", timeout = 10, route = { watch = { apiVersion = "v1", kind = "Pod" } } }
    }
    vpc           = { subnet_ids = ["subnet-1"], security_group_ids = ["sg-1"] }
    alarm_actions = ["arn:aws:sns:eu-west-1:111122223333:alarms"]
  }

  assert {
    condition     = keys(aws_lambda_function.this) == ["node-tagger", "release-report"] && keys(module.cluster) == ["irsa", "prod"]
    error_message = "A local function needs no Lambda, and another account's cluster is left to the submodule."
  }
  assert {
    condition = alltrue([for queue in aws_sqs_queue.events : alltrue([
      queue.fifo_queue, queue.sqs_managed_sse_enabled, queue.max_message_size == 1048576,
      queue.deduplication_scope == "messageGroup", queue.fifo_throughput_limit == "perMessageGroupId",
    ])])
    error_message = "A queue is not as it must be."
  }
  assert {
    condition     = [for queue in aws_sqs_queue.events : queue.visibility_timeout_seconds] == [60, 360, 360]
    error_message = "Each queue hides a message for six of its consumer's timeouts."
  }
  assert {
    condition     = [for mapping in aws_lambda_event_source_mapping.this : one(mapping.function_response_types)] == [for _ in range(3) : "ReportBatchItemFailures"]
    error_message = "Each mapping must read partial replies."
  }
  assert {
    condition     = jsondecode(aws_sqs_queue_policy.other_accounts["images"].policy).Statement[0].Condition.ArnEquals["aws:PrincipalArn"] == ["arn:aws:iam::444455556666:role/watchpost-shop-forwarder"]
    error_message = "Only the other account's forwarder may send."
  }
  assert {
    condition     = [for function in aws_lambda_function.this : length(function.vpc_config)] == [0, 1]
    error_message = "The tagger stays out of the VPC."
  }
  assert {
    condition     = length(aws_cloudwatch_metric_alarm.this) == 10 && length(aws_cloudwatch_metric_alarm.heartbeat) == 6
    error_message = "Each queue has two alarms, and each function two, and one more for each cluster."
  }
  assert {
    condition     = alltrue([for alarm in aws_cloudwatch_metric_alarm.heartbeat : alarm.treat_missing_data == "breaching" && length(alarm.alarm_actions) == 1])
    error_message = "Silence must raise an alarm."
  }
  assert {
    condition     = [for name, sink in yamldecode(output.helm_values.prod).config.sinks : name if can(sink.sqs.heartbeat)] == ["node-tagger", "release-report"]
    error_message = "Our functions get heartbeats, and a consumer gets none."
  }
  assert {
    condition     = [for values in output.helm_values : length(yamldecode(values).serviceAccount.annotations)] == [1, 0]
    error_message = "Only IRSA annotates the service account."
  }
}

run "the_submodule_wants_its_own_account" {
  command = plan
  module { source = "./cluster" }
  variables {
    hub  = run.a_fleet_shares_one_set_of_functions.hub
    name = "shop"
  }
  expect_failures = [data.aws_caller_identity.this]
}

run "only_a_function_that_connects_gets_an_access_entry" {
  module { source = "./cluster" }
  override_data {
    target = data.aws_caller_identity.this
    values = { account_id = "444455556666" }
  }
  variables {
    hub  = run.a_fleet_shares_one_set_of_functions.hub
    name = "shop"
  }

  assert {
    condition     = keys(aws_eks_access_entry.function) == ["release-report"] && aws_eks_access_entry.function["release-report"].cluster_name == "prod"
    error_message = "The tagger needs no way into the cluster."
  }
  assert {
    condition     = endswith(jsondecode(run.a_fleet_shares_one_set_of_functions.function_config.node-tagger).clusters.shop.aws.roleArn, ":role/${aws_iam_role.function["node-tagger"].name}")
    error_message = "The function assumes the role that the submodule makes."
  }
}

run "a_short_visibility_timeout_is_refused" {
  command = plan
  variables { visibility_timeout = 359 }
  expect_failures = [var.visibility_timeout]
}

run "a_cluster_named_twice_is_refused" {
  command = plan
  variables { clusters = [{ name = "prod" }, { name = "Prod", region = "us-east-2" }] }
  expect_failures = [var.clusters]
}

run "too_many_accounts_are_refused" {
  command = plan
  variables {
    clusters = [for number in range(51) : { name = "c${number}", account_id = format("%012d", number) }]
  }
  expect_failures = [aws_sqs_queue_policy.other_accounts]
}

run "too_long_a_queue_policy_is_refused" {
  command = plan
  variables {
    clusters = [for number in range(110) : { name = "a-long-name-for-cluster-${number}", account_id = "444455556666" }]
  }
  expect_failures = [aws_sqs_queue_policy.other_accounts, aws_iam_role_policy.function]
}

run "a_function_on_lambda_needs_packages" {
  command = plan
  variables {
    packages = null
  }
  expect_failures = [var.packages]
}

run "bad_names_are_refused" {
  command = plan
  variables {
    packages             = "s3:/zips"
    permissions_boundary = "boundary"
    iam_path             = "platform"
    kms_key_arn          = "arn:aws:kms:eu-west-1:111122223333:alias/queues"
    roles                = { forwarder = "arn:aws:iam::111122223333:role/mine" }
    clusters             = [{ name = "prod", roles = { forwarder = "mine" } }]
  }
  expect_failures = [var.packages, var.permissions_boundary, var.iam_path, var.kms_key_arn, var.roles, var.clusters]
}

run "a_local_script_has_its_cloud_permissions_through_the_forwarder" {
  variables {
    functions = { script = { sink = "local", scripts = { a = { watch = { apiVersion = "v1", kind = "Pod" }, command = ["a"] } } } }
    script    = { cloud_permissions = [{ Effect = "Allow", Action = "s3:PutObject", Resource = "*" }] }
    consumers = { images = { function_name = "mine", role_name = "mine", timeout = 10, route = { watch = { apiVersion = "v1", kind = "Pod" } } } }
  }

  assert {
    condition     = strcontains(output.policies["forwarder@prod"], "s3:PutObject") && length(aws_lambda_function.this) == 0
    error_message = "The forwarder runs it, and so needs its permissions."
  }
  assert {
    condition     = length(aws_cloudwatch_metric_alarm.heartbeat) == 0 && keys(output.policies) == ["forwarder@prod"] && !strcontains(output.helm_values.prod, "heartbeat")
    error_message = "A consumer gets neither a heartbeat nor a role unless it asks."
  }
}

run "a_dotnet_runtime_is_refused" {
  command = plan
  variables { script = { runtime = "dotnet8" } }
  expect_failures = [var.script]
}

run "java_8_on_amazon_linux_2023_is_taken" {
  command = plan
  variables { script = { runtime = "java8.al2023" } }
}

run "a_runtime_that_starts_no_wrapper_is_refused" {
  command = plan
  variables { script = { runtime = "provided.al2023" } }
  expect_failures = [var.script]
}

run "a_script_on_lambda_needs_its_code" {
  command = plan
  variables { functions = { script = { scripts = { a = { watch = { apiVersion = "v1", kind = "Pod" }, command = ["a"] } } } } }
  expect_failures = [var.script]
}

run "a_shared_namespace_is_refused" {
  command = plan
  variables { clusters = [{ name = "prod", namespace = "kube-system" }] }
  expect_failures = [var.clusters]
}

run "unless_it_is_allowed_which_the_chart_is_told" {
  variables { clusters = [{ name = "prod", namespace = "kube-system", allow_shared_namespace = true }] }

  assert {
    condition     = yamldecode(output.helm_values.prod).allowSharedNamespace
    error_message = "The chart would refuse the namespace."
  }
}
