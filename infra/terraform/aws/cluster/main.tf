# One cluster's side, in that cluster's account.

# tflint-ignore: terraform_unused_declarations
data "aws_caller_identity" "this" {
  lifecycle {
    postcondition {
      condition     = self.account_id == local.cluster.account_id
      error_message = "The cluster ${var.name} is in account ${local.cluster.account_id}. Give this module that account's provider."
    }
  }
}

locals {
  cluster   = var.hub.clusters[var.name]
  prefix    = "${var.hub.name}-${var.name}"
  uses_irsa = local.cluster.identity == "irsa"
  connected = toset([for name, function in var.hub.functions : name if function.connected])

  iam_path       = var.hub.iam_path
  given_roles    = local.cluster.roles
  key_statements = var.hub.key_statements
  consumers      = var.hub.consumers

  makes_forwarder_role = !contains(keys(local.given_roles), "forwarder")
  with_our_role        = setsubtract(keys(var.hub.functions), keys(local.given_roles))
  role_arns = merge(
    { for role in aws_iam_role.forwarder : "forwarder" => role.arn },
    { for name, role in aws_iam_role.function : name => role.arn },
    local.given_roles,
  )

  config = merge(jsondecode(var.hub.config), {
    cluster  = var.name
    clusters = { (var.name) = { aws = { region = local.cluster.region, clusterName = local.cluster.eks_name } } }
  })

  catalog = jsondecode(file("${path.module}/../../settings/catalog.json")).functions
  names   = setunion(keys(var.hub.functions), var.hub.local)

  # IAM reads `$` as a variable and `?` as a wildcard.
  tags = { for name in local.names : name => [
    for tag in lookup(var.hub.tag_names_of, name, []) : replace(replace(tag, "$", "$${$}"), "?", "$${?}")
  ] }

  # A consumer is in no catalog.
  statement_patterns = { for name in setsubtract(local.names, keys(local.consumers)) : name => concat(
    local.catalog[name].aws,
    flatten([for word in try(var.hub.also[name], []) : local.catalog[name].also[word].aws]),
  ) }

  # What each function does in this account, with the catalog's placeholders filled in.
  own_statements = { for name in local.names : name => [
    for statement in try(local.statement_patterns[name], []) :
    replace(replace(jsonencode(statement), "{cluster}", local.cluster.eks_name), "\"{tags}\"", jsonencode(local.tags[name]))
  ] }

  describe_cluster = jsonencode({
    Effect   = "Allow"
    Action   = ["eks:DescribeCluster"]
    Resource = ["arn:*:eks:${local.cluster.region}:*:cluster/${local.cluster.eks_name}"]
  })

  # Statements differ in shape, so they travel as JSON.
  forwarder_statements = concat(var.hub.forwarder_statements, [for name in var.hub.local : local.own_statements[name]]...)
  function_statements = {
    for name, function in var.hub.functions : name => concat(local.own_statements[name], function.connected ? [local.describe_cluster] : [])
  }

  policies = {
    for user, statements in merge(local.function_statements, { forwarder = local.forwarder_statements }) : user => jsonencode({
      Version                                                            = "2012-10-17"
      Statement                                                          = [for statement in concat(statements, user == "forwarder" ? local.key_statements : []) : jsondecode(statement)]
    }) if length(statements) > 0
  }
}

moved {
  from = aws_iam_role.forwarder
  to   = aws_iam_role.forwarder[0]
}

resource "aws_iam_role" "forwarder" {
  count                = local.makes_forwarder_role ? 1 : 0
  name                 = "${local.prefix}-forwarder"
  path                 = local.iam_path
  permissions_boundary = var.permissions_boundary
  tags                 = var.hub.tags
  assume_role_policy = local.uses_irsa ? jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRoleWithWebIdentity"
      Principal = { Federated = local.cluster.oidc_provider_arn }
      Condition = { StringEquals = {
        for claim, value in { aud = "sts.amazonaws.com", sub = "system:serviceaccount:${local.cluster.namespace}:${local.cluster.service_account}" } :
        "${split(":oidc-provider/", local.cluster.oidc_provider_arn)[1]}:${claim}" => value
      } }
    }]
    }) : jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Principal = { Service = "pods.eks.amazonaws.com" }
      Condition = { StringEquals = {
        "aws:RequestTag/eks-cluster-name"           = local.cluster.eks_name
        "aws:RequestTag/kubernetes-namespace"       = local.cluster.namespace
        "aws:RequestTag/kubernetes-service-account" = local.cluster.service_account
      } }
    }]
  })
}

resource "aws_iam_role_policy" "forwarder" {
  count  = local.makes_forwarder_role && length(local.forwarder_statements) > 0 ? 1 : 0
  name   = "watchpost"
  role   = aws_iam_role.forwarder[0].name
  policy = local.policies.forwarder
}

resource "aws_eks_pod_identity_association" "forwarder" {
  count           = local.uses_irsa ? 0 : 1
  region          = local.cluster.region
  cluster_name    = local.cluster.eks_name
  namespace       = local.cluster.namespace
  service_account = local.cluster.service_account
  role_arn        = local.role_arns.forwarder
  tags            = var.hub.tags
}

# EKS takes some seconds to heed an association, and a Pod that is made before then never gets its identity.
resource "time_sleep" "pod_identity" {
  count           = local.uses_irsa ? 0 : 1
  create_duration = "30s"
  triggers        = { association = aws_eks_pod_identity_association.forwarder[0].association_id }
}

# A role for each function, so that none holds another's rights in the cluster.
resource "aws_iam_role" "function" {
  for_each             = local.with_our_role
  name                 = "${local.prefix}-${each.key}"
  path                 = local.iam_path
  permissions_boundary = var.permissions_boundary
  tags                 = var.hub.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = ["sts:AssumeRole", "sts:TagSession"], Principal = { AWS = var.hub.functions[each.key].role_arn } }]
  })
}

resource "aws_iam_role_policy" "function" {
  for_each = toset([for name in local.with_our_role : name if length(local.function_statements[name]) > 0])
  name     = "watchpost"
  role     = aws_iam_role.function[each.key].name
  policy   = local.policies[each.key]
}

resource "aws_eks_access_entry" "function" {
  for_each          = setintersection(local.connected, local.with_our_role)
  region            = local.cluster.region
  cluster_name      = local.cluster.eks_name
  principal_arn     = aws_iam_role.function[each.key].arn
  kubernetes_groups = ["${var.hub.name}:${each.key}"]
  tags              = var.hub.tags

  # A role that is made again under its old name no longer matches the entry.
  lifecycle {
    replace_triggered_by = [aws_iam_role.function[each.key].unique_id]
  }
}

resource "aws_eks_access_entry" "given_role" {
  for_each          = setsubtract(local.connected, local.with_our_role)
  region            = local.cluster.region
  cluster_name      = local.cluster.eks_name
  principal_arn     = local.given_roles[each.key]
  kubernetes_groups = ["${var.hub.name}:${each.key}"]
  tags              = var.hub.tags
}
