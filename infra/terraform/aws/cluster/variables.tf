variable "hub" {
  description = "The main module's output of that name."
  type        = any
}

variable "name" {
  description = "The cluster's `name` in the main module's `clusters`."
  type        = string

  validation {
    condition     = contains(keys(var.hub.clusters), var.name)
    error_message = "The main module's `clusters` has none of that name."
  }
}

variable "permissions_boundary" {
  description = "The ARN of a policy in the cluster's account that bounds each role that this module makes."
  type        = string
  default     = null

  validation {
    condition     = var.permissions_boundary == null || can(regex("^arn:[a-z-]+:iam::(\\d{12}|aws):policy/.", var.permissions_boundary))
    error_message = "Give a policy's ARN, as in arn:aws:iam::111122223333:policy/boundary."
  }
}
