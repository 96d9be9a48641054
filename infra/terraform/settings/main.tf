# What the functions' settings imply, for both clouds. It makes no resource.

terraform {
  required_version = ">= 1.9"
}

variable "functions" {
  description = "The `functions:` section."
  type        = any

  validation {
    condition     = length(setsubtract(keys(var.functions), keys(local.catalog))) == 0
    error_message = "The functions are ${join(", ", keys(local.catalog))}."
  }

  validation {
    condition = alltrue([for name, settings in var.functions : can(keys(settings)) && try(anytrue([
      for key in local.needs_one_of[name] : !contains(["null", "[]", "\"\"", "false"], jsonencode(try(settings[key], null)))
    ]), true)])
    error_message = "A function has no settings. ${join(", ", [
      for name, keys in local.needs_one_of : "${name} needs `${join("` or `", keys)}`"
    ])}. For any other, write {}."
  }

  validation {
    condition = !can(var.functions.jenkins-libraries) || (
      try(length(var.functions.jenkins-libraries.namespaces) > 0, false) != try(var.functions.jenkins-libraries.allNamespaces == true, false)
    )
    error_message = "Whoever can declare a library can run code as Jenkins' administrator. Give jenkins-libraries either the trusted `namespaces`, or `allNamespaces = true`."
  }

  validation {
    condition     = alltrue([for settings in values(var.functions) : try(settings.sink, "local") == "local"])
    error_message = "The module makes each function's queue. Leave out `sink`, or write \"local\" to run it in the cluster."
  }
}

variable "consumers" {
  description = "Users' own consumers, each with a `route`."
  type        = any

  validation {
    condition     = alltrue([for consumer in values(var.consumers) : can([consumer.route.watch.apiVersion, consumer.route.watch.kind])])
    error_message = "Each consumer needs a `route` with `watch.apiVersion` and `watch.kind`."
  }

  validation {
    condition     = alltrue([for name in keys(var.consumers) : can(regex("^[a-z][a-z0-9-]{0,29}$", name)) && !contains(concat(["local"], keys(var.functions)), name)])
    error_message = "A consumer's name is up to 30 lower-case letters, digits and dashes, and is neither `local` nor a function's."
  }

  validation {
    condition = alltrue(flatten([for consumer in values(var.consumers) : [
      for rule in try(consumer.permissions, []) : try(
        alltrue([for key in ["apiGroups", "resources", "verbs"] : length(tolist(rule[key])) > 0]) &&
        length(setsubtract(keys(rule), ["apiGroups", "resources", "verbs", "resourceNames", "namespaces"])) == 0,
        false
      )
    ]]))
    error_message = "A consumer's `permissions` is a list of rules. Each has the lists `apiGroups`, `resources` and `verbs`, and may have `resourceNames` and `namespaces`."
  }

  validation {
    condition     = alltrue([for consumer in values(var.consumers) : contains([true, false], try(consumer.heartbeat, false))])
    error_message = "A consumer's `heartbeat` is true or false. `heartbeat_minutes` says how often."
  }
}

