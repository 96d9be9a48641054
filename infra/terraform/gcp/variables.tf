variable "name" {
  description = "Begins the name of everything that the module makes."
  type        = string
  default     = "watchpost"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,11}$", var.name))
    error_message = "It goes into service accounts' names, so use up to 12 lower-case letters, digits and dashes."
  }
}

variable "project" {
  description = "The id of the project for the topics and services."
  type        = string
}

variable "region" {
  description = "Where services run and messages are published."
  type        = string
}

variable "image" {
  description = "The image with its tag or digest, in a registry that Cloud Run can read."
  type        = string
  default     = null

  validation {
    condition     = var.image != null || alltrue([for name, settings in var.functions : can(settings.sink) || name == "script"])
    error_message = "A function that runs on Cloud Run needs `image`."
  }
}

variable "script" {
  description = "For the function `script`: an image with your programs and watchpost, and the permissions that they need in each cluster's project."
  type = object({
    image             = optional(string)
    memory            = optional(string, "1Gi") # for all the programs that run at once
    cloud_permissions = optional(list(string), [])
  })
  default  = {}
  nullable = false

  validation {
    condition     = !can(var.functions.script) || can(var.functions.script.sink) || var.script.image != null
    error_message = "On Cloud Run, `script` needs `image`: one of yours, with watchpost copied in."
  }

  validation {
    condition     = alltrue([for permission in var.script.cloud_permissions : !startswith(permission, "roles/")])
    error_message = "`cloud_permissions` lists permissions, such as storage.objects.create. Grant a role yourself, to the account in `function_accounts`."
  }
}

variable "service_accounts" {
  description = "The emails of accounts of your own, by function, and as `push` the one that Pub/Sub calls as. The module still grants their roles."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for name in keys(var.service_accounts) : name == "push" || (can(var.functions[name]) && !can(var.functions[name].sink))])
    error_message = "Each key of `service_accounts` is `push`, or a function that runs on Cloud Run."
  }

  validation {
    condition     = alltrue([for email in values(var.service_accounts) : can(regex("^[\\w.-]+@[\\w.-]+\\.gserviceaccount\\.com$", email))])
    error_message = "Give each account's email, as in tagger@acme.iam.gserviceaccount.com."
  }
}

variable "kms" {
  description = "A key of your own for the topics and the services, in `region`, as `{key = NAME}`. The module lets their agents use it."
  type        = object({ key = string })
  default     = null

  validation {
    condition     = var.kms == null || can(regex("^projects/[^/]+/locations/${var.region}/keyRings/[^/]+/cryptoKeys/[^/]+$", var.kms.key))
    error_message = "Give projects/PROJECT/locations/${var.region}/keyRings/RING/cryptoKeys/KEY. Cloud Run takes a key only from its own region."
  }
}

variable "functions" {
  description = "Each function's settings, as in the configuration file. With `sink = \"local\"` it runs in the cluster."
  type        = any
  default     = {}
}

variable "clusters" {
  description = "The GKE clusters, which must have Workload Identity on."
  type = list(object({
    name             = string
    location         = string
    gke_name         = optional(string) # default: name
    project          = optional(string) # default: the module's
    dns_endpoint     = optional(bool, false)
    private_endpoint = optional(bool, false) # needs `vpc`
    namespace        = optional(string, "watchpost")
    service_account  = optional(string, "watchpost")

    allow_shared_namespace = optional(bool, false) # for default or kube-system
  }))

  validation {
    condition     = length(distinct([for cluster in var.clusters : lower(cluster.name)])) == length(var.clusters)
    error_message = "A cluster is named twice. Its name is the source of its events, so each needs its own; `gke_name` may repeat."
  }

  validation {
    condition     = alltrue([for cluster in var.clusters : cluster.allow_shared_namespace if contains(["default", "kube-system"], cluster.namespace)])
    error_message = "The forwarder may read and delete every Secret in its `namespace`, so give it one of its own, not default or kube-system. To keep a release that is already there, give that cluster `allow_shared_namespace = true`."
  }

  validation {
    condition     = alltrue([for cluster in var.clusters : can(regex("^[A-Za-z0-9][\\w.-]*$", cluster.name))])
    error_message = "A cluster's name is letters, digits, `-`, `_` and `.`."
  }

  validation {
    condition     = alltrue([for cluster in var.clusters : !cluster.dns_endpoint && var.vpc != null if cluster.private_endpoint])
    error_message = "A `private_endpoint` is reached through `vpc`, and takes the place of `dns_endpoint`."
  }
}

variable "consumers" {
  description = "Your own Cloud Run services in this project and region, by name: `{service, url, route}`, and optionally `permissions` with `service_account`, and `heartbeat`."
  type        = any
  default     = {}

  validation {
    condition     = alltrue([for consumer in values(var.consumers) : length(setsubtract(["service", "url"], keys(consumer))) == 0])
    error_message = "Each consumer needs its Cloud Run `service` and `url`."
  }

  validation {
    condition     = alltrue([for consumer in values(var.consumers) : contains(keys(consumer), "service_account") if try(length(consumer.permissions), 0) > 0])
    error_message = "A consumer with `permissions` needs `service_account`, the email of the account that it runs as."
  }
}

variable "timeout" {
  description = "Seconds that a function has for an event."
  type        = number
  default     = 60

  validation {
    condition     = var.timeout >= 3 && var.timeout <= 570
    error_message = "A timeout is 3 to 570 seconds, since Pub/Sub waits 600 at most."
  }
}

variable "ack_deadline" {
  description = "Seconds that Pub/Sub waits for an answer. The default is the timeout and 30 more, for a cold start."
  type        = number
  default     = null

  validation {
    condition     = coalesce(var.ack_deadline, 600) > var.timeout && coalesce(var.ack_deadline, 600) <= 600
    error_message = "The deadline must be above the function's timeout, or an event comes again while it is still being handled. It is at most 600."
  }
}

variable "max_instances" {
  description = "How many instances of each function may run at once."
  type        = number
  default     = 2
}

variable "vpc" {
  description = "Direct VPC egress, to reach a private API server or Jenkins. The tagger doesn't use it."
  type        = object({ network = string, subnetwork = string })
  default     = null
}

variable "environment" {
  description = "More variables for each function, such as RUST_LOG or OTEL_*."
  type        = map(string)
  default     = {}
}

variable "heartbeat_minutes" {
  description = "How often each forwarder shows that it is well. Three missed in a row raise an alert."
  type        = number
  default     = 5

  validation {
    condition     = contains(range(1, 61), var.heartbeat_minutes)
    error_message = "Give a whole number from 1 to 60."
  }
}

variable "max_queue_age" {
  description = "Seconds that a message may wait before it raises an alert."
  type        = number
  default     = 900
}

variable "alarm_actions" {
  description = "The notification channels that alerts go to."
  type        = list(string)
  default     = []
}

variable "labels" {
  description = "For the topics, subscriptions and services."
  type        = map(string)
  default     = {}
}
