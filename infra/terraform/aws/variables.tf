variable "name" {
  description = "Begins the name of everything that the module makes."
  type        = string
  default     = "watchpost"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,19}$", var.name))
    error_message = "Use up to 20 lower-case letters, digits and dashes."
  }
}

variable "functions" {
  description = "Each function's settings, as in the configuration file. With `sink = \"local\"` it runs in the cluster."
  type        = any
  default     = {}
}

variable "clusters" {
  description = "The EKS clusters. For one with an `account_id`, use the `cluster` submodule in that account."
  type = list(object({
    name              = string
    eks_name          = optional(string) # default: name
    region            = optional(string) # default: the provider's
    account_id        = optional(string)
    identity          = optional(string, "pod-identity")
    oidc_provider_arn = optional(string) # for identity = "irsa"
    namespace         = optional(string, "watchpost")
    service_account   = optional(string, "watchpost")
    roles             = optional(map(string), {}) # ARNs of your own in its account, by function or `forwarder`

    allow_shared_namespace = optional(bool, false) # for default or kube-system
  }))

  validation {
    condition     = length(distinct([for cluster in var.clusters : lower(cluster.name)])) == length(var.clusters)
    error_message = "A cluster is named twice. Its name is the source of its events, so each needs its own; `eks_name` may repeat."
  }

  validation {
    condition     = alltrue([for cluster in var.clusters : cluster.allow_shared_namespace if contains(["default", "kube-system"], cluster.namespace)])
    error_message = "The forwarder may read and delete every Secret in its `namespace`, so give it one of its own, not default or kube-system. To keep a release that is already there, give that cluster `allow_shared_namespace = true`."
  }

  validation {
    condition     = alltrue([for cluster in var.clusters : cluster.identity == (cluster.oidc_provider_arn == null ? "pod-identity" : "irsa")])
    error_message = "A cluster's `identity` is \"pod-identity\", or \"irsa\" with an `oidc_provider_arn`."
  }

  validation {
    condition     = alltrue([for cluster in var.clusters : can(regex("^[A-Za-z0-9][\\w.-]*$", cluster.name)) && length("${var.name}${cluster.name}") <= 45])
    error_message = "A cluster's name is letters, digits, `-`, `_` and `.`. It goes into roles' names, so with `name` it has at most 45 characters."
  }

  validation {
    condition = alltrue(flatten([for cluster in var.clusters : [for name, arn in cluster.roles :
      (name == "forwarder" || (can(var.functions[name]) && !can(var.functions[name].sink))) && can(regex("^arn:[a-z-]+:iam::\\d{12}:role/.", arn))
    ]]))
    error_message = "A cluster's `roles` gives a role's ARN for `forwarder`, or for a function that runs on Lambda."
  }
}

variable "consumers" {
  description = "Your own Lambdas, by name: `{function_name, role_name, timeout, route}`, and optionally `permissions`, `heartbeat` and `role_arn`."
  type        = any
  default     = {}

  validation {
    condition     = alltrue([for consumer in values(var.consumers) : length(setsubtract(["function_name", "role_name", "timeout"], keys(consumer))) == 0])
    error_message = "Each consumer needs its Lambda's `function_name`, `role_name` and `timeout`."
  }

  validation {
    condition = alltrue([for pair in setproduct(keys(var.consumers), var.clusters[*].name) :
      length("${var.name}-${pair[1]}-${pair[0]}") <= 64 && pair[0] != "forwarder" if try(length(var.consumers[pair[0]].permissions), 0) > 0
    ])
    error_message = "A consumer with `permissions` gets the role NAME-CLUSTER-CONSUMER. So it can't be called `forwarder`, and that may have 64 characters at most."
  }
}

variable "script" {
  description = "For the function `script`: the folder of your programs, a runtime that has their language, and IAM statements for what they do in AWS."
  type = object({
    code              = optional(string)
    runtime           = optional(string, "python3.13")
    memory_size       = optional(number, 1769) # for all the programs that run at once; less gets only part of a vCPU
    cloud_permissions = optional(any, [])
  })
  default  = {}
  nullable = false

  validation {
    condition     = !can(var.functions.script) || can(var.functions.script.sink) || try(length(fileset(var.script.code, "**")), 0) > 0
    error_message = "On Lambda, `script` needs `code`: a folder that holds your programs."
  }

  validation {
    condition     = !can(regex("^(provided.*|python3\\.([89]|1[01])|nodejs1\\d\\.x|ruby3\\.2|java(8|8\\.al2|11|17)|dotnet.*)$", var.script.runtime))
    error_message = "Give a managed runtime on Amazon Linux 2023, such as python3.13. A provided runtime starts no wrapper, a .NET one starts none without its own assembly, and an older one has too old a C library."
  }

  validation {
    condition     = try(alltrue([for statement in var.script.cloud_permissions : can(statement.Effect)]), false)
    error_message = "`cloud_permissions` is a list of IAM statements, as in [{ Effect = \"Allow\", Action = [\"s3:PutObject\"], Resource = [ARN] }]."
  }
}

