# The tags that one function's settings come to.

terraform {
  required_version = ">= 1.9"
}

variable "settings" {
  description = "The function's settings, which may have `rename`."
  type        = any
}

variable "lists" {
  description = "The settings that list the keys to copy."
  type        = list(string)
}

locals {
  # A list may be comma-separated text.
  written  = flatten([for list in var.lists : try(split(",", join(",", flatten([var.settings[list]]))), [])])
  selected = compact([for key in local.written : trimspace(key)])
  rename   = try(merge(var.settings.rename), {})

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

output "names" {
  description = "Every tag, or family of tags, that it may write."
  value = sort(distinct([for key, from in local.renamed_by : (
    from == null ? key : "${trimsuffix(local.rename[from], "*")}${trimprefix(key, trimsuffix(from, "*"))}"
  )]))
}
