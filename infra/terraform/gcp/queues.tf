locals {
  pubsub_agent = "serviceAccount:service-${local.project_number}@gcp-sa-pubsub.iam.gserviceaccount.com"
  ack_deadline = coalesce(var.ack_deadline, var.timeout + 30)

  services = merge(
    { for name, service in google_cloud_run_v2_service.this : name => { name = service.name, url = service.uri } },
    { for name, consumer in var.consumers : name => { name = consumer.service, url = consumer.url } },
  )
}

resource "google_pubsub_topic" "events" {
  for_each     = local.queues
  project      = var.project
  name         = "${var.name}-${each.key}"
  labels       = var.labels
  kms_key_name = try(var.kms.key, null)
  depends_on   = [google_project_service.this, google_kms_crypto_key_iam_member.agent]
}

resource "google_pubsub_subscription" "events" {
  for_each                = local.queues
  project                 = var.project
  name                    = "${var.name}-${each.key}"
  topic                   = google_pubsub_topic.events[each.key].id
  labels                  = var.labels
  enable_message_ordering = true
  ack_deadline_seconds    = local.ack_deadline

  push_config {
    push_endpoint = local.services[each.key].url

    oidc_token {
      service_account_email = local.push_account
    }
  }

  # Without one, a failed message comes back at once.
  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead_letters[each.key].id
    max_delivery_attempts = 10
  }

  # By default, one that is idle for 31 days is deleted.
  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_member.push, google_service_account_iam_member.push]
}

resource "google_pubsub_topic" "dead_letters" {
  for_each     = local.queues
  project      = var.project
  name         = "${var.name}-${each.key}-dead"
  labels       = var.labels
  kms_key_name = try(var.kms.key, null)
  depends_on   = [google_project_service.this, google_kms_crypto_key_iam_member.agent]
}

# A topic keeps nothing unless it has a subscription.
resource "google_pubsub_subscription" "dead_letters" {
  for_each                   = local.queues
  project                    = var.project
  name                       = "${var.name}-${each.key}-dead"
  topic                      = google_pubsub_topic.dead_letters[each.key].id
  labels                     = var.labels
  message_retention_duration = "${14 * 86400}s"

  expiration_policy {
    ttl = ""
  }
}

# Pub/Sub moves a dead letter only if it may both publish it and acknowledge the original.
resource "google_pubsub_topic_iam_member" "dead_letters" {
  for_each   = local.queues
  project    = var.project
  topic      = google_pubsub_topic.dead_letters[each.key].name
  role       = "roles/pubsub.publisher"
  member     = local.pubsub_agent
  depends_on = [google_workload_identity_service_agent.this]
}

resource "google_pubsub_subscription_iam_member" "dead_letters" {
  for_each     = local.queues
  project      = var.project
  subscription = google_pubsub_subscription.events[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
  depends_on   = [google_workload_identity_service_agent.this]
}

resource "google_service_account_iam_member" "push" {
  service_account_id = "projects/${var.project}/serviceAccounts/${local.push_account}"
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
  depends_on         = [google_workload_identity_service_agent.this]
}

resource "google_cloud_run_v2_service_iam_member" "push" {
  for_each = local.queues
  project  = var.project
  location = var.region
  name     = local.services[each.key].name
  role     = "roles/run.invoker"
  member   = "serviceAccount:${local.push_account}"
}
