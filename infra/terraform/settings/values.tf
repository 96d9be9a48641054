# A value that may not be what its writer meant fails the plan. Terraform reads 1.10 as 1.1 and 007 as 7, and its
# `yamldecode` reads `no` as false and a key with no value as null.

locals {
  # Terraform can't walk a value of any depth, so this looks through its JSON. A match is a text, or any other
  # single value, with the key before it if it has one.
  json_text   = "\"(?:[^\"\\\\]|\\\\.)*\""
  json_scalar = "(?:(?P<key>${local.json_text}):)?(?:(?P<other>null|true|false|-?[0-9][0-9.e+-]*)|[\\[{]|${local.json_text})"

  # In a hook's body or a rule's manifest, no key is known to take a number or a boolean.
  to_search = concat(
    [for name, settings in var.functions : { place = "functions.${name}", json = jsonencode(settings), typed = local.whole_catalog.typedKeys }],
    [for name, consumer in var.consumers : { place = "consumers.${name}.route", json = jsonencode(consumer.route), typed = local.whole_catalog.typedKeys }],
    [for name, hook in try(var.functions.webhook.hooks, {}) : {
      place = "functions.webhook", json = jsonencode([try(hook.body, ""), try(hook.onDeleted.body, "")]), typed = []
    }],
    [for name, rule in try(var.functions.apply.rules, {}) : {
      place = "functions.apply", json = jsonencode([try(rule.create, ""), try(rule.patch, "")]), typed = []
    }],
  )

  not_text = flatten([for part in local.to_search : [
    for found in regexall(local.json_scalar, part.json) : {
      subject  = found.key == null ? "In ${part.place}, an item" : "In ${part.place}, `${jsondecode(found.key)}`"
      value    = found.other
      is_typed = try(contains(part.typed, jsondecode(found.key)), false)
    } if found.other != null
  ]])

  misread = distinct(concat(
    [for found in local.not_text : "${found.subject} has no value. Give it one, or leave it out." if found.value == "null"],
    [for found in local.not_text :
      "${found.subject} is ${found.value}, which may not be what you typed. Put it in quotes. In a `body`, \"{{ ${found.value} }}\" keeps its type."
      if found.value != "null" && !found.is_typed
    ],
  ))
}
