# Each function's service account, and the one that Pub/Sub calls them as.

locals {
  function_accounts = merge(
    { for name, account in google_service_account.function : name => account.email },
    { for name, email in var.service_accounts : name => email if name != "push" },
  )
  push_account = try(var.service_accounts.push, google_service_account.push[0].email)
}

resource "google_service_account" "function" {
  for_each     = setsubtract(module.settings.remote, keys(var.service_accounts))
  project      = var.project
  account_id   = "${var.name}-${each.key}"
  display_name = "The watchpost function ${each.key}"
  depends_on   = [google_project_service.this]
}

moved {
  from = google_service_account.push
  to   = google_service_account.push[0]
}

resource "google_service_account" "push" {
  count        = contains(keys(var.service_accounts), "push") ? 0 : 1
  project      = var.project
  account_id   = "${var.name}-pubsub-push"
  display_name = "Pub/Sub calls the functions as this account"
  depends_on   = [google_project_service.this]
}
