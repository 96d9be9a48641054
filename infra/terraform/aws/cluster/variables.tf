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
