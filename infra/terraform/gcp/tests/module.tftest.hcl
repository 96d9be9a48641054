mock_provider "google" {
  mock_data "google_project" { defaults = { number = "42" } }
  mock_resource "google_service_account" {
    defaults = { name = "projects/acme-hub/serviceAccounts/mocked@acme-hub.iam.gserviceaccount.com", email = "mocked@acme-hub.iam.gserviceaccount.com" }
  }
}

variables {
  project   = "acme-hub"
  region    = "europe-west1"
  image     = "registry.example.org/watchpost:1"
  clusters  = [{ name = "prod", location = "europe-west1" }]
  functions = { node-tagger = { labels = ["team"] } }
}

run "a_fleet_shares_one_set_of_functions" {
  variables {
    clusters = [
      { name = "prod", location = "europe-west1" },
      { name = "stage", location = "europe-west1" },
      { name = "shop", location = "us-east1", project = "acme-shop", dns_endpoint = true },
    ]
    functions = {
      node-tagger      = { labels = ["team"], also = "volumes, networkInterfaces" }
      namespace-values = { sink = "local", allReleases = true }
      jenkins-libraries = {
        mode        = "direct", url = "https://ci.example.org", namespaces = ["ci"]
        credentials = { gcpSecret = "projects/acme-hub/secrets/jenkins/versions/2" }
      }
    }
    consumers = {
      images = { service = "mine", url = "https://mine.example.org", route = { watch = { apiVersion = "v1", kind = "Pod" } } }
    }
    vpc = { network = "default", subnetwork = "default" }
  }

  assert {
    condition     = keys(google_pubsub_subscription.events) == ["images", "jenkins-libraries", "node-tagger"]
    error_message = "A local function needs no subscription."
  }
  assert {
    condition = alltrue([for subscription in google_pubsub_subscription.events : alltrue([
      subscription.enable_message_ordering, subscription.ack_deadline_seconds == 90, subscription.expiration_policy[0].ttl == "",
      length(subscription.dead_letter_policy) == 1, length(subscription.push_config[0].oidc_token) == 1,
    ])])
    error_message = "A subscription is not as it must be."
  }
  assert {
    condition = alltrue([for made in [
      google_pubsub_subscription.dead_letters, google_pubsub_topic_iam_member.dead_letters, google_pubsub_subscription_iam_member.dead_letters,
    ] : length(made) == 3])
    error_message = "Each dead-letter topic needs a subscription and two grants."
  }
  assert {
    condition     = alltrue([for service in google_cloud_run_v2_service.this : service.ingress == "INGRESS_TRAFFIC_INTERNAL_ONLY"])
    error_message = "Services are private."
  }
  assert {
    condition     = length(setsubtract(["container", "secretmanager"], keys(google_project_service.this))) == 0
    error_message = "An API that a function calls must be on in its own project."
  }
  assert {
    condition     = google_workload_identity_service_agent.this["pubsub"].parent == "projects/42/locations/global/serviceProducers/pubsub.googleapis.com"
    error_message = "Pub/Sub's agent must be asked for."
  }
  assert {
    condition     = length(google_pubsub_topic_iam_member.forwarder) == 6
    error_message = "Two clusters of one project are one identity."
  }
  assert {
    condition     = length(google_monitoring_alert_policy.this) == 16
    error_message = "Each topic has two alerts, and each function two, and one more for each cluster."
  }
  assert {
    condition     = keys(yamldecode(output.helm_values.shop).rbac.subjects) == ["jenkins-libraries"]
    error_message = "Only a function that connects is let into the cluster."
  }
}

run "a_short_deadline_is_refused" {
  command = plan
  variables { ack_deadline = 60 }
  expect_failures = [var.ack_deadline]
}

run "a_cluster_named_twice_is_refused" {
  command = plan
  variables { clusters = [{ name = "prod", location = "a" }, { name = "prod", location = "b" }] }
  expect_failures = [var.clusters]
}

run "accounts_and_a_key_of_ones_own_are_used" {
  variables {
    service_accounts = { node-tagger = "tagger@acme-hub.iam.gserviceaccount.com", push = "caller@acme-hub.iam.gserviceaccount.com" }
    kms              = { key = "projects/acme-keys/locations/europe-west1/keyRings/ring/cryptoKeys/key" }
  }

  assert {
    condition     = length(google_service_account.function) + length(google_service_account.push) == 0
    error_message = "It made an account."
  }
  assert {
    condition     = google_cloud_run_v2_service.this["node-tagger"].template[0].service_account == var.service_accounts.node-tagger && endswith(google_cloud_run_v2_service_iam_member.push["node-tagger"].member, var.service_accounts.push)
    error_message = "The given accounts run and call the function."
  }
  assert {
    condition = length(google_kms_crypto_key_iam_member.agent) == 2 && alltrue([for key in [
      google_pubsub_topic.events["node-tagger"].kms_key_name,
      google_pubsub_topic.dead_letters["node-tagger"].kms_key_name,
      google_cloud_run_v2_service.this["node-tagger"].template[0].encryption_key,
    ] : key == var.kms.key])
    error_message = "Both topics and the service are under the key."
  }
}