locals {
  whole_catalog = jsondecode(file("${path.module}/catalog.json"))
  catalog       = local.whole_catalog.functions
  needs_one_of  = { for name, facts in local.catalog : name => facts.deployment.needsOneOf if length(facts.deployment.needsOneOf) > 0 }

  local  = toset([for name, settings in var.functions : name if can(settings.sink)])
  remote = setsubtract(keys(var.functions), local.local)

  facts = { for name in keys(var.functions) : name => local.catalog[name] }

  written_routes = { for name, facts in local.facts : name => values(lookup(var.functions[name], facts.deployment.routesFrom, {})) }

  # The CEL in the `if` and the templates of each function's routes, as JSON and without its quoted texts.
  expressions = { for name, routes in local.written_routes : name => replace(join(" ", flatten([
    for route in routes : [trimprefix(jsonencode(try(route["if"], "")), "\""), regexall("\\{\\{.*?\\}\\}", jsonencode(route))]
  ])), "/\\\\\".*?\\\\\"|'.*?'|\\\\(n|t|u[0-9a-f]{4})/", " ") }

  # A function always reaches back, or one of its routes has `permissions` or reads a related object.
  reaches_back = { for name, facts in local.facts : name => anytrue(concat(
    [facts.connection],
    [for route in local.written_routes[name] : try(length(route.permissions), 0) > 0],
    [for variable in keys(facts.reads) : can(regex("(^|[^.?\\w])${variable}\\b", local.expressions[name]))],
  )) }

  # The words in each function's `also`, which may be comma-separated text.
  also = { for name, settings in var.functions : name => compact([
    for word in try(split(",", join(",", flatten([settings.also]))), []) : trimspace(word)
  ]) }

  # A secret may be at any depth, so it is looked for in the settings' JSON.
  with_secrets = { for name, facts in local.facts : name => facts.secret == "" ? "" : jsonencode(var.functions[name]) }
}

module "tags" {
  source   = "./tags"
  for_each = toset([for name, facts in local.facts : name if length(facts.deployment.tagsFrom) > 0])
  settings = var.functions[each.key]
  lists    = local.facts[each.key].deployment.tagsFrom
}

output "local" {
  description = "The functions that run inside the forwarder."
  value       = local.local
}

output "remote" {
  description = "The functions that run in the cloud."
  value       = local.remote
}

output "connected" {
  description = "Of those, the ones that reach back into a cluster."
  value       = toset([for name in local.remote : name if local.reaches_back[name]])
}

output "acting_in_aws" {
  description = "Of the remote functions, the ones that need a role in each cluster's AWS account."
  value       = toset([for name in local.remote : name if local.reaches_back[name] || length(local.facts[name].aws) > 0])
}

output "consumer_permissions" {
  description = "For each consumer that reaches back into a cluster, what it may do there."
  value       = { for name, consumer in var.consumers : name => consumer.permissions if try(length(consumer.permissions), 0) > 0 }
}

output "with_heartbeat" {
  description = "The remote functions, and the consumers that ask for a heartbeat."
  value       = setunion(local.remote, [for name, consumer in var.consumers : name if try(consumer.heartbeat, false)])
}

output "functions" {
  description = "The `functions:` section, with a sink named like each function that has a queue."
  value       = { for name, settings in var.functions : name => merge({ sink = name }, settings) }

  precondition {
    condition     = length(local.typos) == 0
    error_message = join("\n", local.typos)
  }

  precondition {
    condition     = length(local.misread) == 0
    error_message = join("\n", local.misread)
  }
}

output "routes" {
  description = "The `routes:` section."
  value       = [for name, consumer in var.consumers : merge(consumer.route, { name = name, sink = name })]
}

output "google_permissions" {
  description = "What each function does in a cluster's project."
  value = { for name, facts in local.facts : name => concat(facts.google, flatten([
    for word, rights in facts.also : rights.google if contains(local.also[name], word)
  ])) }
}

output "also" {
  description = "The words in each function's `also`, each of which needs more permissions."
  value       = local.also

  precondition {
    condition     = alltrue([for name, words in local.also : length(setsubtract(words, keys(local.facts[name].also))) == 0])
    error_message = "`also` takes ${join(" and ", distinct(flatten([for facts in values(local.catalog) : keys(facts.also)])))}."
  }
}

output "secrets_in" {
  description = "For `awsSecret` and `gcpSecret`, the secrets that each function names there."
  value = { for store in ["awsSecret", "gcpSecret"] : store => { for name, json in local.with_secrets : name => distinct([
    for found in regexall("\\{\"${store}\":(\"[^\"]*\")(?:,\"key\":\"[^\"]*\")?\\}", json) : jsondecode(found[0])
  ]) } }
}

output "tag_names_of" {
  description = "For each function that writes tags, every tag or family of tags that it may write."
  value       = { for name, tags in module.tags : name => tags.names }
}