variable "packages" {
  description = "The folder that `infra/package` wrote, or a copy of it as s3://BUCKET/PREFIX. It holds ARCHITECTURE/FUNCTION.zip."
  type        = string
  default     = null

  validation {
    condition     = var.packages != null || alltrue([for settings in values(var.functions) : can(settings.sink)])
    error_message = "A function that runs on Lambda needs `packages`. Build them with infra/package."
  }

  validation {
    condition     = !can(regex("^s3:", var.packages)) || can(regex("^s3://[a-z0-9][a-z0-9.-]{2,62}(/.*)?$", var.packages))
    error_message = "In S3, give s3://BUCKET or s3://BUCKET/PREFIX."
  }
}

variable "permissions_boundary" {
  description = "The ARN of a policy that bounds each role that the module makes in this account."
  type        = string
  default     = null

  validation {
    condition     = var.permissions_boundary == null || can(regex("^arn:[a-z-]+:iam::(\\d{12}|aws):policy/.", var.permissions_boundary))
    error_message = "Give a policy's ARN, as in arn:aws:iam::111122223333:policy/boundary."
  }
}

variable "iam_path" {
  description = "The path of each role that the module makes, in every account."
  type        = string
  default     = "/"

  validation {
    condition     = can(regex("^/([\\w+=,.@-]+/)*$", var.iam_path)) && length(var.iam_path) <= 512
    error_message = "A path begins and ends with a slash, as in /platform/."
  }
}

variable "roles" {
  description = "By function, the ARN of an execution role of your own. The module attaches nothing to it: see the output `policies`."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for name in keys(var.roles) : can(var.functions[name]) && !can(var.functions[name].sink)])
    error_message = "Each key of `roles` is a function that runs on Lambda. The forwarder's role goes in its cluster's `roles`."
  }

  validation {
    condition     = alltrue([for arn in values(var.roles) : can(regex("^arn:[a-z-]+:iam::\\d{12}:role/.", arn))])
    error_message = "Give each role's ARN, as in arn:aws:iam::111122223333:role/tagger."
  }
}

variable "kms_key_arn" {
  description = "A key of your own for the queues and the logs, in this region. Its policy must let CloudWatch Logs use it."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key_arn == null || can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:\\d{12}:key/.", var.kms_key_arn))
    error_message = "Give the key's ARN. Neither a log group nor a policy takes an alias."
  }
}

variable "architecture" {
  description = "x86_64 or arm64."
  type        = string
  default     = "x86_64"

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "Lambda runs x86_64 or arm64."
  }
}

variable "memory_size" {
  description = "Each function's memory in MB, which also sets its share of a CPU."
  type        = number
  default     = 256
}

variable "timeout" {
  description = "Seconds that a function has for a batch."
  type        = number
  default     = 60

  validation {
    condition     = var.timeout >= 3 && var.timeout <= 900
    error_message = "A timeout is 3 to 900 seconds."
  }
}

variable "visibility_timeout" {
  description = "Seconds before a failed message is retried. The default is six timeouts."
  type        = number
  default     = null

  validation {
    condition     = coalesce(var.visibility_timeout, 43200) >= 6 * max(var.timeout, [for consumer in values(var.consumers) : consumer.timeout]...)
    error_message = "The visibility timeout must be at least six function timeouts, or a throttled batch comes back while it is still being handled."
  }
}

variable "max_concurrency" {
  description = "How many instances of each function may run at once."
  type        = number
  default     = 5

  validation {
    condition     = var.max_concurrency >= 2 && var.max_concurrency <= 1000
    error_message = "Lambda takes 2 to 1,000."
  }
}

variable "vpc" {
  description = "Where functions run to reach a private API server or Jenkins. By default, those that need a connection do."
  type = object({
    subnet_ids         = list(string)
    security_group_ids = list(string)
    functions          = optional(set(string))
  })
  default = null
}

variable "environment" {
  description = "More variables for each function, such as RUST_LOG or OTEL_*."
  type        = map(string)
  default     = {}
}

variable "log_retention_days" {
  description = "How long logs are kept."
  type        = number
  default     = 30
}

variable "heartbeat_minutes" {
  description = "How often each forwarder shows that it is well. Three missed in a row raise an alarm."
  type        = number
  default     = 5

  validation {
    condition     = contains(range(1, 61), var.heartbeat_minutes)
    error_message = "Give a whole number from 1 to 60."
  }
}

variable "max_queue_age" {
  description = "Seconds that a message may wait before it raises an alarm."
  type        = number
  default     = 900
}

variable "alarm_actions" {
  description = "Told when an alarm is raised and when it clears, such as SNS topics."
  type        = list(string)
  default     = []
}

variable "tags" {
  description = "For everything that the module makes."
  type        = map(string)
  default     = {}
}