run "bad_names_are_refused" {
  command = plan
  variables {
    image            = null
    service_accounts = { node-tagger = "tagger" }
    kms              = { key = "projects/acme-keys/locations/us/keyRings/ring/cryptoKeys/key" }
    clusters         = [{ name = "prod", location = "a", private_endpoint = true }]
  }
  expect_failures = [var.image, var.service_accounts, var.kms, var.clusters]
}

run "a_function_may_read_each_secret_that_it_names" {
  command = plan
  variables {
    clusters = [{ name = "prod", location = "europe-west1" }]
    functions = { webhook = { hooks = { nodes = {
      watch   = { apiVersion = "v1", kind = "Node" }, url = { gcpSecret = "projects/acme-hub/secrets/url" }
      secrets = { old = { gcpSecret = "projects/vault/secrets/key/versions/1" }, new = { gcpSecret = "projects/vault/secrets/key" } }
    } } } }
  }

  assert {
    condition     = [for grant in google_secret_manager_secret_iam_member.function : "${grant.project}/${grant.secret_id}"] == ["acme-hub/url", "vault/key"]
    error_message = "Each secret needs one grant."
  }
}

run "a_script_has_its_own_image_and_a_consumer_is_its_equal" {
  variables {
    image = null
    functions = { script = { scripts = { quota = {
      watch       = { apiVersion = "v1", kind = "Namespace" }, command = ["python3", "quota.py"]
      permissions = [{ apiGroups = [""], resources = ["resourcequotas"], verbs = ["patch"] }]
    } } } }
    script = { image = "registry.example.org/mine:1", cloud_permissions = ["storage.objects.create"] }
    consumers = { images = {
      service     = "mine", url = "https://mine.example.org", route = { watch = { apiVersion = "v1", kind = "Pod" } }
      heartbeat   = true, service_account = "mine@acme-hub.iam.gserviceaccount.com"
      permissions = [{ apiGroups = [""], resources = ["pods"], verbs = ["get"] }]
    } }
  }

  assert {
    condition     = google_cloud_run_v2_service.this["script"].template[0].containers[0].image == var.script.image
    error_message = "A script runs in the user's image."
  }
  assert {
    condition     = google_cloud_run_v2_service.this["script"].template[0].max_instance_request_concurrency == 4
    error_message = "An instance takes no more requests than it has slots."
  }
  assert {
    condition = { for key, role in google_project_iam_custom_role.function : key => join(" ", role.permissions) } == {
      "images/acme-hub" = "container.clusters.get", "script/acme-hub" = "container.clusters.get storage.objects.create"
    }
    error_message = "Both may find the cluster, and the script has its own permissions too."
  }
  assert {
    condition = alltrue([
      google_project_iam_member.function["images/acme-hub"].member == "serviceAccount:${var.consumers.images.service_account}",
      yamldecode(output.helm_values.prod).rbac.subjects.images[0].name == var.consumers.images.service_account,
      yamldecode(output.helm_values.prod).rbac.consumers.images[0].resources == ["pods"],
    ])
    error_message = "The consumer's account gets its roles, in the project and in the cluster."
  }
  assert {
    condition = alltrue([
      yamldecode(output.config.prod).sinks.images.pubsub.heartbeat == "5m",
      strcontains(google_logging_metric.this["heartbeats"].filter, "^watchpost-|^mine$"),
      strcontains(local.alerts["images-heartbeat-prod"].query, "service_name=\"mine\""),
    ])
    error_message = "The consumer's heartbeats are sent, counted and watched."
  }
}

run "a_shared_namespace_is_refused" {
  command = plan
  variables { clusters = [{ name = "prod", location = "europe-west1", namespace = "kube-system" }] }
  expect_failures = [var.clusters]
}

run "unless_it_is_allowed_which_the_chart_is_told" {
  variables { clusters = [{ name = "prod", location = "europe-west1", namespace = "kube-system", allow_shared_namespace = true }] }

  assert {
    condition     = yamldecode(output.helm_values.prod).allowSharedNamespace
    error_message = "The chart would refuse the namespace."
  }
}
