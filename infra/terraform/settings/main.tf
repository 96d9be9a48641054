# What the functions' settings imply, for both clouds. It makes no resource.

terraform {
  required_version = ">= 1.9"
}

variable "functions" {
  description = "The `functions:` section."
  type        = any

  validation {
    condition = length(setsubtract(keys(var.functions), [
      "flux-install", "jenkins-libraries", "namespace-values", "node-tagger", "release-report",
    ])) == 0
    error_message = "The functions are flux-install, jenkins-libraries, namespace-values, node-tagger and release-report."
  }

  validation {
    condition = alltrue([for name, settings in var.functions : can(keys(settings)) && try(anytrue([
      for key in {
        flux-install      = ["request"]
        jenkins-libraries = ["mode"]
        namespace-values  = ["releaseSelector", "allReleases"]
        node-tagger       = ["labels", "annotations"]
      }[name] : !contains(["null", "[]", "\"\"", "false"], jsonencode(try(settings[key], null)))
    ]), true)])
    error_message = "A function has no settings. node-tagger needs `labels` or `annotations`, namespace-values `releaseSelector` or `allReleases`, jenkins-libraries `mode`, and flux-install `request`. For release-report, write {}."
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
}

locals {
  local  = toset([for name, settings in var.functions : name if can(settings.sink)])
  remote = setsubtract(keys(var.functions), local.local)

  # A list may be comma-separated text.
  written  = flatten([for list in ["labels", "annotations"] : try(split(",", join(",", flatten([var.functions.node-tagger[list]]))), [])])
  selected = compact([for key in local.written : trimspace(key)])
  rename   = try(merge(var.functions.node-tagger.rename), {})

  # For each key or family, those that cover it: itself, and the families that it belongs to.
  patterns = distinct(concat(local.selected, keys(local.rename)))
  covering = { for key in local.patterns : key => [
    for other in local.patterns : other if other == key || (endswith(other, "*") && startswith(key, trimsuffix(other, "*")))
  ] }
  sources = [for key in local.patterns : key if length(setintersection(local.covering[key], local.selected)) > 0]

  # The most specific rename wins. `*` sorts before every character of a key, so that is the last.
  renamed_by = { for key in local.sources : key => (
    can(local.rename[key]) ? key : try(reverse(sort(setintersection(local.covering[key], keys(local.rename))))[0], null)
  ) }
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
  description = "Of those, the ones that reach back into a cluster. The tagger works from its events alone."
  value       = setsubtract(local.remote, ["node-tagger"])
}

output "functions" {
  description = "The `functions:` section, with a sink named like each function that has a queue."
  value       = { for name, settings in var.functions : name => merge({ sink = name }, settings) }
}

output "routes" {
  description = "The `routes:` section."
  value       = [for name, consumer in var.consumers : merge(consumer.route, { name = name, sink = name })]
}

output "tag_names" {
  description = "Every tag, or family of tags, that the tagger may write."
  value = sort(distinct([for key, from in local.renamed_by : (
    from == null ? key : "${trimsuffix(local.rename[from], "*")}${trimprefix(key, trimsuffix(from, "*"))}"
  )]))
}
